//! `weir repair`. It talks to ClickHouse alone, so it works whether or not weir runs.

mod report;

use std::sync::Arc;

use anyhow::{Context, bail};
use weir_config::Config;
use weir_delivery::{ANY_PARTITION, KeyPolicy};
use weir_upstream::{Replicas, TableName};
use weir_views::repair::{Plan, Repair, Snapshot};
use weir_views::{Lineage, Server};

use self::report::{Report, State, TableReport};
use crate::dirty_partitions;
use crate::outcome::Outcome;
use crate::output::print_json;
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::selection::Selection;
use crate::shard::Shard;
use crate::sites::{Site, Sites, on_shard};

#[derive(clap::Args)]
pub struct Arguments {
    /// Carry the plan out
    #[arg(long)]
    yes: bool,
    /// Also recompute groups that may hold rows which the table no longer has, and views that join
    #[arg(long)]
    force: bool,
    /// Take back the repair with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["discard_snapshot", "force", "partition", "days"])]
    undo: Option<String>,
    /// Drop the snapshot of the repair with this id, which frees its disk space
    #[arg(long, value_name = "ID", conflicts_with_all = ["force", "partition", "days"])]
    discard_snapshot: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

struct Job<'a> {
    arguments: &'a Arguments,
    config: Arc<Config>,
    shard: Shard,
    site: Site,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Arc::new(Config::load(&arguments.selection.flags)?);
    let named = arguments.undo.as_ref().or(arguments.discard_snapshot.as_ref());
    let tables = if named.is_some() { Vec::new() } else { arguments.selection.tables(&config)? };
    let report = block_on(async {
        let (sites, mut report) = (Sites::read(&config).await?, Report::default());
        if let Some(id) = named {
            let (job, mut snapshot) = find_snapshot(arguments, &config, &sites, id).await?;
            report.tables.push(job.on_table(&mut snapshot).await?);
            report.tables[0].shard = job.site.label();
        }
        for (_, site) in arguments.selection.sites(&sites, &tables)? {
            let place = format!("{}{}", site.table, on_shard(&site.label()));
            let job =
                Job { arguments, config: config.clone(), shard: sites.connect(&site).await?, site };
            report.tables.push(job.repair().await.context(place)?);
        }
        Ok(report)
    })?;
    if arguments.selection.json { print_json(&report) } else { report.print() }?;
    Ok(Outcome::found(report.tables.iter().any(TableReport::needs_operator)))
}

/// Looks on the configured replicas, and then on each shard that answers.
async fn find_snapshot<'a>(
    arguments: &'a Arguments,
    config: &Arc<Config>,
    sites: &Sites,
    id: &str,
) -> anyhow::Result<(Job<'a>, Snapshot)> {
    let configured = Site { table: TableName::new("", ""), address: None, is_configured: true };
    let shards = sites.topology.routes.keys().flat_map(|front| sites.of(front).unwrap_or_default());
    for site in [configured].into_iter().chain(shards) {
        let Ok(shard) = sites.connect(&site).await else { continue };
        let mut job = Job { arguments, config: config.clone(), shard, site };
        if let Some(snapshot) =
            Snapshot::list(&job.servers(None)).await?.into_iter().find(|it| it.id == id)
        {
            job.site.table = snapshot.table.clone();
            return Ok((job, snapshot));
        }
    }
    bail!("no server has the snapshot of a repair {id:?}")
}

