//! `weir serve`: start-up and shutdown.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::config::{Config, Flags};
use crate::data_dir::DataDir;
use crate::listener::{accept, bind, serve_http};
use crate::proxy::Proxy;
use crate::tables::Hosted;
use crate::{admin, http, intake, native, sweep};

// Together these stay under the 30 s that Kubernetes allows by default.
const CONNECTIONS_TIME_MAX: Duration = Duration::from_secs(10);
const DELIVERY_TIME_MAX: Duration = Duration::from_secs(12);
const WORKERS_TIME_MAX: Duration = Duration::from_secs(3);
/// How often shutdown looks whether a table's delivery is failing, and so not worth waiting for.
const TROUBLE_POLL: Duration = Duration::from_secs(2);
/// Time for the error replies to go out after the journal has failed.
const LAST_REPLIES: Duration = Duration::from_millis(200);

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let config = Config::load(flags)?;
    let _lock = DataDir::new(&config.data_dir).lock()?;
    allow_more_files();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(config));
    runtime.shutdown_background();
    outcome
}

/// Each table takes about a dozen descriptors, and the usual soft limit is 1024.
fn allow_more_files() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("the limit on open files cannot be raised: {error}");
    }
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let proxy = Proxy::start(config).await?;
    let front_ends = listen(&proxy).await?;
    tokio::spawn(intake::report_on_tables(proxy.clone()));
    tokio::spawn(sweep::run(proxy.clone()));
    let stopping = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tokio::select! {
            () = stop(&proxy, front_ends) => {}
            _ = interrupt.recv() => tracing::warn!("interrupted again: stopping at once"),
        }
    };
    tokio::select! {
        biased;
        failure = proxy.tables.failure() => {
            sleep(LAST_REPLIES).await;
            Err(failure.into())
        }
        () = stopping => Ok(()),
    }
}

/// Returns the tasks of the two client listeners. The admin listener serves until the very end.
async fn listen(proxy: &Arc<Proxy>) -> anyhow::Result<JoinSet<()>> {
    let config = &proxy.config;
    let for_http = bind("http", config.listen_http).await?;
    let for_native = bind("native", config.listen_native).await?;
    let for_admin = bind("admin", config.listen_admin).await?;
    tracing::info!(
        http = %for_http.local_addr()?,
        native = %for_native.local_addr()?,
        admin = %for_admin.local_addr()?,
        filter = if config.redis.is_some() { "redis" } else { "in process" },
        "weir {} is listening",
        env!("CARGO_PKG_VERSION")
    );
    let mut front_ends = JoinSet::new();
    let (shared, front) = (proxy.clone(), http::FrontEnd::new(proxy.clone()).await?);
    front_ends.spawn(async move {
        accept(for_http, shared.stopped(), |stream| front.clone().serve(stream)).await;
    });
    let (shared, front) = (proxy.clone(), native::FrontEnd::new(proxy.clone()));
    front_ends.spawn(async move {
        accept(for_native, shared.stopped(), |stream| front.clone().serve(stream)).await;
    });
    let proxy = proxy.clone();
    tokio::spawn(accept(for_admin, pending(), move |stream| {
        let proxy = proxy.clone();
        async move { serve_http(stream, pending(), |request| admin::answer(&proxy, request)).await }
    }));
    Ok(front_ends)
}

async fn stop(proxy: &Proxy, front_ends: JoinSet<()>) {
    tracing::info!("stopping");
    proxy.stopping.send_replace(true);
    // Clients that wait for a commit get it sooner if delivery starts now.
    let connections = timeout(CONNECTIONS_TIME_MAX, front_ends.join_all());
    let _ = tokio::join!(connections, timeout(CONNECTIONS_TIME_MAX, deliver_all(proxy)));
    let _ = timeout(DELIVERY_TIME_MAX, deliver_all(proxy)).await;
    proxy.tables.stop(WORKERS_TIME_MAX).await;
    for hosted in proxy.tables.all().iter().filter(|hosted| hosted.has_rows()) {
        tracing::warn!(table = %hosted.table.name(), "rows stay in the journal until the next start");
    }
    tracing::info!("stopped");
}

async fn deliver_all(proxy: &Proxy) {
    let deliver = async |hosted: &Hosted| {
        while timeout(TROUBLE_POLL, hosted.table.flush()).await.is_err()
            && hosted.table.trouble().is_none()
        {}
    };
    join_all(proxy.tables.all().iter().map(|hosted| deliver(hosted))).await;
}
