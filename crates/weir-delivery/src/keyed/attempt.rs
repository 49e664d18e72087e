//! One attempt at one block: open, claim, check, look up, decide, send. `proto/delivery.pml`
//! models it.
//!
//! The INSERT is opened first. While it runs it announces the attempt to every other instance,
//! and once it is gone the attempt cannot write: rows are only ever sent on that connection.

use std::collections::BTreeSet;
use std::pin::pin;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};
use weir_upstream::{Error, Insert, PinState, Pinned};
use weir_views::{DoubtKind, Versioning};

use super::compared::Compared;
use super::corrections::CorrectionCheck;
use super::judge::{Judge, Verdict};
use super::key_check::{KeyCheck, Servers};
use super::keys::Scheme;
use super::standby::{KEEP_ALIVE_INTERVAL, Standby};
use super::state::{Keyed, LEASE_TTL};
use crate::bad_rows::Bisection;
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::plan::Group;
use crate::sending::Sending;
use crate::views::ViewWatch;

/// What a round does with a row whose key may be stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It compares the two.
    Dedup,
    /// It leaves the row to a step under the lock.
    NewKeys,
    /// The rows come from such a step, which counts them. One waits if its key still shows.
    Resolved,
}

/// What a round's attempts share.
pub(super) struct Round<'a> {
    pub context: &'a Context,
    pub scheme: Scheme,
    pub role: Role,
    /// Present if corrections must leave the reports exact.
    pub versioning: Option<Versioning>,
    pub pinned: &'a mut Pinned,
    pub batch: &'a mut Batch,
    pub views: &'a mut ViewWatch,
    pub bisection: Bisection,
    /// Why suspects could not be looked up. The round's later attempts do not try again.
    pub lookup_fault: Option<Fault>,
    /// Set if rows wait for the replicas to agree. It names those that alone show some part.
    pub lone_replicas: Option<BTreeSet<String>>,
}

impl<'a> Round<'a> {
    pub fn new(
        context: &'a Context,
        scheme: Scheme,
        role: Role,
        pinned: &'a mut Pinned,
        batch: &'a mut Batch,
        views: &'a mut ViewWatch,
    ) -> Self {
        let (versioning, bisection, lookup_fault, lone_replicas) = Default::default();
        Self {
            context,
            scheme,
            role,
            versioning,
            pinned,
            batch,
            views,
            bisection,
            lookup_fault,
            lone_replicas,
        }
    }
}

pub(super) struct Outcome {
    pub verdicts: Vec<Verdict>,
    /// The rows that wait for a retraction.
    pub held: Vec<usize>,
    pub partition: Option<String>,
    /// Whether a view refuses some of the rows, or may have them on one replica only.
    pub misses_views: bool,
    /// The INSERT's result, once it has been given the rows with the verdict `Send`.
    pub sent: Result<(), Error>,
}

