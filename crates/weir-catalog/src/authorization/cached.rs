//! ClickHouse's consent that a client may insert into a table, with the schema that it was given
//! for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_config::Config;
use weir_formats::sql::{Insert, outline};
use weir_upstream::{Cluster, ColumnInfo, Error, TableInfo, TableName, Topology};
use weir_wire::Code;

use super::account::no_access;
use super::account_cache::{AccountCache, AccountReader};
use super::caller::{Caller, ResponseTemplate, lists};
use super::fallback::{Fallback, FallbackReason};
use super::insert_head::insert_head;
use super::plan::{Failure, Plan, Planner};
use super::profile::Profile;
use super::row_rights::RowRights;
use super::watch::{Observation, Watch, Watches};
use crate::cache::SHARED_AGE_MAX;
use crate::refusal::Refusal;
use crate::routing::{Bypass, bypass};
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

/// The INSERT that an authorization is asked for.
#[derive(Clone, Copy)]
pub struct InsertRequest<'a> {
    pub name: &'a TableName,
    pub insert: &'a Insert,
    pub profile: &'a Profile,
}

/// Where weir reads the facts that go into an authorization, with its own account.
pub struct Sources {
    pub config: Arc<Config>,
    pub cluster: Cluster,
    pub tables: Arc<Tables>,
    pub watches: Watches,
    pub account_cache: AccountCache,
}

pub struct Authorization {
    pub template: ResponseTemplate,
    pub plan: Result<Plan, Fallback>,
    /// The table that stores the rows, and whose journals they go to.
    pub destination: TableName,
    /// Present if the INSERT must be refused, since its rows would go around another table's key.
    pub bypass: Option<Bypass>,
    /// The one that it was made for, or the last that was found to be the same to it.
    topology: Mutex<Arc<Topology>>,
    pub watch: Arc<Watch>,
    /// All that it knows of the table was read after this.
    pub asked: Instant,
    /// What the watch showed just before the table was read.
    observation: Option<Observation>,
    /// `None` if weir's own account cannot see the table.
    table: Option<TableInfo>,
    /// How delivery had last seen the table when this was asked for, or last found to hold.
    seen: Mutex<Option<Arc<TableInfo>>>,
}

impl Authorization {
    /// `expiring` is the one that it replaces, if only its age speaks against that.
    pub(super) async fn ask(
        sources: &Sources,
        request: InsertRequest<'_>,
        expiring: Option<&Self>,
        caller: &mut dyn Caller,
    ) -> Result<Self, Refusal> {
        let asked = Instant::now();
        let seen = Mutex::new(last_seen(&sources.tables, request.name));
        let template = request.insert_nothing(caller).await?;
        let watch = sources.watches.for_table(request.name);
        let (observation, plan) =
            (None, Err(no_access(&sources.config.clickhouse.account.user, request.name)));
        let since = match expiring {
            Some(old) if old.is_confirmed_by(watch.look(asked).await) => {
                asked.checked_sub(SHARED_AGE_MAX).unwrap_or(asked)
            }
            _ => asked,
        };
        let account = AccountReader { cache: &sources.account_cache, since };
        let topology = sources.tables.routing.since(since).await.map_err(Refusal::unreachable)?;
        let mut authorization = Self {
            destination: topology.destination(request.name).clone(),
            bypass: bypass(&sources.config, &topology, request.name),
            topology: Mutex::new(topology),
            template,
            plan,
            watch,
            asked,
            observation,
            table: None,
            seen,
        };
        let rights = match authorization.read(sources, request, account).await {
            Ok((plan, rights)) => {
                authorization.plan = Ok(plan);
                rights
            }
            Err(Failure::Fallback(fallback)) => {
                return Ok(Self { plan: Err(fallback), ..authorization });
            }
            Err(Failure::Server(Error::NoTable)) => {
                let bypass = hidden_front(&sources.config, request.name, caller).await?;
                return Ok(Self { bypass: bypass.or(authorization.bypass), ..authorization });
            }
            // This is no fault of the client's, so it gets a code that it retries.
            Err(Failure::Server(error)) => {
                let why = format!("its own account cannot read {}: {error}", request.name);
                return Err(Refusal::unreachable(why));
            }
        };
        if let Ok(Plan { schema, .. }) = &mut authorization.plan {
            if let Some(rights) = rights {
                rights.check(caller, schema).await?;
            }
            schema.layout.allow_leaving_out(&schema.required);
        }
        authorization.settle_header(request, caller).await?;
        Ok(authorization)
    }

    /// Reads the table on the replica that has come furthest with its ALTERs.
    async fn read(
        &mut self,
        sources: &Sources,
        request: InsertRequest<'_>,
        account: AccountReader<'_>,
    ) -> Result<(Plan, Option<RowRights>), Failure> {
        let InsertRequest { name, insert, profile } = request;
        loop {
            self.observation = self.watch.look(self.asked).await;
            let fresh = self.observation.as_ref().filter(|seen| seen.is_fresh);
            let mut session = match fresh {
                Some(seen) => {
                    sources.cluster.session(&|server| server == seen.answer.server).await?
                }
                None => sources.cluster.any().await?,
            };
            let table = self.table.insert(session.describe(name).await?);
            let topology = self.topology.get_mut();
            if ["Distributed", "Buffer"].contains(&&*table.engine)
                != topology.routes.contains_key(name)
                && sources.tables.routing.is_behind(self.asked)
            {
                return Err(Error::NotNow("the server is slow to list its tables".into()).into());
            }
            // The other replicas have not been asked yet.
            if !self.watch.note_replicated(table.is_replicated()) {
                let planner = Planner {
                    config: &sources.config,
                    routing: &sources.tables.routing,
                    topology,
                    name,
                    table,
                    list: &insert.columns,
                    profile,
                    account,
                };
                let view_graph = fresh.and_then(|seen| seen.answer.take_view_graph());
                return planner.plan(&mut *session, view_graph).await;
            }
        }
    }

