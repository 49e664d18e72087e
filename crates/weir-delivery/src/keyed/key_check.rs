//! Checks one group's keys, first with the filter and then in the table. An attempt acts on the
//! verdicts, and shadow mode only counts them.

use weir_columns::{Block, Field};
use weir_filter::Claim;
use weir_upstream::{Lookup, Session, Survey, TableInfo};

use super::compared::Compared;
use super::elsewhere::{Found, find};
use super::judge::{Judge, Verdict};
use super::keys::{Keys, Mark, Scheme};
use super::state::Keyed;
use crate::context::{Context, blocking, same_types};
use crate::fault::Fault;
use crate::parts::part_field;
use crate::plan::{Group, indexed};
use crate::policy::KeyPolicy;

pub(super) struct KeyCheck<'a> {
    pub context: &'a Context,
    pub scheme: &'a Scheme,
    /// The one that stores the rows.
    pub table: &'a TableInfo,
    /// How many replicas must show a row before another with its key is dropped.
    pub copies: usize,
    pub group: &'a Group,
    pub compared: &'a Compared,
    pub judge: Judge<'a>,
    pub keys: Keys,
}

/// Where stored rows are looked up.
pub(super) enum Servers<'a> {
    AllReplicas(&'a mut Survey),
    One(&'a mut dyn Session),
}

impl Keyed {
    /// Decides the rows of the keys that the filter calls new. `runs` has the rows of each key.
    /// Returns those of the suspects, in the table's order, so that each lookup reads neighbouring
    /// granules.
    pub(super) async fn decide_new<'r>(
        &mut self,
        key_check: &KeyCheck<'_>,
        runs: &[&'r [usize]],
        verdicts: &mut [Verdict],
    ) -> Result<Vec<&'r [usize]>, Fault> {
        let KeyCheck { context, keys, judge, copies, .. } = key_check;
        let mut suspects = Vec::new();
        for (rows, is_new) in runs.iter().copied().zip(self.claim(key_check, runs).await?) {
            match (is_new, rows) {
                (true, [row]) => verdicts[*row] = Verdict::Send,
                (true, _) => judge.decide(keys.of(rows[0]), rows, &[], *copies, verdicts),
                (false, _) => suspects.push(rows),
            }
        }
        context.metrics.suspects.inc_by(suspects.len() as u64);
        suspects.sort_unstable_by_key(|rows| rows[0]);
        Ok(suspects)
    }

    /// Tests and adds each key's fingerprint. True means that no table or INSERT has the key.
    async fn claim(
        &mut self,
        key_check: &KeyCheck<'_>,
        runs: &[&[usize]],
    ) -> Result<Vec<bool>, Fault> {
        let marks: Vec<_> = runs.iter().map(|rows| key_check.keys.marks[rows[0]]).collect();
        self.claim_marks(key_check.context, key_check.scheme, &marks).await
    }

    /// `marks` are in the order of their slices.
    pub(super) async fn claim_marks(
        &mut self,
        context: &Context,
        scheme: &Scheme,
        marks: &[Mark],
    ) -> Result<Vec<bool>, Fault> {
        if self.policy.verify_all {
            return Ok(vec![false; marks.len()]);
        }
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

impl KeyCheck<'_> {
    /// Decides the suspects by what the table holds under their keys. Sets `resends_hidden` if a
    /// row goes again whose first INSERT the views may have counted, or missed. Adds those that no
    /// replica has to `absent`.
    pub async fn decide_suspects<'r>(
        &self,
        mut servers: Servers<'_>,
        suspects: &[&'r [usize]],
        verdicts: &mut [Verdict],
        (resends_hidden, absent): (&mut bool, &mut Vec<&'r [usize]>),
    ) -> Result<(), Fault> {
        let key = Vec::from_iter(self.scheme.fields.iter().map(|field| field.name.as_str()));
        for suspects in suspects.chunks(self.compared.keys_per_lookup()) {
            let firsts: Vec<_> = suspects.iter().map(|rows| rows[0]).collect();
            let lookup = Lookup {
                keys: self.scheme.project(&self.group.block, &firsts)?,
                indexed: indexed(self.table, &key),
                columns: self.columns(),
                current: self.compared.current.clone(),
            };
            self.context.metrics.lookups.inc();
            let answers = match &mut servers {
                Servers::AllReplicas(survey) => survey.lookup(&lookup).await?,
                Servers::One(session) => {
                    vec![session.lookup(&self.context.replicas.keyed_table(), &lookup).await?]
                }
            };
            *resends_hidden |=
                blocking(|| self.judge_answers(&answers, suspects, verdicts, absent))?;
        }
        Ok(())
    }

    /// Lets the rows of keys that this shard lacks go only if no other shard has them.
    pub async fn decide_absent(
        &self,
        policy: &KeyPolicy,
        own_insert: &str,
        absent: &[&[usize]],
        verdicts: &mut [Verdict],
    ) -> Result<(), Fault> {
        if absent.is_empty() || self.context.siblings().all.is_empty() {
            return Ok(());
        }
        let firsts = Vec::from_iter(absent.iter().map(|rows| rows[0]));
        let keys =
            self.scheme.project(&self.group.block, &firsts).expect("the keys were looked up");
        let Found { holders, fault } = find(self.context, policy, &keys, Some(own_insert)).await;
        for (rows, holder) in absent.iter().zip(holders) {
            let verdict = holder
                .map(|shard| Verdict::Elsewhere(shard.id))
                .or(fault.as_ref().map(|_| Verdict::Wait));
            verdict.inspect(|verdict| rows.iter().for_each(|row| verdicts[*row] = verdict.clone()));
        }
        fault.map_or(Ok(()), Err)
    }

    /// Returns whether a row that a correction hides from lookups is sent again.
    fn judge_answers<'r>(
        &self,
        answers: &[Block],
        suspects: &[&'r [usize]],
        verdicts: &mut [Verdict],
        absent: &mut Vec<&'r [usize]>,
    ) -> Result<bool, Fault> {
        let expected = Block::new(self.columns());
        if !answers.iter().all(|answer| same_types(answer, &expected)) {
            return Err(Fault::passing("the replicas disagree on the table's columns"));
        }
        let keys = answers.iter().map(|answer| self.scheme.keys(answer));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let replica_answer = |(block, keys)| self.judge.replica_answer(block, keys);
        let replica_answers = Vec::from_iter(answers.iter().zip(&keys).map(replica_answer));
        let mut resends_hidden = false;
        for rows in suspects {
            let key = self.keys.of(rows[0]);
            self.judge.decide(key, rows, &replica_answers, self.copies, verdicts);
            absent.extend((!replica_answers.iter().any(|answer| answer.has(key))).then_some(*rows));
            resends_hidden |= self.judge.resends_hidden(key, rows, &replica_answers, verdicts);
        }
        Ok(resends_hidden)
    }

    fn columns(&self) -> Vec<Field> {
        self.compared.columns.iter().cloned().chain((self.copies > 1).then(part_field)).collect()
    }
}
