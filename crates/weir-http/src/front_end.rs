//! What all HTTP connections share.

use std::sync::Arc;

use hyper::http::Extensions;
use tokio_util::sync::CancellationToken;
use weir_config::{Config, Limits};
use weir_ingest::{Budget, Ingest};
use weir_upstream::Cluster;

use crate::caller::HttpCaller;
use crate::reply;
use crate::request::Head;
use crate::sessions::Sessions;
use crate::upstream::Upstream;

pub struct FrontEnd {
    pub(crate) ingest: Arc<Ingest>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) limits: Limits,
    pub(crate) discard: bool,
    pub(crate) stopping: CancellationToken,
    pub(crate) upstream: Upstream,
    pub(crate) sessions: Sessions,
    pub(crate) spelling: Extensions,
}

impl FrontEnd {
    pub async fn new(
        config: &Config,
        cluster: Cluster,
        ingest: Arc<Ingest>,
        budget: Arc<Budget>,
        stopping: CancellationToken,
    ) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            ingest,
            budget,
            limits: config.limits,
            discard: config.discard,
            stopping,
            upstream: Upstream::new(cluster, &config.clickhouse.http),
            sessions: Sessions::new(),
            spelling: reply::spelling().await?,
        }))
    }

    pub(crate) fn caller<'a>(&'a self, head: &'a Head) -> HttpCaller<'a> {
        HttpCaller { upstream: &self.upstream, sessions: &self.sessions, head }
    }
}