    /// A native client fills its blocks by the header, which must not be of an earlier table.
    async fn settle_header(
        &mut self,
        request: InsertRequest<'_>,
        caller: &mut dyn Caller,
    ) -> Result<(), Refusal> {
        if self.has_other_header() {
            self.template = request.insert_nothing(caller).await?;
        }
        // Without a dispute, the header differs only as the client's revision spells types.
        if self.has_other_header() && self.observation.as_ref().is_some_and(|seen| seen.is_disputed)
        {
            let why = "the replica of this connection is behind on an ALTER: connect again";
            self.plan = Err(Fallback::new(FallbackReason::Replica, why));
        }
        // Blocks that share the layout's fields need no matching by name.
        if !self.has_other_header()
            && let (Some(header), Ok(plan)) = (&mut self.template.header, &self.plan)
        {
            header.fields = plan.schema.layout.fields().clone();
        }
        Ok(())
    }

    fn has_other_header(&self) -> bool {
        let header = self.template.header.as_ref().zip(self.plan.as_ref().ok());
        header.is_some_and(|(header, plan)| header.fields != *plan.schema.layout.fields())
    }

    /// Whether it was made for the columns that `now` shows, or was asked for after `now`.
    pub fn has_columns_of(&self, now: &Observation) -> bool {
        self.asked >= now.answer.asked
            || self
                .observation
                .as_ref()
                .is_some_and(|then| then.answer.columns == now.answer.columns)
    }

    /// Like [`Self::has_columns_of`], and also compares the constraints and views. They count only
    /// while the server answers, since asking for a new authorization would otherwise hold up every
    /// INSERT.
    pub fn fits(&self, now: &Observation) -> bool {
        let has_views =
            |then: &Observation| then.answer.details.view_graph == now.answer.details.view_graph;
        let is_settled = !now.is_fresh || self.asked >= now.answer.asked;
        self.has_columns_of(now) && (is_settled || self.observation.as_ref().is_some_and(has_views))
    }

    /// Whether it lets rows be batched, and the server has just shown the same table and views.
    fn is_confirmed_by(&self, now: Option<Observation>) -> bool {
        let is_telling =
            |now: &Observation| now.is_fresh && now.answer.details.view_graph.is_some();
        self.plan.is_ok() && now.filter(is_telling).is_some_and(|now| self.fits(&now))
    }

    /// False once delivery, which looks at every batch, has found the table changed.
    pub(super) fn matches_delivery(&self, tables: &Tables, name: &TableName) -> bool {
        let (now, mut seen) = (last_seen(tables, name), self.seen.lock());
        let matches = now == *seen || now.as_deref() == self.table.as_ref();
        if matches {
            // Until the next batch, comparing the two pointers is then enough.
            *seen = now;
        }
        matches && self.matches_topology(tables, name)
    }

    fn matches_topology(&self, tables: &Tables, name: &TableName) -> bool {
        let (now, mut then) = (tables.routing.last(), self.topology.lock());
        let matches = Arc::ptr_eq(&now, &then)
            || (now.routes.get(name) == then.routes.get(name)
                && now.views_of(name) == then.views_of(name));
        if matches {
            *then = now;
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

impl InsertRequest<'_> {
    async fn insert_nothing(self, caller: &mut dyn Caller) -> Result<ResponseTemplate, Refusal> {
        match caller.insert_nothing(&insert_head(&self.name.quoted(), self.insert)).await {
            Err(refusal) if WRITE_CODES.contains(&refusal.code()) => {
                Ok(ResponseTemplate::default())
            }
            other => other,
        }
    }
}

/// A table that weir's account cannot see may stand in front of one with a key.
async fn hidden_front(
    config: &Config,
    name: &TableName,
    caller: &mut dyn Caller,
) -> Result<Option<Bypass>, Refusal> {
    let keyed = config.keyed();
    if keyed.is_empty() {
        return Ok(None);
    }
    let condition = name.condition("name");
    let sql = format!(
        "SELECT [engine_full] FROM system.tables WHERE {condition} AND engine IN ('Distributed', 'Buffer')"
    );
    let answer = match caller.select(&sql, None).await {
        Err(refusal) if refusal.is_outage() => return Err(refusal),
        answer => answer.ok().as_ref().and_then(lists),
    };
    let words = answer
        .map(|[engine]| outline(format!("SELECT {}", engine.concat()).as_bytes(), &[]).names)
        .unwrap_or_default();
    let keyed =
        keyed.iter().find(|keyed| words.contains(&keyed.database) && words.contains(&keyed.name));
    Ok(keyed.map(|keyed| Bypass {
        keyed: keyed.clone(),
        why: format!(
            "{name} writes into it, and {}",
            no_access(&config.clickhouse.account.user, name).detail
        ),
    }))
}

fn last_seen(tables: &Tables, name: &TableName) -> Option<Arc<TableInfo>> {
    tables.get(name)?.table.last_seen()
}
