//! `weir serve`: start-up and shutdown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use weir_catalog::{DataDir, TableHandle, Tables};
use weir_config::{Config, Fixed, Flags};

use crate::fleet::Joined;
use crate::wiring;
use crate::wiring::Running;

// Together these stay under the 30 s that Kubernetes allows by default.
const CONNECTIONS_TIME_MAX: Duration = Duration::from_secs(10);
const DELIVERY_TIME_MAX: Duration = Duration::from_secs(12);
const WORKERS_TIME_MAX: Duration = Duration::from_secs(3);
/// How often shutdown looks whether a table's delivery is failing, and so not worth waiting for.
const ERROR_POLL: Duration = Duration::from_secs(2);
/// Time for the error replies to go out after the journal has failed.
const LAST_REPLIES: Duration = Duration::from_millis(200);
const DISCARD_REMINDER: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    flags: Flags,
    /// Be a load-test target: do everything but write the rows, which are lost
    #[arg(long)]
    discard: bool,
}

pub fn run(Options { mut flags, discard }: Options) -> anyhow::Result<()> {
    crate::allocator::configure();
    flags.discard = discard;
    let config = Config::load(&flags)?;
    let _lock = DataDir::new(&config.data_dir).lock()?;
    allow_more_files();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(config, flags));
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

async fn serve(config: Config, flags: Flags) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (hangups, fixed) = (signal(SignalKind::hangup())?, Fixed::read(&flags));
    if config.discard {
        tokio::spawn(warn_of_discarding());
    }
    let stop_signal = CancellationToken::new();
    let Running { tables, front_ends, fleet } =
        wiring::start(config, flags, fixed, hangups, &stop_signal).await?;
    let stopping = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tokio::select! {
            () = stop(&tables, front_ends, fleet, &stop_signal) => {}
            _ = interrupt.recv() => tracing::warn!("interrupted again: stopping at once"),
        }
    };
    tokio::select! {
        biased;
        failure = tables.failure() => {
            sleep(LAST_REPLIES).await;
            Err(failure.into())
        }
        () = stopping => Ok(()),
    }
}

async fn warn_of_discarding() {
    loop {
        tracing::warn!("DISCARDING: this is a load-test target, and no row reaches ClickHouse");
        sleep(DISCARD_REMINDER).await;
    }
}

async fn stop(
    tables: &Tables,
    front_ends: JoinSet<()>,
    mut fleet: Option<Joined>,
    signal: &CancellationToken,
) {
    tracing::info!("stopping");
    signal.cancel();
    OptionFuture::from(fleet.as_mut().map(Joined::stop_adopting)).await;
    // Clients that wait for a commit get it sooner if delivery starts now.
    let connections = timeout(CONNECTIONS_TIME_MAX, front_ends.join_all());
    let _ = tokio::join!(connections, timeout(CONNECTIONS_TIME_MAX, deliver_all(tables)));
    let _ = timeout(DELIVERY_TIME_MAX, deliver_all(tables)).await;
    tables.stop(WORKERS_TIME_MAX).await;
    for TableHandle { table, .. } in
        tables.every_journal().iter().filter(|it| it.has_rows()).map(Arc::as_ref)
    {
        match table.tenure() {
            Some(_) => {
                tracing::warn!(table = %table.name(), "rows stay in Redis for another instance")
            }
            None => {
                tracing::warn!(table = %table.name(), "rows stay in the journal until the next start")
            }
        }
    }
    OptionFuture::from(fleet.map(Joined::leave)).await;
    tracing::info!("stopped");
}

async fn deliver_all(tables: &Tables) {
    let deliver = async |handle: &TableHandle| {
        while timeout(ERROR_POLL, handle.table.flush_unless_held()).await.is_err()
            && handle.table.delivery_error().is_none()
        {}
    };
    join_all(tables.every_journal().iter().map(|handle| deliver(handle))).await;
}