impl Keyed {
    pub(super) async fn attempt(
        &mut self,
        round: &mut Round<'_>,
        group: &Group,
        compared: &Compared,
        ignore_view_errors: bool,
    ) -> Result<Outcome, Fault> {
        let (context, table) = (round.context, round.pinned.table.clone());
        let is_open = |row: &usize| round.batch.rows[*row].state != State::Settled;
        assert!(group.rows.iter().all(is_open), "a settled row is never attempted again");
        let partition = round.views.partition(round.pinned, &group.block).await?;
        let check = round.views.begin_quorum_check(context, round.pinned).await?;
        let views = round.views.definitions();
        let sending = match check.is_none() && table.has_views && round.pinned.copies() > 1 {
            true => Some(Sending::new(context, round.pinned, &views, false).await?),
            false => None,
        };
        let mut insert = Insert {
            ignore_view_errors,
            ..context.insert(round.pinned, &group.block, &group.client, check.as_ref())
        };
        sending.iter().for_each(|sending| insert.token.clone_from(&sending.token));
        let store = round.pinned.store.clone();
        let key_check = KeyCheck {
            context,
            scheme: &round.scheme,
            table: store.as_ref().map_or(&table, |store| &store.table),
            copies: round.pinned.copies(),
            group,
            compared,
            judge: Judge::new(
                compared,
                round.batch,
                group,
                round.views.inherited(context, partition.as_deref()),
            ),
            keys: blocking(|| round.scheme.keys(&group.block))?,
        };
        let corrections =
            round.versioning.as_ref().map(|found| CorrectionCheck::new(&key_check, found));
        let mut corrections = corrections.transpose()?;
        let order = blocking(|| key_check.keys.order());
        let mut runs = key_check.keys.runs(&order);
        if let Some(check) = &corrections {
            runs = blocking(|| check.hold_known(round.batch, &mut round.views.corrections, &runs));
        }
        let opened = Instant::now();
        let header = context.open(round.pinned, &insert, &group.block).await?;
        if table.has_views || round.role != Role::Dedup {
            round.views.check_lock(context, round.pinned).await?;
        }

        let filter = self.filter.clone();
        let (pin_state, mut resends_hidden) = (round.pinned.pin_state(), false);
        let mut verdicts = {
            let mut deciding = pin!(self.decide(
                &key_check,
                corrections.as_mut(),
                OpenInsert {
                    pin_state: &pin_state,
                    query_id: &insert.query_id,
                    runs: &runs,
                    role: round.role
                },
                &mut resends_hidden,
                &mut round.lookup_fault,
                &mut round.lone_replicas
            ));
            loop {
                tokio::select! {
                    biased;
                    verdicts = &mut deciding => break verdicts?,
                    () = sleep(KEEP_ALIVE_INTERVAL) => round.pinned.session.keep_alive(&header).await?,
                }
                // Spawned, so that a slow store cannot starve the INSERT of its keep-alives.
                let filter = filter.clone();
                tokio::spawn(async move { filter.take_lease(LEASE_TTL).await });
            }
        };
        assert_eq!(verdicts.len(), group.rows.len(), "each row has a verdict");
        if round.role == Role::Resolved {
            for (verdict, row) in verdicts.iter_mut().zip(&group.rows) {
                if *verdict == Verdict::Duplicate && !round.batch.rows[*row].state.was_sent() {
                    *verdict = Verdict::Wait;
                }
            }
        }
        let collapses = round.versioning.as_ref().is_some_and(|found| found.collapses)
            && !round.views.readers().keep_every_row;
        let held = corrections.as_ref().map_or(Vec::new(), |check| {
            check.hold_back(round.batch, &mut round.views.corrections, collapses, &mut verdicts)
        });
        hold_followers(group, &mut verdicts);
        let superseded = corrections
            .as_ref()
            .map_or(Vec::new(), |check| check.finish(round.batch, collapses, &mut verdicts));

        let outgoing: Vec<_> = (0..verdicts.len())
            .filter(|at| verdicts[*at] == Verdict::Send)
            .filter(|at| !round.batch.rows[group.rows[*at]].state.is_refused())
            .collect();
        let is_part = (1..verdicts.len()).contains(&outgoing.len());
        let part = is_part.then(|| blocking(|| group.block.take(&outgoing)));
        let block = (!outgoing.is_empty()).then(|| part.as_ref().unwrap_or(&group.block));
        let mut intent = None;
        if let Some((partition, block)) = partition.as_ref().zip(block) {
            let record = |kind, rows| round.views.record(context, &table, kind, partition, rows);
            let sent = record(
                if ignore_view_errors { DoubtKind::Refused } else { DoubtKind::Sent },
                block,
            );
            if !superseded.is_empty() {
                let record = record(DoubtKind::Superseded, &group.block.take(&superseded));
                round.views.gaps.add(record)?;
            }
            intent = Some(round.views.log_intent(&sent).await?);
            if resends_hidden {
                round.views.mark_dirty(partition);
            }
        }
        if block.is_some() {
            context.checkpoint().await?;
        }
        let standby = match sending.filter(|_| block.is_some() && store.is_none()) {
            Some(sending) => {
                let server = round.pinned.session.server();
                let life = insert.life.saturating_sub(opened.elapsed());
                Standby::open(context, server, &insert, life, sending).await
            }
            None => None,
        };
        // Other instances count on this limit, which not every server enforces on its own.
        if opened.elapsed() >= insert.life {
            return Err(Fault::passing("the lookups took longer than an INSERT may live"));
        }
        let sent = match standby.zip(block) {
            Some((standby, block)) => standby.send(context, round.pinned, &views, block).await,
            None => context.finish(round.pinned, block, check.as_ref()).await,
        };
        let lacks_copy = check.is_some() && matches!(sent, Err(Error::QuorumUnconfirmed));
        let misses_views = lacks_copy || (ignore_view_errors && !outgoing.is_empty());
        intent
            .filter(|_| sent.is_ok() && !misses_views)
            .inspect(|intent| round.views.note_clean(*intent));
        // The reports may count these rows now, so a further version needs a further retraction.
        for identity in corrections.iter().flat_map(|check| check.sent(round.batch, &verdicts)) {
            let corrections = &mut round.views.corrections;
            corrections.has_failed |= corrections.cleared.remove(&identity) && sent.is_err();
        }
        Ok(Outcome { verdicts, held, partition, misses_views, sent })
    }

