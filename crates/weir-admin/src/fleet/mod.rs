//! Carries the routes out on every instance, unless a request says `local`.

mod heartbeat;
mod letters;
mod peers;

use std::time::Duration;

use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::Instant;
use weir_catalog::{Membership, now_ms};
use weir_upstream::TableName;

pub use self::peers::AdminRequest;
use self::peers::Reply;
use crate::control::WAIT_MAX;
use crate::parameters::Parameters;
use crate::reply::{Outcome, bad, failed, ok, unavailable};
use crate::routes::Admin;

/// The other instances get as long as this one, and time to say why they failed.
const PEER_WAIT_MAX: Duration = WAIT_MAX.saturating_add(Duration::from_secs(3));

impl Admin {
    /// `None` if the request is for this instance alone.
    async fn fleet_for(&self, parameters: &Parameters) -> Outcome<Option<&Membership>> {
        let is_local = parameters.flag("local")?;
        let membership = self.reporter.membership.as_deref().filter(|_| !is_local);
        if let Some(Membership { fleet, .. }) = membership {
            fleet.recheck().await;
        }
        Ok(membership)
    }

    pub(crate) async fn flush(&self, parameters: &Parameters) -> Outcome {
        let flushed = self.flush_all(parameters).await;
        // If this instance is killed now, the others must not think that its disk holds rows.
        if let Some(own) =
            self.reporter.membership.as_ref().filter(|it| it.fleet.view().error.is_none())
        {
            own.fleet.refresh().await;
        }
        flushed
    }

    async fn flush_all(&self, parameters: &Parameters) -> Outcome {
        let table = parameters.table(&self.control.tables)?;
        let table = table.as_ref();
        let Some(Membership { fleet, .. }) = self.fleet_for(parameters).await? else {
            return self.control.flush(table).await.and_then(|()| ok());
        };
        let request = AdminRequest::Flush(table.map(Into::into));
        let concerns = |name: &TableName| table.is_none_or(|only| only == name);
        let asking = fleet.ask_holders(&request, concerns, Instant::now() + PEER_WAIT_MAX);
        let (mut own, others) = tokio::join!(self.control.flush(table), asking);
        let tables = &self.control.tables;
        if own.is_ok() && tables.journals(concerns).await.iter().any(|handle| handle.is_adopted) {
            own = self.control.flush(table).await;
        }
        let lines = match others {
            Ok(replies) => {
                replies.into_iter().flat_map(|(name, reply)| failures(&name, reply)).collect()
            }
            Err(why) => vec![why],
        };
        combine(own, lines)
    }

    pub(crate) async fn pause_or_resume(&self, parameters: &Parameters, pauses: bool) -> Outcome {
        let (table, membership) =
            (parameters.table(&self.control.tables)?, self.fleet_for(parameters).await?);
        let table = table.as_ref();
        if let Some(name) = table {
            self.control.check_known(name).await?;
        }
        let Some(membership) = membership else {
            let pausing = self.control.pausing.lock().await;
            self.control.set_paused(table, pauses).await?;
            drop(pausing);
            if pauses {
                self.control.await_quiet(table).await?;
            }
            return ok();
        };
        let fleet = &membership.fleet;
        // This one must count as later than any that another instance has made.
        if fleet.view().error.is_none() {
            fleet.refresh().await;
        }
        self.record_pause(membership, table, pauses).await?;
        if fleet.view().error.is_none() {
            fleet.refresh().await;
        }
        let request = AdminRequest::FollowPauses { quiet: pauses, table: table.map(Into::into) };
        let own = async { if pauses { self.control.await_quiet(table).await } else { Ok(()) } };
        let (own, answers) =
            tokio::join!(own, fleet.ask(&request, None, Instant::now() + PEER_WAIT_MAX));
        let view = fleet.view();
        let lines = answers.into_iter().flat_map(|answer| match answer.reply {
            Some(reply) => failures(&view.name(&answer.instance), reply),
            // A silent instance hears of the pause before it delivers again.
            None if !view.is_live(&answer.instance) => Vec::new(),
            None => vec![fleet.silence(&answer.instance)],
        });
        combine(own, lines.collect())
    }

    async fn record_pause(
        &self,
        membership: &Membership,
        table: Option<&TableName>,
        pauses: bool,
    ) -> Outcome<()> {
        let _pausing = self.control.pausing.lock().await;
        let (mut known, tables) = (membership.pauses(), &self.control.tables);
        if table.is_some() && !pauses && tables.all_are_paused() {
            // From now on new tables are not paused, so a new instance must be told which are.
            let view = membership.fleet.view();
            for name in view.live_peers().chain([&view.own]).flat_map(|peer| peer.keys.keys()) {
                if known.last_of(name).is_some_and(|last| last.pauses) {
                    known.add(Some(name), true, now_ms());
                }
            }
        }
        known.add(table, pauses, now_ms());
        self.follow_pauses(membership, &known).await
    }

    pub(crate) async fn forget(&self, parameters: &Parameters) -> Outcome {
        let id = parameters.get("instance").ok_or_else(|| bad("Give `instance`."))?;
        let unknown = (StatusCode::NOT_FOUND, format!("No silent instance has the id {id:?}."));
        let Some(Membership { fleet, .. }) = self.reporter.membership.as_deref() else {
            return Err(unknown);
        };
        if id == fleet.id || !fleet.forget(id).await.map_err(unavailable)? {
            return Err(unknown);
        }
        tracing::warn!("the instance {id} is forgotten");
        fleet.refresh().await;
        ok()
    }

    /// Carries out those of `heard` that are new. Call under [`crate::Control::pausing`].
    async fn follow_pauses(
        &self,
        membership: &Membership,
        heard: &weir_fleet::Pauses,
    ) -> Outcome<()> {
        let mut known = membership.pauses();
        let steps = known.merge(heard);
        for step in &steps {
            self.control.set_paused(step.table.as_ref(), step.pauses).await?;
        }
        match known == membership.pauses() {
            true => Ok(()),
            false => block_in_place(|| membership.save(known)).map_err(failed),
        }
    }
}

/// The lines of an instance's failure, each with its name.
fn failures(name: &str, reply: Reply) -> Vec<String> {
    let why = reply.err().map(|(_, why)| why).unwrap_or_default();
    why.lines().map(|line| format!("{name}: {line}")).collect()
}

fn combine(own: Outcome<()>, mut lines: Vec<String>) -> Outcome {
    if lines.is_empty() {
        return own.and_then(|()| ok());
    }
    lines.splice(..0, own.err().map(|(_, why)| why));
    Err(unavailable(lines.join("\n")))
}
