//! Works out, with weir's own account, how one client's INSERTs into a table can be batched.

use std::sync::Arc;

use futures_util::future::try_join_all;
use weir_config::Config;
use weir_delivery::{Conditions, KeyPolicy};
use weir_formats::sql::Columns;
use weir_upstream::{ClientContext, Error, Session, TableInfo, TableName, Topology};

use super::account::{Delivery, may_miss_views, no_access};
use super::account_cache::{AccountCache, AccountReader};
use super::columns::listed;
use super::context::Computation;
use super::fallback::{Fallback, FallbackReason};
use super::front::Front;
use super::profile::Profile;
use super::row_rights::RowRights;
use super::schema::Schema;
use super::verdict::unless_refused;
use super::view_graph::ViewGraph;
use crate::key::{Destination, check_key};
use crate::routing::{Router, Routing, ShardingRule};

pub struct Plan {
    pub schema: Schema,
    pub conditions: Arc<Conditions>,
    /// Present if the rows go to shards.
    pub router: Option<Router>,
    /// Whether the rows are stored by views alone.
    pub is_null: bool,
}

pub enum Failure {
    Fallback(Fallback),
    Server(Error),
}

impl From<Fallback> for Failure {
    fn from(fallback: Fallback) -> Self {
        Self::Fallback(fallback)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Server(error)
    }
}

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub config: &'a Config,
    pub routing: &'a Routing,
    pub topology: &'a Topology,
    /// The table that the client names.
    pub name: &'a TableName,
    pub table: &'a TableInfo,
    pub list: &'a Columns,
    pub profile: &'a Profile,
    pub account: AccountReader<'a>,
}

impl Planner<'_> {
    /// Also returns what the client has yet to be tried on. `view_graph` is that of the named
    /// table, if it has just been read.
    pub async fn plan(
        &self,
        session: &mut dyn Session,
        view_graph: Option<ViewGraph>,
    ) -> Result<(Plan, Option<RowRights>), Failure> {
        let Self { name, table, .. } = *self;
        let config = self.config.table(name);
        let key = config.policy.key();
        if let Some(why) = self.config.tables.contradiction(name) {
            return Err(Fallback::new(FallbackReason::Key, why).into());
        }
        let Some(route) = self.topology.routes.get(name) else {
            let destination = Destination::complete(session, name, table.clone(), key).await?;
            return self
                .plan_for(session, &destination, None, view_graph, key)
                .await
                .map(|(plan, rights)| (plan, Some(rights)));
        };
        let front = Front { route, table };
        front.check_route(self.topology, key.is_some())?;
        if self.profile.picks_shard {
            return Err(Fallback::new(
                FallbackReason::Setting,
                "the setting insert_shard_id is changed",
            )
            .into());
        }
        // Without a key, the server can do better with rows for a shard that weir may never reach.
        let shards = route
            .sharding
            .as_ref()
            .filter(|_| key.is_none())
            .and_then(|it| self.routing.shards.of(it));
        let confirming = try_join_all(shards.iter().flatten().map(|shard| shard.confirm()));
        confirming.await.map_err(|why| Fallback::new(FallbackReason::Account, why))?;
        let mut session = self.routing.session(Some(route)).await?;
        let destination = match Destination::read(&mut *session, &route.table, key).await {
            Err(Error::NoTable) => {
                Err(no_access(&self.config.clickhouse.account.user, &route.table))?
            }
            destination => destination?,
        };
        // Servers of different shards may have the same name.
        let account = AccountReader { cache: &AccountCache::default(), ..self.account };
        // Behind the front, rows go on with the server's own rights.
        Planner { account, ..*self }
            .plan_for(&mut *session, &destination, Some(front), None, key)
            .await
            .map(|(plan, _)| (plan, None))
    }

    /// `session` is with a server that has the destination.
    async fn plan_for(
        &self,
        session: &mut dyn Session,
        destination: &Destination,
        front: Option<Front<'_>>,
        view_graph: Option<ViewGraph>,
        key: Option<&KeyPolicy>,
    ) -> Result<(Plan, RowRights), Failure> {
        let (&Self { name, table, profile, .. }, stored) = (self, &destination.table);
        match key {
            Some(key) => check_key(key, destination)
                .map_err(|why| Fallback::new(FallbackReason::Key, why))?,
            None => destination
                .check_engine()
                .map_err(|why| Fallback::new(FallbackReason::Engine, why))?,
        }
        let listed = listed(session, name, table, self.list).await??;
        let (mut router, mut pinned) = (None, Vec::new());
        if let Some(front) = &front {
            front.check_destination(destination, &listed)?;
            if let Some(column) = key
                .iter()
                .flat_map(|key| key.columns.iter().chain(&key.version))
                .find(|name| table.column(name).is_none())
            {
                return Err(Fallback::new(
                    FallbackReason::Key,
                    format!("the table has no column {column:?}"),
                )
                .into());
            }
            router = Router::new(self.routing, front.route, table, key)?;
            pinned = front.pinned(
                stored,
                router.as_ref().map_or(&ShardingRule::Any, |router| &router.rule),
                key,
            )?;
        }
        let view_graph = self.view_graph(session, &destination.name, view_graph).await?;
        let account = self.account.settings(session).await?;
        let computation = Computation {
            table: stored,
            view_graph: &view_graph,
            client: profile,
            account: &account,
        };
        let (client, unrepeatable) = (computation.context()?, computation.unrepeatable(&listed)?);
        let mut schema = Schema::new(session, table, (&listed, &pinned), key, &client).await??;
        schema.required.extend(unrepeatable.iter().map(|(column, _)| column.clone()));
        schema.unrepeatable = unrepeatable;
        let rights = RowRights::new(stored, &view_graph);
        self.check_account(session, destination, &schema, &client, &rights).await?;
        let conditions = Conditions::new(client, stored).with_listed(schema.layout.fields().len());
        Ok((
            Plan { schema, conditions: Arc::new(conditions), router, is_null: stored.is_null() },
            rights,
        ))
    }

    async fn check_account(
        &self,
        session: &mut dyn Session,
        destination: &Destination,
        schema: &Schema,
        client: &ClientContext,
        rights: &RowRights,
    ) -> Result<(), Failure> {
        if self.config.discard {
            return Ok(());
        }
        let implied = schema.implied.iter().map(|(field, _)| field);
        let fields = schema.layout.fields().iter().chain(implied).chain(&schema.derived);
        let delivery = Delivery {
            account: &self.config.clickhouse.account.user,
            destination,
            columns: fields.map(|field| field.name.clone()).collect(),
            client,
            rights,
        };
        delivery
            .fallback(session, self.account)
            .await?
            .map_or(Ok(()), |fallback| Err(fallback.into()))
    }

    async fn view_graph(
        &self,
        session: &mut dyn Session,
        name: &TableName,
        known: Option<ViewGraph>,
    ) -> Result<ViewGraph, Error> {
        let view_graph = match known {
            Some(known) => Ok(known),
            None => ViewGraph::read(session, name).await,
        };
        let mut view_graph = unless_refused(view_graph, session).await?.unwrap_or_default();
        view_graph.is_partial |= view_graph.members.is_empty()
            || may_miss_views(session, self.account, &name.database).await?;
        Ok(view_graph)
    }
}
