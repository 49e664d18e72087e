//! A cluster of three masters and one replica.

use super::Redis;
use super::builder::RedisBuilder;
use crate::port::Port;
use crate::wait::wait_until;

const SLOTS: u16 = 16_384;

/// It takes no node for dead until it is told to be impatient, however busy the machine is.
pub struct Cluster {
    /// Has one slot alone: that of the key that the cluster was started for.
    pub holder: Redis,
    /// Of the holder.
    pub replica: Redis,
    /// They share the other slots.
    pub others: [Redis; 2],
    pub slot: u16,
    _bus_ports: [Port; 4],
}

impl Cluster {
    pub fn start(builder: &RedisBuilder, key: &str) -> Self {
        let bus_ports = [(); 4].map(|()| Port::reserve());
        let nodes = bus_ports.each_ref().map(|bus| {
            let builder = builder.clone().line(&format!("cluster-port {}", bus.number()));
            builder.line("cluster-enabled yes\ncluster-node-timeout 600000").start()
        });
        let slot = nodes[0].command(&["CLUSTER", "KEYSLOT", key]).parse().expect("not a slot");
        for (node, (first, last)) in
            nodes.iter().zip([(slot, slot), (0, slot - 1), (slot + 1, SLOTS - 1)])
        {
            node.run(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
        }
        // Each meets each, which is faster than gossip.
        for (at, (node, bus)) in nodes.iter().zip(&bus_ports).enumerate() {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            for earlier in &nodes[..at] {
                earlier.run(&format!(
                    "CLUSTER MEET 127.0.0.1 {} {}",
                    node.public_port(),
                    bus.number()
                ));
            }
        }
        wait_until("the cluster to form", || nodes.iter().all(has_met_all));
        let [holder, first, second, replica] = nodes;
        replica.run(&format!("CLUSTER REPLICATE {}", id(&holder)));
        replica.await_copy_of(&holder);
        let cluster =
            Self { holder, replica, others: [first, second], slot, _bus_ports: bus_ports };
        wait_until("all nodes to know the replica", || {
            cluster.nodes().all(|node| node.run("CLUSTER SLOTS").contains(&id(&cluster.replica)))
        });
        cluster
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Redis> {
        [&self.holder, &self.replica].into_iter().chain(&self.others)
    }

    /// Waits until the others have found the holder dead, and all send its clients to its replica.
    pub fn await_failover(&self) {
        let survivors = || self.nodes().skip(1);
        let set = |setting: &str| {
            survivors().for_each(|node| drop(node.run(&format!("CONFIG SET {setting}"))))
        };
        set("cluster-replica-validity-factor 0 cluster-node-timeout 1000");
        wait_until("the replica's election", || self.replica.info("role") == "master");
        // A node is well again only once the slot has a master that lives.
        wait_until("all nodes to know of it", || survivors().all(is_well));
        set("cluster-node-timeout 600000");
    }

    /// Moves the slot's keys one way, and calls `halfway` when the first has gone.
    pub fn move_slot(&self, from: &Redis, to: &Redis, halfway: impl FnOnce()) {
        let slot = self.slot;
        let set_slot = |node: &Redis, state, peer| {
            node.run(&format!("CLUSTER SETSLOT {slot} {state} {}", id(peer)))
        };
        let move_keys = |count: usize| {
            let keys =
                from.run(&format!("CLUSTER GETKEYSINSLOT {slot} {count}")).replace('\n', " ");
            from.run(&format!("MIGRATE 127.0.0.1 {}  0 60000 KEYS {keys}", to.public_port()));
        };
        set_slot(to, "IMPORTING", from);
        set_slot(from, "MIGRATING", to);
        move_keys(1);
        halfway();
        while from.run(&format!("CLUSTER COUNTKEYSINSLOT {slot}")) != "0" {
            move_keys(1000);
        }
        set_slot(to, "NODE", to);
        // It may have heard already, and become a replica for want of slots.
        let _ = from.try_command(&["CLUSTER", "SETSLOT", &slot.to_string(), "NODE", &id(to)]);
    }
}

fn id(node: &Redis) -> String {
    node.run("CLUSTER MYID")
}

fn is_well(node: &Redis) -> bool {
    node.run("CLUSTER INFO").contains("cluster_state:ok")
}

fn has_met_all(node: &Redis) -> bool {
    let known = node.run("CLUSTER NODES");
    is_well(node) && known.lines().count() == 4 && !known.contains("handshake")
}
