//! What all native connections share.

use std::collections::HashSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use weir_catalog::authorization::Authorizer;
use weir_catalog::cache::{Cache, KeyBuilder};
use weir_config::{Config, Limits};
use weir_ingest::{Budget, Ingest};
use weir_net::Endpoint;
use weir_upstream::{Cluster, texts};
use weir_wire::ServerHello;

/// The types that an old client sends as a varint.
const TEXT_SETTINGS: &str = "SELECT name FROM system.settings WHERE type NOT IN \
    ('UInt64', 'NonZeroUInt64', 'Int64', 'UInt32', 'Int32', 'Bool', 'Seconds', 'Milliseconds', 'MaxThreads')";

pub struct FrontEnd {
    pub(crate) ingest: Arc<Ingest>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) limits: Limits,
    pub(crate) stopping: CancellationToken,
    pub(crate) cluster: Cluster,
    /// The replicas' native ports, in the order of the cluster's addresses.
    pub(crate) endpoints: Vec<Endpoint>,
    /// The server's Hello for each set of credentials. With it a client can log in during an
    /// outage.
    pub(crate) logins: Cache<ServerHello>,
    text_settings: Cache<HashSet<String>>,
}

impl FrontEnd {
    pub fn new(
        config: &Config,
        cluster: Cluster,
        ingest: Arc<Ingest>,
        authorizer: Arc<Authorizer>,
        budget: Arc<Budget>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            ingest,
            authorizer,
            budget,
            limits: config.limits,
            stopping,
            cluster,
            endpoints: config.clickhouse.native.clone(),
            logins: Cache::new(config.auth_grace),
            text_settings: Cache::new(config.auth_grace),
        })
    }

    /// An old client's settings can be read only by knowing their types, which the server does.
    pub(crate) async fn text_settings(&self) -> Arc<HashSet<String>> {
        let ask = async {
            let rows = self.cluster.any().await?.select(TEXT_SETTINGS).await?;
            Ok(texts(&rows)?.into_iter().map(|[name]| name).collect())
        };
        self.text_settings
            .get(KeyBuilder::default().finish(), |_, _| true, ask)
            .await
            .unwrap_or_default()
    }
}
