//! The dead letters of all instances.

use std::time::Duration;

use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::Instant;
use weir_catalog::Membership;
use weir_fleet::Answer;
use weir_status::{Letter, Letters};

use super::PEER_WAIT_MAX;
use super::peers::{AdminRequest, outcome};
use crate::dead_letters::LetterAction;
use crate::parameters::Parameters;
use crate::reply::{Outcome, bad, json, unavailable};
use crate::routes::Admin;

const LIST_TIME_MAX: Duration = Duration::from_secs(5);

impl Admin {
    pub(crate) async fn list_letters(&self, parameters: &Parameters) -> Outcome {
        let table = parameters.table(&self.control.tables)?;
        let own = block_in_place(|| self.control.letters(table.as_ref()))?;
        let of = |instance: &str, letters: Vec<Letter>| {
            Vec::from_iter(
                letters.into_iter().map(|letter| Letter { instance: instance.into(), ..letter }),
            )
        };
        let mut all = Letters { letters: of(self.reporter.id(), own), missing: Vec::new() };
        let Some(Membership { fleet, .. }) = self.fleet_for(parameters).await? else {
            return json(&all);
        };
        let request = AdminRequest::ListLetters(table.as_ref().map(Into::into));
        for Answer { instance, reply } in
            fleet.ask(&request, None, Instant::now() + LIST_TIME_MAX).await
        {
            match reply.map(|reply| reply.map(serde_json::from_value)) {
                Some(Ok(Ok(letters))) => all.letters.extend(of(&instance, letters)),
                Some(Err((_, why))) => {
                    all.missing.push(format!("{}: {why}", fleet.view().name(&instance)))
                }
                _ => all.missing.push(fleet.silence(&instance)),
            }
        }
        for instance in fleet.view().peers.iter().map(|peer| &peer.instance).filter(|it| it.silent)
        {
            if instance.tables.iter().any(|table| table.dead_letters > 0 && !table.in_redis) {
                all.missing.push(format!("{} is silent, and has dead letters", instance.name));
            }
        }
        json(&all)
    }

    /// Only the instance that has the letter does anything.
    pub(crate) async fn on_letter(&self, action: LetterAction, parameters: &Parameters) -> Outcome {
        let (Some(table), Some(id)) =
            (parameters.table(&self.control.tables)?, parameters.get("id"))
        else {
            return Err(bad("Give `table` and `id`."));
        };
        let membership = self.fleet_for(parameters).await?;
        let is_elsewhere =
            |outcome: &Outcome<_>| matches!(outcome, Err((StatusCode::NOT_FOUND, _)));
        let mut found = self.control.on_letter(action, &table, id).await;
        if let Some(Membership { fleet, .. }) = membership.filter(|_| is_elsewhere(&found)) {
            let request = AdminRequest::Letter { action, table: (&table).into(), id: id.into() };
            let (only, deadline) = (parameters.get("instance"), Instant::now() + PEER_WAIT_MAX);
            let mut answers = fleet.ask(&request, only, deadline).await;
            answers.sort_by_key(|answer| answer.reply.is_none());
            let silence = |instance: &str| Err(unavailable(fleet.silence(instance)));
            let mut outcomes = answers.into_iter().map(|Answer { instance, reply }| {
                reply.map_or_else(|| silence(&instance), outcome)
            });
            found = outcomes.find(|outcome| !is_elsewhere(outcome)).unwrap_or(found);
        }
        json(&found?)
    }
}
