//! The servers behind the configured addresses, or those of one shard, for the commands that ask each of them.

use std::time::Duration;

use anyhow::Context;
use weir_columns::Block;
use weir_config::Config;
use weir_upstream::{Cluster, Error, PooledSession, TableName, has_row_policy, select_text};
use weir_views::Server;

pub const ANSWER_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Shard {
    pub cluster: Cluster,
    /// In order. There is at least one.
    pub names: Vec<String>,
}

impl Shard {
    /// Dials until no address leads to a new server, since one address may front several.
    pub async fn find(config: &Config) -> Result<Self, Error> {
        Self::behind(Cluster::new(config.dialer())).await
    }

    pub async fn behind(cluster: Cluster) -> Result<Self, Error> {
        let mut names = vec![cluster.any().await?.server().to_owned()];
        while let Ok(found) = cluster.session(&|name| names.iter().all(|seen| seen != name)).await {
            names.push(found.server().to_owned());
        }
        names.sort();
        Ok(Self { cluster, names })
    }

    /// A session serves until its first error. After one, take another.
    pub async fn session(&self, server: &str) -> Result<PooledSession, Error> {
        self.cluster.session(&|name| name == server).await
    }

    /// Asks a quick question. `rest` is what follows the selected expressions.
    pub async fn rows<const N: usize>(
        &self,
        server: &str,
        expressions: [&str; N],
        rest: &str,
    ) -> Result<Vec<[String; N]>, Error> {
        let mut session = self.session(server).await?;
        select_text(&mut *session, expressions, rest, Some(ANSWER_TIME_MAX)).await
    }

    /// `None` if the server refuses, as one that is too old for the statement does.
    pub async fn try_anywhere(&self, sql: &str) -> Option<Block> {
        self.session(&self.names[0]).await.ok()?.select(sql).await.ok()
    }

    /// False if the server cannot be asked.
    pub async fn has_row_policy(&self, table: &TableName) -> bool {
        let Ok(mut session) = self.session(&self.names[0]).await else { return false };
        has_row_policy(&mut *session, table).await.unwrap_or(false)
    }

    /// The replicas, for work on reports. `limit` is how long one query may take.
    pub fn servers(&self, limit: Duration) -> Vec<Server> {
        let server =
            |name: &String| Server { cluster: self.cluster.clone(), name: name.clone(), limit };
        self.names.iter().map(server).collect()
    }
}

pub fn number(text: &str) -> anyhow::Result<u64> {
    text.parse().with_context(|| format!("ClickHouse gave {text:?} for a number"))
}
