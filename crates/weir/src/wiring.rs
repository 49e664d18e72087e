//! Builds each part of a serving weir, hands it what it uses, and starts its tasks.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::signal::unix::Signal;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use weir_admin::{Admin, Control, Reporter};
use weir_catalog::authorization::Authorizer;
use weir_catalog::{
    Changes, DataDir, Health, Membership, Purpose, Tables, claim_namespace, now_ms, watch_redis,
    watch_replicas,
};
use weir_config::{Config, Fixed, Flags, RedisConfig};
use weir_delivery::{Copies, Dependencies, Peers};
use weir_filter::Store;
use weir_ingest::{Budget, Ingest, IngestCounts};
use weir_listener::Listener;
use weir_upstream::Cluster;
use weir_views::ServerReports;

use crate::fleet::Joined;
use crate::reload::Reloader;
use crate::{fleet, startup, sweep};

/// How often the certificates' files are compared with those in use.
const CERTIFICATE_POLL: Duration = Duration::from_secs(2);

/// What shutdown has to wait for. All other tasks run until the process ends.
pub struct Running {
    pub tables: Arc<Tables>,
    /// The tasks of the two client listeners.
    pub front_ends: JoinSet<()>,
    /// Present with Redis.
    pub fleet: Option<Joined>,
}

pub async fn start(
    config: Config,
    flags: Flags,
    fixed: Fixed,
    hangups: Signal,
    stopping: &CancellationToken,
) -> anyhow::Result<Running> {
    let config = Arc::new(config);
    let cluster = Cluster::new(config.dialer());
    let (tables, membership) = open_tables(&config, &cluster).await?;
    let changes = Changes::default();
    let health = Arc::new(Health::default());
    let counts = Arc::new(IngestCounts::default());
    let budget = Budget::new(config.limits.memory / 4, config.data_dir.clone());

    let authorizer = Arc::new(Authorizer::new(
        config.clone(),
        cluster.clone(),
        tables.clone(),
        health.clone(),
        changes.clone(),
    ));
    let ingest = Arc::new(
        Ingest::new(
            config.clone(),
            cluster.clone(),
            tables.clone(),
            authorizer.clone(),
            changes.clone(),
            budget.clone(),
            counts.clone(),
        )
        .with_fleet(membership.as_ref().map(|membership| membership.fleet.clone())),
    );
    let http = weir_http::FrontEnd::new(
        &config,
        cluster.clone(),
        ingest.clone(),
        budget.clone(),
        stopping.clone(),
    )
    .await?;
    let native = weir_native::FrontEnd::new(
        &config,
        cluster.clone(),
        ingest.clone(),
        authorizer,
        budget.clone(),
        stopping.clone(),
    );
    let reporter = Arc::new(Reporter::new(
        config.clone(),
        tables.clone(),
        health.clone(),
        counts.clone(),
        membership.clone(),
        stopping.clone(),
    ));
    let admin = Arc::new(Admin {
        reporter: reporter.clone(),
        control: Control::new(config.clone(), tables.clone(), changes.clone()),
        token: config.listen.admin_token.clone(),
        limits: config.limits,
        budget,
    });
    let listeners = open_listeners(&config)?;
    reporter.admin_port.get_or_init(|| listeners[2].address().map_or(0, |address| address.port()));
    let joining = membership.map(|it| fleet::join(it, tables.clone(), admin.clone(), ingest));
    let fleet = OptionFuture::from(joining).await;
    let front_ends = listen(&config, listeners, http, native, admin, stopping)?;

    tokio::spawn(watch_certificates(config.clone()));
    tokio::spawn(startup::report_on_tables(config.clone(), tables.clone()));
    tokio::spawn(sweep::run(config.clone(), cluster.clone(), tables.clone(), counts));
    tokio::spawn(reporter.clone().keep_history());
    tokio::spawn(watch_replicas(health.clone(), cluster.clone(), tables.clone()));
    tokio::spawn(watch_redis(health, config.clone(), tables.clone()));
    let reloader = Reloader { flags, fixed, config, tables: tables.clone(), changes, reporter };
    tokio::spawn(reloader.run(hangups));
    Ok(Running { tables, front_ends, fleet })
}

/// Claims the data directory and the Redis namespace, and recovers every table's journal.
async fn open_tables(
    config: &Arc<Config>,
    cluster: &Cluster,
) -> anyhow::Result<(Arc<Tables>, Option<Arc<Membership>>)> {
    let shared_store = config.redis.as_ref().map(RedisConfig::store).transpose()?;
    let (data, purpose) = (DataDir::new(&config.data_dir), Purpose::of(config));
    data.check_purpose(purpose)?;
    if let Some(store) = &shared_store {
        claim_namespace(config, store).await?;
    }
    fleet::check_durability(config).await?;
    // Marked last, so that a start that is refused claims no directory.
    data.mark_purpose(purpose)?;
    let membership = config.redis.as_ref().map(|redis| Membership::open(data, &redis.fleet));
    let membership = membership.transpose()?.map(Arc::new);
    let fleet = membership.as_ref().map(|membership| &membership.fleet);
    let dependencies = Dependencies {
        copies: fleet.map(|fleet| Copies::new(fleet.copies.clone())),
        peers: fleet.map(|fleet| fleet.clone() as Arc<dyn Peers>),
        cluster: cluster.clone(),
        shards: None,
        shared_store,
        local_store: Store::memory(config.limits.filter_memory),
        reports: Arc::new(ServerReports::new(
            cluster.clone(),
            config.keys(),
            config.clickhouse.account.user.clone(),
        )),
        clock: Arc::new(now_ms),
        budget: weir_delivery::Budget::new(config.limits.memory / 2),
        discard: config.discard,
    };
    Ok((Tables::open(config.clone(), dependencies).await?, membership))
}

fn open_listeners(config: &Arc<Config>) -> anyhow::Result<[Listener; 3]> {
    let open = |listener| Listener::open(config, listener);
    Ok([open(&config.listen.http)?, open(&config.listen.native)?, open(&config.listen.admin)?])
}

/// Returns the tasks of the two client listeners. The admin listener serves until the very end.
fn listen(
    config: &Arc<Config>,
    [for_http, for_native, for_admin]: [Listener; 3],
    http: Arc<weir_http::FrontEnd>,
    native: Arc<weir_native::FrontEnd>,
    admin: Arc<Admin>,
    stopping: &CancellationToken,
) -> anyhow::Result<JoinSet<()>> {
    tracing::info!(
        http = %for_http.address()?,
        native = %for_native.address()?,
        admin = %for_admin.address()?,
        filter = if config.redis.is_some() { "redis" } else { "in process" },
        "weir {} is listening",
        env!("CARGO_PKG_VERSION")
    );
    let stopped = || stopping.clone().cancelled_owned();
    let mut front_ends = JoinSet::new();
    front_ends.spawn(for_http.accept(stopped(), move |connection| http.clone().serve(connection)));
    front_ends
        .spawn(for_native.accept(stopped(), move |connection| native.clone().serve(connection)));
    tokio::spawn(for_admin.accept(pending(), move |connection| admin.clone().serve(connection)));
    Ok(front_ends)
}

async fn watch_certificates(config: Arc<Config>) {
    loop {
        tokio::time::sleep(CERTIFICATE_POLL).await;
        let config = config.clone();
        let _ = tokio::task::spawn_blocking(move || config.reload_tls()).await;
    }
}
