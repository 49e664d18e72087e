//! Decides, before any data is read, whether an INSERT is batched, passed through or refused.

use std::sync::Arc;

use tokio::time::Instant;
use weir_catalog::Refusal;
use weir_catalog::authorization::{
    Authorization, Caller, Fallback, FallbackReason, InsertRequest, Plan, Profile, Schema,
    TOKEN_SETTING, authorization_key, identity, own_settings,
};
use weir_catalog::cache::Key;
use weir_formats::sql;
use weir_formats::sql::{Insert, Scan};
use weir_upstream::{Cluster, Error, TableName};

use crate::ingest::Ingest;
use crate::passthrough::Passthrough;
use crate::unchecked::{may_be, refuse_unchecked};

/// An INSERT that the client may make, and that weir can batch if its data is plain enough.
pub struct Admitted<'a> {
    pub(super) ingest: &'a Ingest,
    pub(super) insert: &'a Insert,
    pub(super) table: TableName,
    pub(super) token: Vec<u8>,
    arrived: Instant,
    /// False once the front end has let go of the data as it came.
    is_replayable: bool,
    /// Stands for the client, the statement's settings, the table and the column list.
    authorization_key: Key,
    pub profile: Arc<Profile>,
    pub authorization: Arc<Authorization>,
}

impl Ingest {
    /// Authorizes an INSERT, and decides how it is taken. `None` means that it is to pass through.
    pub async fn admit<'a>(
        &'a self,
        caller: &mut dyn Caller,
        insert: &'a Insert,
    ) -> Result<Option<Admitted<'a>>, Refusal> {
        let pass = |reason| {
            self.counts.unbatched(None, reason);
            Ok(None)
        };
        let Some(target) = &insert.table else { return pass(FallbackReason::Statement) };
        let keyed_namesake = async || self.keyed_behind(|name| may_be(target, name)).await;
        if insert.input.is_some() && keyed_namesake().await?.is_none() {
            return pass(FallbackReason::Statement);
        }
        let (arrived, settings) = (Instant::now(), own_settings(insert));
        let identity = identity(caller, &settings);
        let profile = match self.authorizer.profile(caller, identity, &settings).await {
            Ok(profile) => profile,
            Err(refusal) if refusal.is_outage() => return Err(refusal),
            Err(refusal) => {
                check_version(&self.cluster, &refusal).await?;
                let Some(keyed) = keyed_namesake().await? else {
                    return pass(FallbackReason::Refused);
                };
                return Err(refuse_unread(caller, insert, &keyed, refusal).await);
            }
        };
        let Some(table) = resolve(target, &profile) else { return pass(FallbackReason::Engine) };
        let is_keyed = self.is_keyed(&table);
        if insert.input.is_some() && self.keyed_behind(|name| *name == table).await?.is_none() {
            return pass(FallbackReason::Statement);
        }
        let authorization_key = authorization_key(identity, &table, &insert.columns);
        let request = InsertRequest { name: &table, insert, profile: &profile };
        // A refusal is never kept, since its cause may have been mended a moment ago.
        let holds = |authorization: &Authorization| {
            let refuses =
                authorization.bypass.is_some() || (is_keyed && authorization.plan.is_err());
            !refuses || authorization.asked >= arrived
        };
        let authorization =
            match self.authorizer.authorization(request, caller, authorization_key, holds).await {
                Err(refusal) if !refusal.is_outage() && !is_keyed => {
                    return match self.keyed_behind(|name| *name == table).await? {
                        Some(_) => Err(refusal),
                        None => pass(FallbackReason::Refused),
                    };
                }
                authorization => authorization?,
            };
        let in_clause = insert.settings.iter().rfind(|(name, _)| name == TOKEN_SETTING);
        let token = in_clause.map(|(_, token)| token.as_bytes()).or(caller.token());
        let token = token.unwrap_or(profile.token.as_bytes()).to_vec();
        let admitted = Admitted {
            ingest: self,
            insert,
            table,
            token,
            arrived,
            is_replayable: true,
            authorization_key,
            profile,
            authorization,
        };
        admitted.check_bypass()?;
        if let Err(fallback) = admitted.schema() {
            return admitted.decline(&fallback).map(|()| None);
        }
        // Start the check of the schema now, so that it runs while the data is read and decoded.
        admitted.authorization.watch.start(arrived);
        Passthrough::await_query(self, caller, insert).await?;
        Ok(Some(admitted))
    }
}

/// A server that is too old fails weir's first question with an error that says nothing of that.
async fn check_version(cluster: &Cluster, refusal: &Refusal) -> Result<(), Refusal> {
    if refusal.came_after_login()
        && let Err(error @ Error::TooOld(..)) = cluster.any().await
    {
        return Err(error.into());
    }
    Ok(())
}

async fn refuse_unread(
    caller: &mut dyn Caller,
    insert: &Insert,
    keyed: &TableName,
    refusal: Refusal,
) -> Refusal {
    if refusal.is_failed_login() {
        return refusal;
    }
    let why = format!("the client's settings cannot be read: {}", refusal.exception.message);
    refuse_unchecked(caller, Some(insert), keyed, &why).await
}