impl Job<'_> {
    /// Goes on with a repair that was cut short, or begins one.
    async fn repair(&self) -> anyhow::Result<TableReport> {
        let (table, servers) = (&self.site.table, self.servers(None));
        let mut snapshots = Snapshot::list(&servers).await?;
        snapshots.retain(|snapshot| snapshot.table == *table);
        let open = snapshots.iter().position(Snapshot::is_open);
        let mut snapshot =
            open.map_or_else(|| Snapshot::new(table, &servers[0]), |at| snapshots.remove(at));
        let mut done = self.on_table(&mut snapshot).await?;
        (done.shard, done.earlier) =
            (self.site.label(), snapshots.into_iter().map(|other| other.id).collect());
        Ok(done)
    }

    fn servers(&self, first: Option<&str>) -> Vec<Server> {
        let mut servers = self.shard.servers(self.arguments.selection.query_time_max());
        servers.sort_by_key(|server| Some(&*server.name) != first);
        servers
    }

    async fn on_table(&self, snapshot: &mut Snapshot) -> anyhow::Result<TableReport> {
        let table = &self.site.table;
        let (Arguments { selection, force, .. }, servers) =
            (self.arguments, self.servers(Some(&snapshot.server)));
        if self.arguments.discard_snapshot.is_some() {
            snapshot.discard(&servers[0]).await?;
            return Ok(TableReport::new(State::Discarded, snapshot, None));
        }
        let settings = self.config.table(table);
        let key = settings.policy.key().map(KeyPolicy::for_views);
        crate::audit::table::describe(
            &self.shard,
            table,
            key.as_ref().map_or(&[], |key| &key.columns),
        )
        .await?;
        let lineage = Lineage::read(&servers[0], table, self.config.keys()).await?;
        let known = servers[0].partitions(table).await?;
        let id_of = |given: &String| match known.iter().find(|both| both.contains(given)) {
            Some([id, _]) => Ok(id.clone()),
            None => bail!("there is no partition {given:?}"),
        };
        let partitions: Vec<String> =
            selection.partition.iter().map(id_of).collect::<Result<_, _>>()?;
        let gaps = dirty_partitions::read(&self.config, &self.site)?;
        let chosen = Vec::from_iter(
            known.iter().filter(|[id, _]| partitions.is_empty() || partitions.contains(id)),
        );
        let has_gap =
            |name: &String| gaps.iter().any(|(gap, _)| gap == name || gap == ANY_PARTITION);
        let (progress, life) = (Progress::new(&table.to_string()), settings.policy.insert_life);
        let repair = Repair {
            lineage: &lineage,
            servers: &servers,
            replicas: &Replicas::new(self.shard.cluster.clone(), table.clone(), life),
            key,
            days: selection.days(),
            marked: chosen
                .iter()
                .filter(|[_, name]| has_gap(name))
                .map(|[id, _]| id.clone())
                .collect(),
            partitions,
            force: *force,
            keys_per_query: selection.keys_per_query.get(),
            progress: &|done, total, next| progress.show(done, total, next),
        };
        if self.arguments.undo.is_some() {
            repair.undo(snapshot).await?;
            return Ok(TableReport::new(State::Undone, snapshot, None));
        }
        let plan = repair.plan(snapshot).await?;
        let state = self.carry_out(&repair, &plan, snapshot).await?;
        let is_complete = plan
            .reports
            .iter()
            .all(|report| *force || (report.skipped.is_none() && report.groups_in_doubt == 0));
        if self.arguments.yes && is_complete {
            let is_repaired = |gap: &str| {
                selection.partition.is_empty() || chosen.iter().any(|[_, name]| name == gap)
            };
            dirty_partitions::clear(&self.config, &self.site, is_repaired)?;
        }
        Ok(TableReport::new(state, snapshot, Some(plan)))
    }

    async fn carry_out(
        &self,
        repair: &Repair<'_>,
        plan: &Plan,
        snapshot: &mut Snapshot,
    ) -> anyhow::Result<State> {
        if !plan.has_work() && !snapshot.is_open() {
            return Ok(State::Clean);
        } else if !self.arguments.yes {
            return Ok(State::Planned);
        }
        match repair.apply(plan, snapshot).await {
            Err(error) if snapshot.is_open() => {
                let id = &snapshot.id;
                bail!(
                    "{error}. Run the command again to go on, or `weir repair --undo {id}` to go back"
                )
            }
            done => Ok(done.map(|()| State::Repaired)?),
        }
    }
}
