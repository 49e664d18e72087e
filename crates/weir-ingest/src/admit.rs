//! Decides, before any data is read, whether an INSERT is batched, passed through or refused.

use std::sync::Arc;

use tokio::time::Instant;
use weir_catalog::Refusal;
use weir_catalog::authorization::{
    Application, Caller, FallbackReason, Obstacle, Permit, Plan, Profile, Schema, TOKEN_SETTING,
    identity, own_settings, permit_key,
};
use weir_catalog::cache::Key;
use weir_formats::sql;
use weir_formats::sql::{Insert, Scan};
use weir_upstream::{Cluster, Error, TableName};

use crate::ingest::Ingest;
use crate::passthrough::Passage;
use crate::unchecked::{may_be, refuse_unchecked};

/// An INSERT that the client may make, and that weir can batch if its data is plain enough.
pub struct Admitted<'a> {
    pub(super) ingest: &'a Ingest,
    pub(super) insert: &'a Insert,
    pub(super) table: TableName,
    pub(super) token: Vec<u8>,
    arrived: Instant,
    /// Stands for the client, the statement's settings, the table and the column list.
    permit_key: Key,
    pub profile: Arc<Profile>,
    pub permit: Arc<Permit>,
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
        let keyed_namesake =
            || self.config.keyed().iter().find(|keyed| may_be(target, keyed)).cloned();
        if insert.input.is_some() && keyed_namesake().is_none() {
            return pass(FallbackReason::Statement);
        }
        let (arrived, settings) = (Instant::now(), own_settings(insert));
        let identity = identity(caller, &settings);
        let profile = match self.authorizer.profile(caller, identity, &settings).await {
            Ok(profile) => profile,
            Err(refusal) if refusal.is_outage() => return Err(refusal),
            Err(refusal) => {
                check_version(&self.cluster, &refusal).await?;
                let Some(keyed) = keyed_namesake() else { return pass(FallbackReason::Refused) };
                return Err(refuse_unread(caller, insert, &keyed, refusal).await);
            }
        };
        let Some(table) = resolve(target, &profile) else { return pass(FallbackReason::Engine) };
        let is_keyed = self.is_keyed(&table);
        if insert.input.is_some() && !is_keyed {
            return pass(FallbackReason::Statement);
        }
        let permit_key = permit_key(identity, &table, &insert.columns);
        let application = Application { name: &table, insert, profile: &profile };
        // A refusal is never kept, since its cause may have been mended a moment ago.
        let holds = |permit: &Permit| permit.plan.is_ok() || !is_keyed || permit.asked >= arrived;
        let permit = match self.authorizer.permit(application, caller, permit_key, holds).await {
            Err(refusal) if !refusal.is_outage() && !is_keyed => {
                return pass(FallbackReason::Refused);
            }
            permit => permit?,
        };
        let in_clause = insert.settings.iter().rfind(|(name, _)| name == TOKEN_SETTING);
        let token = in_clause.map(|(_, token)| token.as_bytes()).or(caller.token());
        let token = token.unwrap_or(profile.token.as_bytes()).to_vec();
        let admitted =
            Admitted { ingest: self, insert, table, token, arrived, permit_key, profile, permit };
        if let Err(obstacle) = admitted.schema() {
            return admitted.decline(&obstacle).map(|()| None);
        }
        // The server can answer while the data is read and decoded.
        admitted.permit.watch.start(arrived);
        Passage::await_query(self, caller, insert).await?;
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
    profile.is_ok_and(|of| resolve(target, &of).is_none_or(|table| !ingest.is_keyed(&table)))
}

impl Admitted<'_> {
    pub fn is_keyed(&self) -> bool {
        self.ingest.is_keyed(&self.table)
    }

    pub fn schema(&self) -> Result<&Schema, Obstacle> {
        self.plan().map(|plan| &plan.schema)
    }

    pub(super) fn plan(&self) -> Result<&Plan, Obstacle> {
        if let Some(setting) = &self.profile.obstacle {
            return Err(Obstacle::new(
                FallbackReason::Setting,
                format!("the setting {setting} is changed"),
            ));
        }
        if !self.ingest.tables.has_room_for(&self.table) {
            return Err(Obstacle::new(FallbackReason::MaxTables, "weir holds too many tables"));
        }
        self.permit.plan.as_ref().map_err(Obstacle::clone)
    }

    /// Gives up on batching. `Ok` means that the INSERT may pass through.
    pub fn decline(&self, obstacle: &Obstacle) -> Result<(), Refusal> {
        if self.is_keyed() {
            return Err(self.refusal(obstacle));
        }
        if self.ingest.tables.is_paused(&self.table) {
            let (table, why) = (&self.table, &obstacle.detail);
            let message = format!("{table} is paused, and these rows cannot be journaled: {why}");
            return Err(Refusal::new(weir_wire::Code::TOO_MANY_PARTS, message));
        }
        tracing::debug!(table = %self.table, "not batched: {}", obstacle.detail);
        self.ingest.counts.unbatched(Some(&self.table), obstacle.reason);
        Ok(())
    }

    /// For a table with a key.
    pub(super) fn refusal(&self, obstacle: &Obstacle) -> Refusal {
        match obstacle.reason.is_temporary() {
            true => {
                Refusal::unreachable(format!("{} has a key, and {}", self.table, obstacle.detail))
            }
            false => Refusal::unchecked(&self.table, &obstacle.detail),
        }
    }

    /// Takes the permit anew unless it `holds` and is up to date.
    pub(super) async fn renew(
        &mut self,
        caller: &mut dyn Caller,
        holds: impl Fn(&Permit) -> bool,
    ) -> Result<(), Refusal> {
        let request =
            Application { name: &self.table, insert: self.insert, profile: &self.profile };
        self.permit =
            self.ingest.authorizer.permit(request, caller, self.permit_key, holds).await?;
        Ok(())
    }

    /// Makes sure that the permit is for the table as it has been since the INSERT arrived, as far
    /// as any replica answers. Returns whether that took another permit.
    pub async fn confirm(&mut self, caller: &mut dyn Caller) -> Result<bool, Refusal> {
        let arrived = self.arrived;
        let Some(now) = self.permit.watch.look(arrived).await else { return Ok(false) };
        let holds = |permit: &Permit| permit.asked >= arrived || permit.fits(&now);
        if holds(&self.permit) {
            return Ok(false);
        }
        self.renew(caller, holds).await?;
        // In an outage the cache gives the old permit, whose columns are known to be wrong.
        if self.permit.asked < arrived && !self.permit.has_columns_of(&now) {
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
