//! Finds the node that holds a table. A single server is the case in which nobody redirects.
//!
//! A table's keys share one slot, so following `MOVED` is all the routing it takes. `ASK` is not
//! followed: while a slot is divided between two nodes, neither has the whole filter.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult, Value, cmd, from_redis_value_ref};

use crate::node::Node;
use crate::pool::{Failure, Pool, TIMEOUT};

/// How many nodes are remembered besides the configured ones, for the day those are down.
const PEERS_MAX: usize = 16;

pub struct Nodes {
    configured: Vec<Node>,
    peers: Mutex<Vec<Node>>,
    /// Where each table's last call succeeded.
    routes: Mutex<HashMap<String, Node>>,
}

impl Nodes {
    pub fn new(configured: Vec<Node>) -> Self {
        Self { configured, peers: Mutex::default(), routes: Mutex::default() }
    }

    /// The node that last held the table, or else the first to answer, which will redirect.
    pub async fn first(&self, table: &str, pool: &Pool) -> Result<Node, Failure> {
        if let Some(node) = self.routes.lock().get(table) {
            return Ok(node.clone());
        }
        let known = [&self.peers.lock()[..], &self.configured].concat();
        let distinct = BTreeMap::from_iter(known.into_iter().map(|node| (node.to_string(), node)));
        let mut replies = pool.call_all(distinct.into_values().collect(), list_peers);
        let mut failure = Failure::silence(self.configured[0].to_string(), TIMEOUT);
        while let Some(reply) = replies.recv().await {
            match reply {
                Ok((node, peers)) => {
                    if !peers.is_empty() {
                        *self.peers.lock() =
                            peers.iter().map(|(host, port)| node.peer(host, *port)).collect();
                    }
                    return Ok(node);
                }
                Err(latest) => failure = latest,
            }
        }
        Err(failure)
    }

    pub fn remember(&self, table: &str, node: Node) {
        self.routes.lock().insert(table.to_owned(), node);
    }

    pub fn forget(&self, table: &str) {
        self.routes.lock().remove(table);
    }
}

/// Where `from` says that the slot has gone.
pub fn moved(from: &Node, error: &RedisError) -> Option<Node> {
    let (address, _slot) = error.redirect_node().filter(|_| error.code() == Some("MOVED"))?;
    let (host, port) = address.rsplit_once(':')?;
    Some(from.peer(host, port.parse().ok()?))
}

/// The cluster's masters and replicas. None for a single server, or without the right to ask.
async fn list_peers(mut connection: MultiplexedConnection) -> RedisResult<Vec<(String, u16)>> {
    let info: String = cmd("INFO").arg("cluster").query_async(&mut connection).await?;
    if !info.contains("cluster_enabled:1") {
        return Ok(Vec::new());
    }
    let slots = cmd("CLUSTER").arg("SLOTS").query_async(&mut connection).await;
    let slots: Value = slots.unwrap_or(Value::Nil);
    let ranges = slots.as_sequence().into_iter().flatten().filter_map(Value::as_sequence);
    let mut peers: Vec<_> = ranges.flatten().filter_map(endpoint).collect();
    peers.sort_unstable();
    peers.dedup();
    peers.truncate(PEERS_MAX);
    Ok(peers)
}

fn endpoint(node: &Value) -> Option<(String, u16)> {
    let [host, port, ..] = node.as_sequence()? else { return None };
    let host: Option<String> = from_redis_value_ref(host).ok()?;
    Some((host.unwrap_or_default(), from_redis_value_ref(port).ok()?))
}