/// The table that a name means to this client. `None` for a temporary one.
fn resolve(target: &sql::TableName, profile: &Profile) -> Option<TableName> {
    let is_temporary = target.database.is_none() && profile.temporary_tables.contains(&target.name);
    let database = target.database.as_ref().unwrap_or(&profile.database);
    (!is_temporary).then(|| TableName::new(database, &target.name))
}

/// Whether the server confirms that the INSERT's table is not one with a key.
pub async fn is_surely_unkeyed(ingest: &Ingest, caller: &mut dyn Caller, insert: &Insert) -> bool {
    let Some(target) = insert.table.as_ref().filter(|_| caller.shows_database()) else {
        return false;
    };
    let settings = own_settings(insert);
    let identity = identity(caller, &settings);
    let profile = ingest.authorizer.profile(caller, identity, &settings).await;
    match profile.map(|profile| resolve(target, &profile)) {
        Ok(Some(table)) => matches!(ingest.keyed_behind(|name| *name == table).await, Ok(None)),
        other => other.is_ok(),
    }
}

impl Admitted<'_> {
    pub fn is_keyed(&self) -> bool {
        self.ingest.is_keyed(&self.table)
    }

    /// Whether the INSERT can still go to ClickHouse as it came.
    pub fn may_pass(&self) -> bool {
        self.is_replayable && !self.is_keyed()
    }

    pub fn forbid_passing(&mut self) {
        self.is_replayable = false;
    }

    /// The table that stores the rows.
    pub(super) fn destination(&self) -> &TableName {
        &self.authorization.destination
    }

    fn check_bypass(&self) -> Result<(), Refusal> {
        self.authorization
            .bypass
            .as_ref()
            .map_or(Ok(()), |it| Err(Refusal::unchecked(&it.keyed, &it.why)))
    }

    pub fn schema(&self) -> Result<&Schema, Fallback> {
        self.plan().map(|plan| &plan.schema)
    }

    pub(super) fn plan(&self) -> Result<&Plan, Fallback> {
        if let Some(setting) = &self.profile.fallback {
            return Err(Fallback::new(
                FallbackReason::Setting,
                format!("the setting {setting} is changed"),
            ));
        }
        if !self.ingest.tables.has_room_for(self.destination()) {
            return Err(Fallback::new(FallbackReason::MaxTables, "weir holds too many tables"));
        }
        self.authorization.plan.as_ref().map_err(Fallback::clone)
    }

    /// Gives up on batching. `Ok` means that the INSERT may pass through.
    pub fn decline(&self, fallback: &Fallback) -> Result<(), Refusal> {
        if !self.may_pass() {
            return Err(self.refusal(fallback));
        }
        if self.ingest.tables.is_paused(self.destination()) {
            let (table, why) = (&self.table, &fallback.detail);
            let message = format!("{table} is paused, and these rows cannot be journaled: {why}");
            return Err(Refusal::new(weir_wire::Code::TOO_MANY_PARTS, message));
        }
        tracing::debug!(table = %self.table, "not batched: {}", fallback.detail);
        self.ingest.counts.unbatched(Some(self.destination()), fallback.reason);
        Ok(())
    }

    /// For an INSERT that may not pass through.
    pub(super) fn refusal(&self, fallback: &Fallback) -> Refusal {
        match fallback.reason.is_temporary() {
            _ if !self.is_keyed() => Refusal::unreachable(format!(
                "{} cannot take these rows now: {}",
                self.table, fallback.detail
            )),
            true => {
                Refusal::unreachable(format!("{} has a key, and {}", self.table, fallback.detail))
            }
            false => Refusal::unchecked(&self.table, &fallback.detail),
        }
    }

    /// Asks for the authorization again unless it `holds` and is up to date.
    pub(super) async fn renew(
        &mut self,
        caller: &mut dyn Caller,
        holds: impl Fn(&Authorization) -> bool,
    ) -> Result<(), Refusal> {
        let request =
            InsertRequest { name: &self.table, insert: self.insert, profile: &self.profile };
        self.authorization = self
            .ingest
            .authorizer
            .authorization(request, caller, self.authorization_key, holds)
            .await?;
        self.check_bypass()
    }

    /// Makes sure that the authorization is for the table as it has been since the INSERT arrived,
    /// as far as any replica answers. Returns whether that took another authorization.
    pub async fn confirm(&mut self, caller: &mut dyn Caller) -> Result<bool, Refusal> {
        let arrived = self.arrived;
        let Some(now) = self.authorization.watch.look(arrived).await else { return Ok(false) };
        let holds = |authorization: &Authorization| {
            authorization.asked >= arrived || authorization.fits(&now)
        };
        if holds(&self.authorization) {
            return Ok(false);
        }
        self.renew(caller, holds).await?;
        // In an outage the cache gives the old authorization, whose columns are known to be wrong.
        if self.authorization.asked < arrived && !self.authorization.has_columns_of(&now) {
            let why = format!("{} has changed, and ClickHouse does not answer", self.table);
            return Err(Refusal::unreachable(why));
        }
        Ok(true)
    }
}

/// The INSERT, if it is one that [`Ingest::admit`] can judge.
pub fn plain_insert(scan: &Scan) -> Option<(&Insert, &str, usize)> {
    match scan {
        Scan::Insert(
            insert @ Insert { table: Some(_), source: sql::Source::Data { format, offset }, .. },
        ) => Some((insert, format, *offset)),
        _ => None,
    }
}
