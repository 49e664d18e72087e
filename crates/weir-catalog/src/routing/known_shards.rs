//! The shards that weir knows, each of which keeps its journals through changes to its cluster.
//!
//! A shard is known by its replicas, since its number changes when one is put in before it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::timeout;
use weir_config::Config;
use weir_delivery::ShardAddress;
use weir_upstream::{Cluster, Dialer, Error, Session, Shard, Sharding, Topology};

use crate::health::Health;

const FIRST_CONTACT_TIME_MAX: Duration = Duration::from_secs(2);

pub struct KnownShard {
    /// It names the directory of the shard's journals.
    pub id: u64,
    pub(crate) cluster: Cluster,
    pub(crate) health: Arc<Health>,
    /// Whether weir has ever logged in on it, as far as it knows.
    was_reached: AtomicBool,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct State {
    address: ShardAddress,
    /// Whether it has left its cluster. Its journals then drain into another shard.
    has_left: bool,
}

struct ShardDialer {
    config: Arc<Config>,
    state: Weak<Mutex<State>>,
}

impl ShardDialer {
    fn replicas(&self) -> Vec<(String, u16)> {
        self.state.upgrade().map(|state| state.lock().address.replicas.clone()).unwrap_or_default()
    }
}

#[async_trait]
impl Dialer for ShardDialer {
    fn addresses(&self) -> usize {
        self.replicas().len().max(1)
    }

    async fn dial(&self, address: usize) -> Result<Box<dyn Session>, Error> {
        let replica = self.replicas().into_iter().cycle().nth(address);
        let replica = replica.ok_or(Error::Unreachable("the shard has no replica".into()))?;
        self.config.shard_dialer(&[replica]).dial(0).await
    }
}

impl KnownShard {
    pub(crate) fn address(&self) -> ShardAddress {
        self.state.lock().address.clone()
    }

    pub(crate) fn has_left(&self) -> bool {
        self.state.lock().has_left
    }

    /// Fails if weir has never reached it and cannot now, which may be for good.
    pub(crate) async fn confirm(&self) -> Result<(), String> {
        if !self.was_reached.load(Ordering::Relaxed) {
            let session = timeout(FIRST_CONTACT_TIME_MAX, self.cluster.any())
                .await
                .map_err(Error::from)
                .flatten();
            session.map_err(|error| {
                format!("its own account has never reached shard {}: {error}", self.label())
            })?;
            self.was_reached.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// `cluster/number`, and more for one that has left, so that no two are alike.
    pub fn label(&self) -> String {
        let State { address: ShardAddress { cluster, number, .. }, has_left } = &*self.state.lock();
        let former = if *has_left { format!(" (from {:016x})", self.id) } else { String::new() };
        format!("{cluster}/{number}{former}")
    }
}

pub(crate) struct KnownShards {
    config: Arc<Config>,
    all: Mutex<Vec<Arc<KnownShard>>>,
}

impl KnownShards {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, all: Mutex::default() }
    }

    pub fn all(&self) -> Vec<Arc<KnownShard>> {
        self.all.lock().clone()
    }

    pub fn get(&self, id: u64) -> Option<Arc<KnownShard>> {
        self.all.lock().iter().find(|shard| shard.id == id).cloned()
    }

    /// The cluster's present shards, in their order. `None` if the cluster has changed since.
    pub fn of(&self, sharding: &Sharding) -> Option<Vec<Arc<KnownShard>>> {
        let all = self.all.lock();
        let known = |shard: &Shard| {
            let wanted = State { address: address(&sharding.cluster, shard), has_left: false };
            all.iter().find(|known| *known.state.lock() == wanted).cloned()
        };
        sharding.shards.iter().map(known).collect()
    }

    /// The shard of a directory. Call [`Self::follow`] once all are recovered.
    pub fn recover(&self, id: u64, address: ShardAddress) -> Arc<KnownShard> {
        let state = State { address, has_left: false };
        let shard = self.get(id).unwrap_or_else(|| self.add(&mut self.all.lock(), id, state));
        shard.was_reached.store(true, Ordering::Relaxed);
        shard
    }

    /// The shard of a journal that another instance has written.
    pub fn adopt(&self, address: ShardAddress, topology: &Topology) -> Arc<KnownShard> {
        let is_same = |known: &Arc<KnownShard>| {
            let own = known.address();
            !known.has_left()
                && own.cluster == address.cluster
                && overlap(&own.replicas, &address.replicas)
        };
        self.all().into_iter().find(is_same).unwrap_or_else(|| {
            let added = self.add(
                &mut self.all.lock(),
                fastrand::u64(..),
                State { address, has_left: true },
            );
            self.follow(topology);
            added
        })
    }

