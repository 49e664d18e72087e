//! One instance's place in the fleet.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, watch};
use weir_redis::{Error, Link, RedisOptions};

use crate::copies::RedisCopies;
use crate::keys::Keys;
use crate::view::View;

/// An instance is silent once it has sent no heartbeat for this long. No guarantee depends on it.
pub const LEASE: Duration = Duration::from_secs(10);
/// An outage of Redis can lose all leases, or outlast them. Their holders get this long to renew.
pub const RENEWAL_TIME: Duration = LEASE.checked_div(2).expect("it is not 0");

#[derive(Clone, PartialEq, Eq)]
pub struct FleetOptions {
    pub redis: RedisOptions,
    /// For the copies of all instances together.
    pub quota_bytes: u64,
    /// A write waits for this many replicas, and for one in any case if there is one.
    pub min_replicas: usize,
}

pub struct Fleet {
    pub id: String,
    pub copies: Arc<RedisCopies>,
    pub(crate) keys: Keys,
    pub(crate) link: Link,
    /// For messages, which can be large and must not hold up a heartbeat.
    pub(crate) outbox: Link,
    /// It blocks until a message comes.
    pub(crate) inbox: Link,
    pub(crate) view: watch::Sender<Arc<View>>,
    pub(crate) wants_heartbeat: Notify,
    /// By request, where its answers go, each with the instance that gave it.
    pub(crate) waiting: Mutex<HashMap<u64, UnboundedSender<(String, Value)>>>,
}

impl Fleet {
    /// It connects on first use. `id` must outlast the process, and differ from all others.
    pub fn new(options: &FleetOptions, id: &str) -> Result<Self, Error> {
        let link = Link::new(&options.redis)?;
        Ok(Self {
            id: id.into(),
            copies: Arc::new(RedisCopies::new(options, id, &link)),
            keys: Keys::new(&options.redis.namespace),
            outbox: link.sibling(),
            inbox: link.sibling(),
            link,
            view: watch::Sender::default(),
            wants_heartbeat: Notify::new(),
            waiting: Mutex::default(),
        })
    }

    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }
}
