//! Works out, with weir's own account, how one client's INSERTs into a table can be batched.

use std::sync::Arc;

use weir_config::Config;
use weir_delivery::Conditions;
use weir_formats::sql::Columns;
use weir_upstream::{ClientContext, Error, Session, TableInfo, TableName};

use super::account::{Delivery, may_miss_views};
use super::columns::listed;
use super::context::{AccountSettings, Computation};
use super::fallback::{FallbackReason, Obstacle};
use super::flow::Flow;
use super::profile::Profile;
use super::row_rights::RowRights;
use super::schema::Schema;
use super::verdict::unless_refused;
use crate::key::{check_engine, check_key};

pub struct Plan {
    pub schema: Schema,
    pub conditions: Arc<Conditions>,
}

pub enum Failure {
    Obstacle(Obstacle),
    Server(Error),
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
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
        check_engine(table).map_err(|why| Obstacle::new(FallbackReason::Engine, why))?;
        key.map_or(Ok(()), |key| check_key(key, table))
            .map_err(|why| Obstacle::new(FallbackReason::Key, why))?;
        let listed = listed(session, name, table, self.list).await??;

        let (flow, account) = (self.flow(session).await?, AccountSettings::read(session).await?);
        let computation = Computation { table, flow: &flow, client: profile, account: &account };
        let (client, unrepeatable) = (computation.context()?, computation.unrepeatable(&listed)?);
        let mut schema = Schema::new(session, table, &listed, key, &client).await??;
        schema.required.extend(unrepeatable.iter().map(|(column, _)| column.clone()));
        schema.unrepeatable = unrepeatable;

        let rights = RowRights::new(table, &flow);
        self.check_account(session, &schema, &client, &rights).await?;
        let conditions = Conditions::new(client, table).with_listed(schema.layout.fields().len());
        Ok((Plan { schema, conditions: Arc::new(conditions) }, rights))
    }

    async fn flow(&self, session: &mut dyn Session) -> Result<Flow, Error> {
        let flow = Flow::read(session, self.name).await;
        let mut flow = unless_refused(flow, session).await?.unwrap_or_default();
        flow.is_partial |=
            flow.members.is_empty() || may_miss_views(session, &self.name.database).await?;
        Ok(flow)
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
        delivery.obstacle(session).await?.map_or(Ok(()), |obstacle| Err(obstacle.into()))
    }
}
