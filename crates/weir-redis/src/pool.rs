//! One connection per server: made on demand, shared by all calls, and given up after any error.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::node::Node;

/// For a whole call, finding the server and connecting included.
pub const TIMEOUT: Duration = Duration::from_secs(3);

/// By address, and then by the id of the pool that uses each.
type Connections = HashMap<String, HashMap<u64, MultiplexedConnection>>;

#[derive(Clone, Default)]
pub struct Pool {
    id: u64,
    connections: Arc<Mutex<Connections>>,
}

/// Which server failed, and how. The reason may quote a password.
pub struct Failure {
    pub address: String,
    pub reason: String,
}

impl Failure {
    pub fn of(node: &Node, error: &RedisError) -> Self {
        Self { address: node.to_string(), reason: error.to_string() }
    }

    pub fn silence(address: String, limit: Duration) -> Self {
        Self { address, reason: format!("no reply within {limit:?}") }
    }
}

impl Pool {
    /// One with connections of its own. When either closes one, the other does too.
    pub fn sibling(&self) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1, ..self.clone() }
    }

    /// A kept connection may have been closed while idle, which is no reason to fail the call.
    pub async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        node: &Node,
        ask: impl Fn(MultiplexedConnection) -> F,
    ) -> RedisResult<T> {
        let address = node.to_string();
        let kept = self.connections.lock().get(&address).and_then(|all| all.get(&self.id)).cloned();
        if let Some(connection) = kept {
            match ask(connection).await {
                Err(error) if error.is_io_error() || error.is_connection_dropped() => {}
                reply => return reply,
            }
        }
        let connection = node.connect().await?;
        self.connections.lock().entry(address).or_default().insert(self.id, connection.clone());
        ask(connection).await
    }

    /// Asks all nodes at once, so that one that hangs delays nobody. Replies come as they arrive.
    pub fn call_all<T, F>(
        &self,
        nodes: Vec<Node>,
        ask: impl Fn(MultiplexedConnection) -> F + Clone + Send + 'static,
    ) -> UnboundedReceiver<Result<(Node, T), Failure>>
    where
        T: Send + 'static,
        F: Future<Output = RedisResult<T>> + Send,
    {
        let (sender, replies) = unbounded_channel();
        for node in nodes {
            let (pool, ask, sender) = (self.clone(), ask.clone(), sender.clone());
            tokio::spawn(async move {
                let reply = match timeout(TIMEOUT, pool.call(&node, ask)).await {
                    Ok(reply) => reply.map_err(|error| Failure::of(&node, &error)),
                    Err(_) => Err(Failure::silence(node.to_string(), TIMEOUT)),
                };
                if let Err(failure) = &reply {
                    pool.close(&failure.address);
                }
                let _ = sender.send(reply.map(|reply| (node, reply)));
            });
        }
        replies
    }

    pub fn close(&self, address: &str) {
        self.connections.lock().remove(address);
    }
}
