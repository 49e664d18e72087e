use std::time::Duration;

use weir_columns::Field;

use super::Verdict::{Conflict, Duplicate, Send, Stale, Unconfirmed, Wait};
use super::*;
use crate::keyed::keys::Scheme;
use crate::plan::plan;
use crate::policy::KeyPolicy;
use crate::testing::{NOW_MS, batch, block, table};

/// A row with the one key that these tests use: its version and its amount.
type Row = [i128; 2];

fn rows(rows: &[Row]) -> Block {
    let rows: Vec<_> = rows.iter().map(|[version, amount]| [1, *version, *amount]).collect();
    block(["id", "version", "amount"], &rows)
}

/// A replica's rows, all in one part.
fn answer(held: &[Row], part: &str) -> Block {
    let (block, field) = (rows(held), Field::new(PART, "String").unwrap());
    let mut parts = Column::new(&field.data_type);
    held.iter().for_each(|_| parts.push_scalar(part.as_bytes()));
    block.fields.iter().cloned().zip(block.columns).chain([(field, parts)]).collect()
}

fn policy() -> KeyPolicy {
    KeyPolicy {
        lookup: None,
        columns: vec!["id".into()],
        time: None,
        time_unit: None,
        horizon: Duration::ZERO,
        verify_all: true,
        version: None,
        ignore: Vec::new(),
        append_views: false,
        upsert: None,
        mirror_bytes: 0,
    }
}

fn judge(policy: &KeyPolicy, engine: &str, ours: &[Row], replicas: &[&[Row]]) -> Vec<Verdict> {
    let answers: Vec<_> = replicas.iter().map(|held| answer(held, "all_1_1_0")).collect();
    weigh(policy, engine, ours, &answers)
}

fn weigh(policy: &KeyPolicy, engine: &str, ours: &[Row], answers: &[Block]) -> Vec<Verdict> {
    weigh_after(0, policy, engine, ours, answers)
}

fn weigh_after(
    inherited: Seq,
    policy: &KeyPolicy,
    engine: &str,
    ours: &[Row],
    answers: &[Block],
) -> Vec<Verdict> {
    let table = table(engine, &["id", "version", "amount"], "", "id");
    let (batch, scheme) = (batch([rows(ours)]), Scheme::new(policy, &table, "").unwrap());
    let group = plan(&batch, &table, &policy.columns, NOW_MS).remove(0);
    let compared = Compared::new(policy, &table, &batch, &group, None).unwrap();
    let judge = Judge::new(&compared, &batch, &group, inherited);
    let keys: Vec<_> = answers.iter().map(|answer| scheme.keys(answer).unwrap()).collect();
    let replica_answers: Vec<_> =
        answers.iter().zip(&keys).map(|(a, k)| judge.replica_answer(a, k)).collect();
    let (mut verdicts, own) = (vec![Wait; ours.len()], scheme.keys(&group.block).unwrap());
    judge.decide(own.of(0), &own.order(), &replica_answers, answers.len().min(2), &mut verdicts);
    verdicts
}

fn plain(ours: &[Row], replicas: &[&[Row]]) -> Vec<Verdict> {
    judge(&policy(), "MergeTree", ours, replicas)
}

fn replacing(ours: &[Row], replicas: &[&[Row]]) -> Vec<Verdict> {
    judge(&policy(), "ReplacingMergeTree", ours, replicas)
}

fn versioned(ours: &[Row], replicas: &[&[Row]]) -> Vec<Verdict> {
    let policy = KeyPolicy { version: Some("version".into()), ..policy() };
    judge(&policy, "ReplacingMergeTree", ours, replicas)
}

const A: Row = [1, 10];
const B: Row = [1, 20];

#[test]
fn a_row_is_dropped_on_the_word_of_two_replicas_or_the_only_one() {
    assert_eq!(plain(&[A], &[&[], &[], &[]]), [Send]);
    assert_eq!(plain(&[A, A], &[&[], &[A], &[]]), [Unconfirmed(vec![1]), Wait]);
    assert_eq!(plain(&[A], &[&[A], &[], &[A]]), [Duplicate]);
    assert_eq!(plain(&[A], &[&[A]]), [Duplicate]);
}

#[test]
fn two_unmerged_parts_of_different_names_prove_no_commit() {
    let shown_in = |parts: [&str; 2]| {
        weigh(&policy(), "MergeTree", &[A], &parts.map(|part| answer(&[A], part)))
    };
    assert_eq!(shown_in(["all_1_1_0", "all_2_2_0"]), [Unconfirmed(vec![0, 1])]);
    assert_eq!(shown_in(["all_0_0_1", "all_1_1_1"]), [Unconfirmed(vec![0, 1])]);
    assert_eq!(shown_in(["all_1_1_0", "all_1_9_10"]), [Duplicate]);
    assert_eq!(shown_in(["all_1_1_0", "all_1_1_0_7"]), [Duplicate]);
}

#[test]
fn a_conflict_names_the_columns_and_waits_for_the_first_row_to_be_stored() {
    assert_eq!(plain(&[B], &[&[A], &[A]]), [Conflict(vec!["amount".into()])]);
    assert_eq!(plain(&[A, A, B, A], &[]), [Send, Duplicate, Wait, Wait]);
}

#[test]
fn a_row_matches_any_of_the_twins_that_were_written_without_weir() {
    assert_eq!(plain(&[B], &[&[A, B], &[A, B]]), [Duplicate]);
}

#[test]
fn ignored_columns_are_not_compared() {
    let policy = KeyPolicy { ignore: vec!["amount".into()], ..policy() };
    assert_eq!(judge(&policy, "MergeTree", &[A, B], &[]), [Send, Duplicate]);
}

#[test]
fn a_correction_passes_unless_it_equals_the_row_before_it() {
    assert_eq!(replacing(&[A, B, B, A], &[&[A], &[A]]), [Duplicate, Send, Duplicate, Send]);
}

#[test]
fn a_correction_is_not_dropped_while_a_replica_shows_another_row() {
    assert_eq!(replacing(&[A], &[&[A], &[A], &[B]]), [Unconfirmed(vec![2])]);
    assert_eq!(replacing(&[A], &[&[A], &[A], &[]]), [Duplicate]);
}

#[test]
fn only_a_higher_version_passes() {
    let held: &[Row] = &[[5, 10]];
    let conflict = Conflict(vec!["amount".into()]);
    let ours = [[4, 10], [5, 10], [5, 11], [7, 10], [6, 10]];
    assert_eq!(versioned(&ours, &[held, held]), [Stale, Duplicate, conflict, Send, Stale]);
    assert_eq!(versioned(&[[4, 10]], &[held, &[[3, 10]]]), [Unconfirmed(vec![0])]);
}

#[test]
fn rows_that_may_have_been_sent_are_not_sent_again_behind_their_own_correction() {
    let after_a_crash = |ours: &[Row], held| {
        weigh_after(1, &policy(), "ReplacingMergeTree", ours, &[answer(&[held], "all_1_1_1")])
    };
    assert_eq!(after_a_crash(&[A, B, [1, 30]], B), [Duplicate, Duplicate, Send]);
    assert_eq!(after_a_crash(&[A, B], [1, 30]), [Send, Send]);
    assert_eq!(replacing(&[A, B], &[&[B]]), [Send, Send]);
}
