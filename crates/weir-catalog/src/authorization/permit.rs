//! ClickHouse's word that a client may insert into a table, with the schema that it was given for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_config::Config;
use weir_formats::sql::Insert;
use weir_upstream::{Cluster, ColumnInfo, Error, TableInfo, TableName};
use weir_wire::Code;

use super::account::no_access;
use super::caller::{Caller, Manners};
use super::fallback::{FallbackReason, Obstacle};
use super::insert_head::insert_head;
use super::plan::{Failure, Plan, Planner};
use super::profile::Profile;
use super::row_rights::RowRights;
use super::watch::{Sighting, Watch, Watches};
use crate::refusal::Refusal;
use crate::tables::Tables;

/// A read-only table, too many parts, too few replicas, an unfinished quorum, Keeper. The server
/// raises them after it has checked access, and the journal is there to wait them out.
const WRITE_CODES: [Code; 6] = [
    Code::TABLE_IS_READ_ONLY,
    Code::TOO_MANY_PARTS,
    Code::TOO_FEW_LIVE_REPLICAS,
    Code::UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE,
    Code::UNKNOWN_STATUS_OF_INSERT,
    Code::KEEPER_EXCEPTION,
];

/// The INSERT that a permit is asked for.
#[derive(Clone, Copy)]
pub struct Application<'a> {
    pub name: &'a TableName,
    pub insert: &'a Insert,
    pub profile: &'a Profile,
}

/// Where weir reads the facts that go into a permit, with its own account.
pub struct Sources {
    pub config: Arc<Config>,
    pub cluster: Cluster,
    pub tables: Arc<Tables>,
    pub watches: Watches,
}

pub struct Permit {
    pub manners: Manners,
    pub plan: Result<Plan, Obstacle>,
    pub watch: Arc<Watch>,
    /// All that it knows of the table was read after this.
    pub asked: Instant,
    /// What the watch showed just before the table was read.
    sighting: Option<Sighting>,
    /// `None` if weir's own account cannot see the table.
    table: Option<TableInfo>,
    /// How delivery had last seen the table when this was asked for, or last found to hold.
    seen: Mutex<Option<Arc<TableInfo>>>,
}

impl Permit {
    pub(super) async fn ask(
        sources: &Sources,
        of: Application<'_>,
        caller: &mut dyn Caller,
    ) -> Result<Self, Refusal> {
        let asked = Instant::now();
        let seen = Mutex::new(last_seen(&sources.tables, of.name));
        let manners = of.insert_nothing(caller).await?;
        let watch = sources.watches.for_table(of.name);
        let (sighting, plan) =
            (None, Err(no_access(&sources.config.clickhouse.account.user, of.name)));
        let mut permit = Self { manners, plan, watch, asked, sighting, table: None, seen };
        let rights = match permit.read(sources, of).await {
            Ok((plan, rights)) => {
                permit.plan = Ok(plan);
                rights
            }
            Err(Failure::Obstacle(obstacle)) => return Ok(Self { plan: Err(obstacle), ..permit }),
            Err(Failure::Server(Error::NoTable)) => return Ok(permit),
            // This is no fault of the client's, so it gets a code that it retries.
            Err(Failure::Server(error)) => {
                let why = format!("its own account cannot read {}: {error}", of.name);
                return Err(Refusal::unreachable(why));
            }
        };
        if let Ok(Plan { schema, .. }) = &mut permit.plan {
            rights.check(caller, schema).await?;
            schema.layout.allow_leaving_out(&schema.required);
        }
        permit.settle_header(of, caller).await?;
        Ok(permit)
    }

    /// Reads the table on the replica that has come furthest with its ALTERs.
    async fn read(
        &mut self,
        sources: &Sources,
        of: Application<'_>,
    ) -> Result<(Plan, RowRights), Failure> {
        let Application { name, insert, profile } = of;
        loop {
            self.sighting = self.watch.look(self.asked).await;
            let mut session = match self.sighting.as_ref().filter(|of| of.is_fresh) {
                Some(of) => sources.cluster.session(&|server| server == of.answer.server).await?,
                None => sources.cluster.any().await?,
            };
            let table = self.table.insert(session.describe(name).await?);
            // The other replicas have not been asked yet.
            if !self.watch.note_replicated(table.is_replicated()) {
                let planner = Planner {
                    config: &sources.config,
                    name,
                    table,
                    list: &insert.columns,
                    profile,
                };
                return planner.plan(&mut *session).await;
            }
        }
    }

    /// A native client fills its blocks by the header, which must not be of an earlier table.
    async fn settle_header(
        &mut self,
        of: Application<'_>,
        caller: &mut dyn Caller,
    ) -> Result<(), Refusal> {
        if self.has_other_header() {
            self.manners = of.insert_nothing(caller).await?;
        }
        // Without a dispute, the header differs only as the client's revision spells types.
        if self.has_other_header() && self.sighting.as_ref().is_some_and(|of| of.is_disputed) {
            let why = "the replica of this connection is behind on an ALTER: connect again";
            self.plan = Err(Obstacle::new(FallbackReason::Replica, why));
        }
        Ok(())
    }

    fn has_other_header(&self) -> bool {
        let header = self.manners.header.as_ref().zip(self.plan.as_ref().ok());
        header.is_some_and(|(header, plan)| header.fields != *plan.schema.layout.fields())
    }

    /// Whether it was made for the columns that were sighted, or later than they were.
    pub fn has_columns_of(&self, now: &Sighting) -> bool {
        self.asked >= now.answer.asked
            || self.sighting.as_ref().is_some_and(|then| then.answer.columns == now.answer.columns)
    }

    /// Likewise for the constraints and views too. They count only while the server answers, since
    /// asking for a new permit would otherwise hold up every INSERT.
    pub fn fits(&self, now: &Sighting) -> bool {
        let has_flow = |then: &Sighting| then.answer.details.flow == now.answer.details.flow;
        let is_settled = !now.is_fresh || self.asked >= now.answer.asked;
        self.has_columns_of(now) && (is_settled || self.sighting.as_ref().is_some_and(has_flow))
    }

    /// False once delivery, which looks at every batch, has found the table changed.
    pub(super) fn matches_delivery(&self, tables: &Tables, name: &TableName) -> bool {
        let (now, mut seen) = (last_seen(tables, name), self.seen.lock());
        let matches = now == *seen || now.as_deref() == self.table.as_ref();
        if matches {
            // Until the next batch, comparing the two pointers is then enough.
            *seen = now;
        }
        matches
    }

    /// Roughly. Each column is in the table, the layout, the header and the server's description.
    pub fn bytes(&self) -> usize {
        let bytes = |column: &ColumnInfo| {
            let default = column.default.expression().map_or(0, str::len);
            4 * (size_of::<ColumnInfo>() + column.name.len() + column.type_name.len() + default)
        };
        let settings = self.plan.iter().flat_map(|plan| &plan.conditions.client().settings);
        let settings: usize = settings.map(|(name, value)| 2 * (name.len() + value.len())).sum();
        settings + self.table.iter().flat_map(|table| &table.columns).map(bytes).sum::<usize>()
    }
}

impl Application<'_> {
    async fn insert_nothing(self, caller: &mut dyn Caller) -> Result<Manners, Refusal> {
        match caller.insert_nothing(&insert_head(&self.name.quoted(), self.insert)).await {
            Err(refusal) if WRITE_CODES.contains(&refusal.code()) => Ok(Manners::default()),
            other => other,
        }
    }
}

fn last_seen(tables: &Tables, name: &TableName) -> Option<Arc<TableInfo>> {
    tables.get(name)?.table.last_seen()
}
