//! One attempt at one block: open, claim, check, look up, decide, send. `proto/delivery.pml`
//! models it.
//!
//! The INSERT is opened first. While it runs it announces the attempt to every other instance,
//! and once it is gone the attempt cannot write: rows are only ever sent on that connection.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::time::{Instant, sleep};
use weir_columns::{Block, Field, KeyExpr};
use weir_filter::Claim;
use weir_upstream::{Error, Insert, Lookup, Pinned, TableInfo, Vantage};

use super::compared::Compared;
use super::judge::{Judge, Verdict};
use super::keys::{Keys, Scheme};
use super::standby::{KEEP_ALIVE_INTERVAL, Standby};
use super::{Keyed, TURN};
use crate::batch::Batch;
use crate::context::{Context, blocking, same_types};
use crate::culprits::Bisection;
use crate::fault::Fault;
use crate::parts::part_field;
use crate::plan::Group;
use crate::sending::Sending;
use crate::views::ViewWatch;

/// What a round's attempts share.
pub(super) struct Round<'a> {
    pub context: &'a Context,
    pub scheme: Scheme,
    pub pinned: &'a mut Pinned,
    pub batch: &'a mut Batch,
    pub views: &'a mut ViewWatch,
    pub bisection: Bisection,
    /// Why suspects could not be looked up. The round's later attempts do not try again.
    pub blind: Option<Fault>,
    /// Set if rows wait for the replicas to agree. It names those that alone show some part.
    pub lone_witnesses: Option<BTreeSet<String>>,
}

pub(super) struct Outcome {
    pub verdicts: Vec<Verdict>,
    pub partition: Option<String>,
    /// Whether a view refuses some of the rows, or may have them on one replica only.
    pub misses_views: bool,
    /// The INSERT's result, once it has been given the rows with the verdict `Send`.
    pub sent: Result<(), Error>,
}

/// What deciding needs, apart from the session that the open INSERT occupies.
struct Inquiry<'a> {
    context: &'a Context,
    scheme: &'a Scheme,
    table: &'a TableInfo,
    vantage: Vantage,
    query_id: &'a str,
    copies: usize,
    group: &'a Group,
    compared: &'a Compared,
    judge: Judge<'a>,
    keys: Keys,
    /// Set if a row goes again whose first INSERT the views may have counted, or missed.
    resends_hidden: AtomicBool,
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
        let inquiry = Inquiry {
            context,
            scheme: &round.scheme,
            table: &table,
            vantage: round.pinned.vantage(),
            query_id: &insert.query_id,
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
            resends_hidden: AtomicBool::new(false),
        };
        let opened = Instant::now();
        let header = context.open(round.pinned, &insert, &group.block).await?;

        let filter = self.filter.clone();
        let mut verdicts = {
            let mut deciding =
                pin!(self.decide(&inquiry, &mut round.blind, &mut round.lone_witnesses));
            loop {
                tokio::select! {
                    biased;
                    verdicts = &mut deciding => break verdicts?,
                    () = sleep(KEEP_ALIVE_INTERVAL) => round.pinned.session.keep_alive(&header).await?,
                }
                // Spawned, so that a slow store cannot starve the INSERT of its keep-alives.
                let filter = filter.clone();
                tokio::spawn(async move { filter.take_turn(TURN).await });
            }
        };
        hold_followers(group, &mut verdicts);

        let outgoing: Vec<_> = (0..verdicts.len())
            .filter(|at| verdicts[*at] == Verdict::Send)
            .filter(|at| !round.batch.rows[group.rows[*at]].state.is_refused())
            .collect();
        if let (Some(partition), false) = (&partition, outgoing.is_empty()) {
            round.views.doubt(partition)?;
            if inquiry.resends_hidden.into_inner() {
                round.views.gap(context.name(), partition)?;
            }
        }
        let is_part = (1..verdicts.len()).contains(&outgoing.len());
        let part = is_part.then(|| blocking(|| group.block.take(&outgoing)));
        let block = (!outgoing.is_empty()).then(|| part.as_ref().unwrap_or(&group.block));
        let standby = match sending.filter(|_| block.is_some()) {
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
        Ok(Outcome { verdicts, partition, misses_views, sent })
    }

    async fn decide(
        &mut self,
        inquiry: &Inquiry<'_>,
        blind: &mut Option<Fault>,
        lone_witnesses: &mut Option<BTreeSet<String>>,
    ) -> Result<Vec<Verdict>, Fault> {
        let Inquiry { keys, judge, .. } = inquiry;
        let order = blocking(|| keys.order());
        let runs = keys.runs(&order);
        let new = self.claim(inquiry.context, (inquiry.scheme, keys), &runs).await?;
        let mut verdicts = vec![Verdict::Wait; order.len()];
        let mut suspects = Vec::new();
        for (rows, new) in runs.into_iter().zip(new) {
            if let (true, [row]) = (new, rows) {
                verdicts[*row] = Verdict::Send;
            } else if new {
                judge.decide((keys.of(rows[0]), rows), (&[], inquiry.copies), &mut verdicts);
            } else {
                suspects.push(rows);
            }
        }
        inquiry.context.metrics.suspects.inc_by(suspects.len() as u64);
        if suspects.is_empty() || blind.is_some() {
            return Ok(verdicts);
        }
        if let Some(trouble) = self.resting() {
            *blind = Some(Fault::Trouble(trouble));
            return Ok(verdicts);
        }
        // In the table's order, so that each lookup reads neighbouring granules.
        suspects.sort_unstable_by_key(|rows| rows[0]);
        let started = Instant::now();
        if let Err(fault) = inquiry.look_up(&suspects, &mut verdicts, lone_witnesses).await {
            self.rest(&fault, started.elapsed());
            *blind = Some(fault);
        }
        Ok(verdicts)
    }

    /// Tests and adds each key's fingerprint. True means that no table or INSERT has the key.
    pub(super) async fn claim(
        &mut self,
        context: &Context,
        (scheme, keys): (&Scheme, &Keys),
        runs: &[&[usize]],
    ) -> Result<Vec<bool>, Fault> {
        if self.policy.verify_all {
            return Ok(vec![false; runs.len()]);
        }
        let marks: Vec<_> = runs.iter().map(|rows| keys.marks[rows[0]]).collect();
        let slices: Vec<(i64, Vec<u64>)> = marks
            .chunk_by(|a, b| a.slice == b.slice)
            .map(|marks| (marks[0].slice, marks.iter().map(|mark| mark.fingerprint).collect()))
            .collect();
        let claims: Vec<_> = slices
            .iter()
            .map(|(slice, fingerprints)| Claim { slice: *slice, fingerprints })
            .collect();
        let answers = self.filter.claim(scheme.definition, &claims).await?;
        let now_ms = (context.clock)();
        for (claim, answer) in claims.iter().zip(&answers) {
            self.warmer.note(scheme, claim, answer.warm, now_ms);
        }
        Ok(answers.into_iter().flat_map(|answer| answer.new).collect())
    }
}