    async fn decide(
        &mut self,
        key_check: &KeyCheck<'_>,
        mut corrections: Option<&mut CorrectionCheck<'_>>,
        open: OpenInsert<'_>,
        resends_hidden: &mut bool,
        lookup_fault: &mut Option<Fault>,
        lone_replicas: &mut Option<BTreeSet<String>>,
    ) -> Result<Vec<Verdict>, Fault> {
        let (runs, mut verdicts) = (open.runs, vec![Verdict::Wait; key_check.group.rows.len()]);
        let suspects = self.decide_new(key_check, runs, &mut verdicts).await?;
        let suspects_all = corrections.as_ref().is_some_and(|check| check.suspects_all());
        if let Some(check) = &mut corrections {
            check.include(
                if suspects_all { runs } else { &suspects }.iter().copied().flatten().copied(),
            );
        }
        if open.role != Role::NewKeys && (suspects_all || !suspects.is_empty()) {
            *lookup_fault = lookup_fault.take().or(self.resting().map(Fault::DeliveryError));
            let (started, mut shard_fault) = (Instant::now(), None);
            let looking_up = async {
                let replicas = &key_check.context.replicas;
                let mut survey = replicas.survey(open.pin_state, Some(open.query_id)).await?;
                let servers = Servers::AllReplicas(&mut survey);
                let mut absent = Vec::new();
                let decided = key_check
                    .decide_suspects(
                        servers,
                        &suspects,
                        &mut verdicts,
                        (resends_hidden, &mut absent),
                    )
                    .await;
                // A step has looked at the other shards already.
                if open.role == Role::Dedup {
                    shard_fault = key_check
                        .decide_absent(&self.policy, open.query_id, &absent, &mut verdicts)
                        .await
                        .err();
                }
                decided?;
                note_lone_replicas(&verdicts, &survey.servers(), lone_replicas);
                match &mut corrections {
                    Some(check) => check.look_up(&mut survey, &verdicts).await,
                    None => Ok(()),
                }
            };
            let looked_up = lookup_fault.is_none().then_some(looking_up);
            if let Some(Err(fault)) = OptionFuture::from(looked_up).await {
                self.rest(&fault, started.elapsed());
                *lookup_fault = Some(fault);
            }
            if let Some(check) = corrections.as_ref().filter(|_| lookup_fault.is_some()) {
                check.give_up(&mut verdicts);
            }
            if let Some(fault) = shard_fault.filter(|_| lookup_fault.is_none()) {
                self.rest(&fault, started.elapsed());
                *lookup_fault = Some(fault);
            }
        }
        if let Some(check) = corrections {
            check.include(runs.iter().filter(|rows| rows.len() > 1).copied().flatten().copied());
        }
        Ok(verdicts)
    }
}

/// The attempt's own INSERT, which the check for other running INSERTs leaves out.
struct OpenInsert<'a> {
    pin_state: &'a PinState,
    query_id: &'a str,
    /// The rows of each key that is to be decided. The others wait.
    runs: &'a [&'a [usize]],
    role: Role,
}

fn note_lone_replicas(
    verdicts: &[Verdict],
    servers: &[String],
    lone: &mut Option<BTreeSet<String>>,
) {
    for verdict in verdicts {
        if let Verdict::Unconfirmed(numbers) = verdict {
            lone.get_or_insert_default()
                .extend(numbers.iter().map(|number| servers[*number].clone()));
        }
    }
}

/// A row must not overtake an earlier one that merges will combine it with.
fn hold_followers(group: &Group, verdicts: &mut [Verdict]) {
    for at in 1..verdicts.len() {
        if group.follows[at] && verdicts[at - 1].waits() && !verdicts[at].waits() {
            verdicts[at] = Verdict::Wait;
        }
    }
}
