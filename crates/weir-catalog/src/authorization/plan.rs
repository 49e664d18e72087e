//! Works out, with weir's own account, how one client's INSERTs into a table can be batched.

use std::sync::Arc;

use weir_config::Config;
use weir_delivery::Conditions;
use weir_formats::sql::Columns;
use weir_upstream::{ClientContext, Error, Session, TableInfo, TableName};

use super::account::{Delivery, may_miss_views};
use super::columns::listed;
use super::context::{AccountSettings, Computation};
use super::fallback::{Fallback, FallbackReason};
use super::profile::Profile;
use super::row_rights::RowRights;
use super::schema::Schema;
use super::verdict::unless_refused;
use super::view_graph::ViewGraph;
use crate::key::{check_engine, check_key};

pub struct Plan {
    pub schema: Schema,
    pub conditions: Arc<Conditions>,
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

pub struct Planner<'a> {
    pub config: &'a Config,
    pub name: &'a TableName,
    pub table: &'a TableInfo,
    pub list: &'a Columns,
    pub profile: &'a Profile,
}

impl Planner<'_> {
    /// Also returns what the client has yet to be tried on.
    pub async fn plan(&self, session: &mut dyn Session) -> Result<(Plan, RowRights), Failure> {
        let Self { name, table, profile, .. } = *self;
        let config = self.config.table(name);
        let key = config.policy.key();
        check_engine(table).map_err(|why| Fallback::new(FallbackReason::Engine, why))?;
        key.map_or(Ok(()), |key| check_key(key, table))
            .map_err(|why| Fallback::new(FallbackReason::Key, why))?;
        let listed = listed(session, name, table, self.list).await??;

        let (view_graph, account) =
            (self.view_graph(session).await?, AccountSettings::read(session).await?);
        let computation =
            Computation { table, view_graph: &view_graph, client: profile, account: &account };
        let (client, unrepeatable) = (computation.context()?, computation.unrepeatable(&listed)?);
        let mut schema = Schema::new(session, table, &listed, key, &client).await??;
        schema.required.extend(unrepeatable.iter().map(|(column, _)| column.clone()));
        schema.unrepeatable = unrepeatable;

        let rights = RowRights::new(table, &view_graph);
        self.check_account(session, &schema, &client, &rights).await?;
        let conditions = Conditions::new(client, table).with_listed(schema.layout.fields().len());
        Ok((Plan { schema, conditions: Arc::new(conditions) }, rights))
    }

    async fn view_graph(&self, session: &mut dyn Session) -> Result<ViewGraph, Error> {
        let view_graph = ViewGraph::read(session, self.name).await;
        let mut view_graph = unless_refused(view_graph, session).await?.unwrap_or_default();
        view_graph.is_partial |=
            view_graph.members.is_empty() || may_miss_views(session, &self.name.database).await?;
        Ok(view_graph)
    }

    async fn check_account(
        &self,
        session: &mut dyn Session,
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
            name: self.name,
            table: self.table,
            columns: fields.map(|field| field.name.clone()).collect(),
            client,
            rights,
        };
        delivery.fallback(session).await?.map_or(Ok(()), |fallback| Err(fallback.into()))
    }
}