impl Inquiry<'_> {
    async fn look_up(
        &self,
        suspects: &[&[usize]],
        verdicts: &mut [Verdict],
        lone_witnesses: &mut Option<BTreeSet<String>>,
    ) -> Result<(), Fault> {
        let mut survey = self.context.replicas.survey(&self.vantage, Some(self.query_id)).await?;
        for suspects in suspects.chunks(self.compared.keys_per_lookup()) {
            let firsts: Vec<_> = suspects.iter().map(|rows| rows[0]).collect();
            let lookup = Lookup {
                keys: self.scheme.project(&self.group.block, &firsts)?,
                indexed: self.indexed(),
                columns: self.columns(),
                current: self.compared.current.clone(),
            };
            self.context.metrics.lookups.inc();
            let answers = survey.lookup(&lookup).await?;
            blocking(|| self.weigh(&answers, suspects, verdicts))?;
        }
        let servers = survey.servers();
        for verdict in verdicts {
            if let Verdict::Unconfirmed(numbers) = verdict {
                let names = numbers.iter().map(|number| servers[*number].clone());
                lone_witnesses.get_or_insert_default().extend(names);
            }
        }
        Ok(())
    }

    fn weigh(
        &self,
        answers: &[Block],
        suspects: &[&[usize]],
        verdicts: &mut [Verdict],
    ) -> Result<(), Fault> {
        let expected = Block::new(self.columns());
        if !answers.iter().all(|answer| same_types(answer, &expected)) {
            return Err(Fault::passing("the replicas disagree on the table's columns"));
        }
        let keys = answers.iter().map(|answer| self.scheme.keys(answer));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let witnesses: Vec<_> = answers
            .iter()
            .zip(&keys)
            .map(|(block, keys)| self.judge.witness(block, keys))
            .collect();
        for rows in suspects {
            let run = (self.keys.of(rows[0]), *rows);
            self.judge.decide(run, (&witnesses, self.copies), verdicts);
            let resends = self.judge.resends_hidden(run, &witnesses, verdicts);
            self.resends_hidden.fetch_or(resends, Ordering::Relaxed);
        }
        Ok(())
    }

    fn columns(&self) -> Vec<Field> {
        self.compared.columns.iter().cloned().chain((self.copies > 1).then(part_field)).collect()
    }

    fn indexed(&self) -> Vec<String> {
        let names = self.scheme.fields.iter().map(|field| field.name.as_str());
        indexed(self.table, &names.collect::<Vec<_>>())
    }
}

/// Those of a lookup's columns that lead the sorting key or decide the partition.
pub(crate) fn indexed(table: &TableInfo, columns: &[&str]) -> Vec<String> {
    let parse = |text| KeyExpr::parse(text, &table.time_zone);
    let (sorting, partition) = (parse(&table.sorting_key), parse(&table.partition_key));
    let mut leading: BTreeSet<_> = partition.iter().flat_map(KeyExpr::columns).collect();
    leading.extend(sorting.iter().flat_map(KeyExpr::columns).next());
    let useful = |name: &&str| columns.len() > 1 && columns.contains(name);
    leading.into_iter().filter(useful).map(str::to_owned).collect()
}

/// A row must not overtake an earlier one that merges will combine it with.
fn hold_followers(group: &Group, verdicts: &mut [Verdict]) {
    for at in 1..verdicts.len() {
        if group.follows[at] && verdicts[at - 1].waits() && !verdicts[at].waits() {
            verdicts[at] = Verdict::Wait;
        }
    }
}
