//! Asks the sentinels which server is the master.
//!
//! A deposed master goes on taking writes until a sentinel reaches it, and keeps its connections.
//! So an answer counts only briefly, and only if at least half of the sentinels give it.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{RedisConnectionInfo, cmd};
use tokio::time::Instant;

use crate::node::Node;
use crate::pool::{Failure, Pool};

const ANSWER_LIFE: Duration = Duration::from_secs(1);

pub struct Sentinels {
    nodes: Vec<Node>,
    master_name: String,
    master_settings: RedisConnectionInfo,
    /// The master, and when the sentinels were asked.
    agreed: Mutex<Option<(Node, Instant)>>,
}

impl Sentinels {
    pub fn new(nodes: Vec<Node>, master_name: &str, master_settings: RedisConnectionInfo) -> Self {
        Self { nodes, master_name: master_name.to_owned(), master_settings, agreed: None.into() }
    }

    pub async fn master(&self, pool: &Pool) -> Result<Node, Failure> {
        let agreed = self.agreed.lock().clone();
        if let Some((master, _)) = agreed.filter(|(_, asked)| asked.elapsed() < ANSWER_LIFE) {
            return Ok(master);
        }
        let asked = Instant::now();
        let master = self.poll(pool).await?;
        *self.agreed.lock() = Some((master.clone(), asked));
        Ok(master)
    }

    pub fn forget(&self) {
        *self.agreed.lock() = None;
    }

    async fn poll(&self, pool: &Pool) -> Result<Node, Failure> {
        let name = self.master_name.clone();
        let mut replies = pool.call_all(self.nodes.clone(), move |mut connection| {
            let mut ask = cmd("SENTINEL");
            ask.arg("get-master-addr-by-name").arg(&name);
            async move { ask.query_async::<Option<(String, u16)>>(&mut connection).await }
        });
        let mut votes = HashMap::<_, usize>::new();
        let (mut address, mut why) = (self.nodes[0].to_string(), "they disagree".to_owned());
        while let Some(reply) = replies.recv().await {
            match reply {
                Ok((sentinel, Some((host, port)))) => {
                    let master = sentinel.peer(&host, port);
                    let count = votes.entry((host, port)).or_default();
                    *count += 1;
                    if *count * 2 >= self.nodes.len() {
                        return Ok(master.with_settings(self.master_settings.clone()));
                    }
                }
                Ok((sentinel, None)) => {
                    (address, why) = (sentinel.to_string(), "this one knows no such name".into());
                }
                Err(failure) => (address, why) = (failure.address, failure.reason),
            }
        }
        let name = &self.master_name;
        let reason = format!("fewer than half of the sentinels name the master {name:?}: {why}");
        Err(Failure { address, reason })
    }
}
