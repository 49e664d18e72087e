//! Runs a script on the server that holds a table, in any of the three topologies.
//!
//! The client library's own Sentinel and Cluster connections are not used. They keep talking to a
//! deposed master, and they resend a request as it was, whereas no nonce may be sent twice.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisConnectionInfo, RedisResult, ScriptInvocation};

use crate::cluster::{Nodes, moved};
use crate::error::Error;
use crate::explain::explain;
use crate::node::{Node, unusable};
use crate::options::RedisOptions;
use crate::pool::{Failure, Pool, TIMEOUT};
use crate::sentinel::Sentinels;

const REDIRECTS_MAX: usize = 3;

#[derive(Clone)]
enum Servers {
    Nodes(Arc<Nodes>),
    Sentinels(Arc<Sentinels>),
}

pub struct Link {
    servers: Servers,
    pool: Pool,
    /// The configured addresses, for an error that no one server is to blame for.
    addresses: String,
    passwords: Vec<String>,
    pub has_tls: bool,
}

impl Link {
    pub fn new(options: &RedisOptions) -> Result<Self, Error> {
        let node = |url: &String| {
            let node = Node::parse(url, options)?;
            let settings = match &options.sentinel {
                Some(sentinel) => sentinel.login.over(node.settings().clone().set_db(0)),
                None => options.login.over(node.settings().clone()),
            };
            Ok((node.settings().db(), node.with_settings(settings)))
        };
        let (databases, nodes): (Vec<_>, Vec<_>) =
            options.urls.iter().map(node).collect::<Result<_, Error>>()?;
        let first = nodes.first().ok_or_else(|| unusable("no server is listed"))?;
        let has_tls = first.has_tls();
        if databases.iter().any(|database| *database != databases[0])
            || nodes.iter().any(|node| node.has_tls() != has_tls)
        {
            return Err(unusable("the URLs must agree on TLS and on the database number"));
        }
        let passwords = nodes.iter().map(|node| node.settings().password());
        let passwords = passwords.chain([options.login.password.as_deref()]).flatten();
        Ok(Self {
            passwords: passwords.filter(|word| !word.is_empty()).map(str::to_owned).collect(),
            addresses: Vec::from_iter(nodes.iter().map(Node::to_string)).join(", "),
            servers: match &options.sentinel {
                Some(sentinel) => {
                    let master = RedisConnectionInfo::default().set_db(databases[0]);
                    let (name, master) = (&sentinel.master_name, options.login.over(master));
                    Servers::Sentinels(Arc::new(Sentinels::new(nodes, name, master)))
                }
                None => Servers::Nodes(Arc::new(Nodes::new(nodes))),
            },
            pool: Pool::default(),
            has_tls,
        })
    }

    /// A link with connections of its own, for calls that must not wait for this one's. What either
    /// learns of a failover, the other knows too.
    pub fn sibling(&self) -> Self {
        Self {
            servers: self.servers.clone(),
            pool: self.pool.sibling(),
            addresses: self.addresses.clone(),
            passwords: self.passwords.clone(),
            has_tls: self.has_tls,
        }
    }

    pub fn has_sentinels(&self) -> bool {
        matches!(self.servers, Servers::Sentinels(_))
    }

    /// Runs a script on one table's keys. `build` is called for each try.
    pub async fn run<'a, T: FromRedisValue>(
        &self,
        table: &str,
        build: impl Fn() -> ScriptInvocation<'a>,
    ) -> Result<T, Error> {
        self.run_at(table, build).await.map(|(reply, _)| reply)
    }

    /// As [`Self::run`], and gives the address that answered.
    pub async fn run_at<'a, T: FromRedisValue>(
        &self,
        table: &str,
        build: impl Fn() -> ScriptInvocation<'a>,
    ) -> Result<(T, String), Error> {
        let invoke = |mut connection| {
            let call = build();
            async move { call.invoke_async(&mut connection).await }
        };
        self.call(table, TIMEOUT, invoke).await
    }

    /// Lets `ask` send any commands on the keys of one hash tag. It may be called more than once.
    pub async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        table: &str,
        limit: Duration,
        ask: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<(T, String), Error> {
        let mut address = self.addresses.clone();
        let outcome = tokio::time::timeout(limit, self.route(table, ask, &mut address)).await;
        let failure = match outcome {
            Ok(Ok(reply)) => return Ok((reply, address)),
            Ok(Err(failure)) => failure,
            Err(_) => Failure::silence(address, limit),
        };
        // Also after READONLY: the address may lead to another server by now.
        self.pool.close(&failure.address);
        match &self.servers {
            Servers::Nodes(nodes) => nodes.forget(table),
            Servers::Sentinels(sentinels) => sentinels.forget(),
        }
        let reason = explain(&failure.reason, &self.passwords);
        Err(Error::Store { address: failure.address, reason })
    }

    /// Keeps `address` at the server that it waits for.
    async fn route<T, F: Future<Output = RedisResult<T>>>(
        &self,
        table: &str,
        ask: impl Fn(MultiplexedConnection) -> F,
        address: &mut String,
    ) -> Result<T, Failure> {
        let mut node = match &self.servers {
            Servers::Nodes(nodes) => nodes.first(table, &self.pool).await?,
            Servers::Sentinels(sentinels) => sentinels.master(&self.pool).await?,
        };
        let mut redirects = 0..REDIRECTS_MAX;
        loop {
            *address = node.to_string();
            match self.pool.call(&node, &ask).await {
                Ok(reply) => {
                    if let Servers::Nodes(nodes) = &self.servers {
                        nodes.remember(table, node);
                    }
                    return Ok(reply);
                }
                Err(error) => match redirects.next().and(moved(&node, &error)) {
                    Some(next) => node = next,
                    None => return Err(Failure::of(&node, &error)),
                },
            }
        }
    }

    pub fn error(&self, reason: &str) -> Error {
        Error::Store { address: self.addresses.clone(), reason: reason.to_owned() }
    }
}