    /// A cluster that the server does not list stays as it was.
    pub fn follow(&self, topology: &Topology) {
        let mut all = self.all.lock();
        let shardings = topology.routes.values().filter_map(|route| route.sharding.as_ref());
        for Sharding { cluster, shards, .. } in shardings.filter(|it| !it.shards.is_empty()) {
            let own =
                Vec::from_iter(all.iter().filter(|it| it.address().cluster == *cluster).cloned());
            let before = Vec::from_iter(own.iter().map(|known| known.state.lock().clone()));
            let mut after = follow(&before, cluster, shards).into_iter();
            for (known, state) in own.iter().zip(&mut after) {
                if std::mem::replace(&mut *known.state.lock(), state.clone()) != state {
                    tracing::info!(shard = known.label(), replicas = ?state.address.replicas, "the cluster has changed");
                    known.cluster.forget_sessions();
                }
            }
            after.for_each(|state| drop(self.add(&mut all, fastrand::u64(..), state)));
        }
    }

    fn add(&self, all: &mut Vec<Arc<KnownShard>>, id: u64, state: State) -> Arc<KnownShard> {
        let state = Arc::new(Mutex::new(state));
        let dialer = ShardDialer { config: self.config.clone(), state: Arc::downgrade(&state) };
        let shard = Arc::new(KnownShard {
            id,
            cluster: Cluster::new(dialer),
            health: Arc::default(),
            was_reached: false.into(),
            state,
        });
        all.push(shard.clone());
        shard
    }
}

fn address(cluster: &str, shard: &Shard) -> ShardAddress {
    ShardAddress { cluster: cluster.into(), number: shard.number, replicas: shard.replicas.clone() }
}

fn overlap(a: &[(String, u16)], b: &[(String, u16)]) -> bool {
    a.iter().any(|replica| b.contains(replica))
}

/// What each of `known` is now, and then the shards that are new. `shards` is not empty.
fn follow(known: &[State], cluster: &str, shards: &[Shard]) -> Vec<State> {
    let tests: [fn(&ShardAddress, &Shard) -> bool; 3] = [
        |own, shard| own.number == shard.number && overlap(&own.replicas, &shard.replicas),
        |own, shard| overlap(&own.replicas, &shard.replicas),
        |own, shard| own.number == shard.number,
    ];
    let mut places = vec![None; known.len()];
    for test in tests {
        for (at, state) in known.iter().enumerate().filter(|(_, state)| !state.has_left) {
            let fits = |place: &usize| {
                !places.contains(&Some(*place)) && test(&state.address, &shards[*place])
            };
            places[at] = places[at].or((0..shards.len()).find(fits));
        }
    }
    let state =
        |place: usize, has_left| State { address: address(cluster, &shards[place]), has_left };
    let successor = |own: &ShardAddress| {
        let shared = shards.iter().position(|shard| tests[1](own, shard));
        shared.unwrap_or((own.number as usize).saturating_sub(1) % shards.len())
    };
    let old = known.iter().zip(&places).map(|(known, place)| {
        state(place.unwrap_or_else(|| successor(&known.address)), place.is_none())
    });
    let new = (0..shards.len()).filter(|place| !places.contains(&Some(*place)));
    old.chain(new.map(|place| state(place, false))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a shard, and each letter a replica.
    fn shards(text: &str) -> Vec<Shard> {
        let shard = |(word, number): (&str, u32)| Shard {
            number,
            weight: 1,
            replicas: word.chars().map(|host| (host.into(), 9000)).collect(),
            is_local: false,
        };
        text.split(' ').zip(1..).map(shard).collect()
    }

    fn after(clusters: &[&str]) -> String {
        let states =
            clusters.iter().fold(Vec::new(), |known, text| follow(&known, "c", &shards(text)));
        let word = |State { address, has_left }: &State| {
            let hosts = String::from_iter(address.replicas.iter().map(|(host, _)| &**host));
            format!("{}{hosts}{}", if *has_left { ">" } else { "" }, address.number)
        };
        Vec::from_iter(states.iter().map(word)).join(" ")
    }

    #[test]
    fn a_shard_keeps_its_place_among_the_known_through_changes() {
        assert_eq!(after(&["ab cd", "ab cd ef"]), "ab1 cd2 ef3");
        assert_eq!(after(&["ab cd", "ef ab cd"]), "ab2 cd3 ef1");
        assert_eq!(after(&["ab cd", "ax cd"]), "ax1 cd2");
        assert_eq!(after(&["ab cd", "ab xy"]), "ab1 xy2");
    }

    #[test]
    fn one_that_has_left_drains_into_another_and_never_comes_back() {
        assert_eq!(after(&["ab cd ef", "ab cd"]), "ab1 cd2 >ab1");
        assert_eq!(after(&["ab cd ef", "cd ef"]), ">cd1 cd1 ef2");
        assert_eq!(after(&["ab cd", "ab", "ab cd"]), "ab1 >ab1 cd2");
    }
}
