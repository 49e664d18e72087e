//! Cases that once went wrong. Each has a script, so it does not depend on how seeds are drawn.

use weir_simulator::{
    Commit, Engine, Fault, Flaw, Key, Outage, Row, Scenario, Step, Target, Trap, run, search,
};

/// Each gives the script another timing.
const SEEDS: u64 = 8;

fn holds(scenario: &Scenario) {
    let timed = |seed| Scenario { seed, ..scenario.clone() };
    if let Some(failure) = search(0..SEEDS, timed) {
        let trace = run(&timed(failure.seed), true).trace;
        let steps = trace[..trace.len().min(300)].join("\n");
        panic!("{steps}\n{:?}", failure.violation);
    }
}

fn row(id: u64) -> Row {
    Row { id, extra: Some(1), ..Row::default() }
}

fn corrected(id: u64, version: u64) -> Row {
    Row { version, ..row(id) }
}

fn flawed(row: Row, flaw: Flaw) -> Row {
    Row { flaw: Some(flaw), ..row }
}

fn send(rows: &[Row]) -> Step {
    Step::Send(0, rows.to_vec())
}

fn cut(target: Target, commit: Commit, outage: Outage) -> Step {
    Step::Trap(Trap::KeeperCut(target, commit, outage))
}

/// One INSERT into a table with a view meets one fault.
fn one_fault(key: Key, fault: Step) -> Scenario {
    let script = vec![(0, fault), (100, send(&[row(1), row(2)]))];
    Scenario { key, has_views: true, ..Scenario::scripted(script) }
}

/// The first replica is gone when the rows are sent again, and comes back with its part.
fn two_uncommitted_parts(engine: Engine) -> Scenario {
    let script = vec![
        (0, cut(Target::Table, Commit::Dropped, Outage::Isolated)),
        (0, cut(Target::Table, Commit::Dropped, Outage::Long)),
        (100, send(&[row(1), row(2)])),
    ];
    Scenario { engine, ..Scenario::scripted(script) }
}

#[test]
fn two_uncommitted_parts_of_level_one_release_no_row() {
    holds(&two_uncommitted_parts(Engine::Replacing));
    holds(&two_uncommitted_parts(Engine::Summing));
}

#[test]
fn a_repeat_at_another_instance_is_not_dropped_for_two_uncommitted_parts() {
    let script = vec![
        (0, cut(Target::Table, Commit::Dropped, Outage::Long)),
        (0, cut(Target::Table, Commit::Dropped, Outage::Long)),
        (0, cut(Target::Table, Commit::Dropped, Outage::Long)),
        (100, send(&[row(1)])),
        (48_000, Step::Send(1, vec![row(1)])),
    ];
    holds(&Scenario { key: Key::None, instances: 2, replicas: 4, ..Scenario::scripted(script) });
}

#[test]
fn a_cut_after_keeper_has_the_tables_part_leaves_the_view_whole() {
    for key in [Key::Timed, Key::None] {
        holds(&one_fault(key, cut(Target::Table, Commit::Applied, Outage::Brief)));
    }
}

#[test]
fn a_cut_before_keeper_has_the_views_part_leaves_a_keyed_tables_view_whole() {
    holds(&one_fault(Key::Timed, cut(Target::View, Commit::Dropped, Outage::Brief)));
}

#[test]
fn a_cut_before_keeper_has_the_views_part_doubles_no_unkeyed_tables_view() {
    holds(&one_fault(Key::None, cut(Target::View, Commit::Dropped, Outage::Brief)));
}

#[test]
fn a_lost_reply_adds_no_copy_to_a_table_without_a_window() {
    holds(&Scenario {
        window: 0,
        replicas: 1,
        ..one_fault(Key::None, Step::Trap(Trap::LoseReply))
    });
}

#[test]
fn a_lost_reply_adds_no_copy_to_a_view_without_a_window() {
    let scenario = one_fault(Key::None, Step::Trap(Trap::LoseReply));
    holds(&Scenario { view_window: 0, replicas: 1, ..scenario });
}

#[test]
fn a_lost_reply_does_not_store_a_row_and_its_correction_again() {
    let script = vec![(0, Step::Trap(Trap::LoseReply)), (100, send(&[row(1), corrected(1, 1)]))];
    holds(&Scenario { engine: Engine::Replacing, has_views: true, ..Scenario::scripted(script) });
}

/// Three INSERTs that share a batch, and a later one.
fn one_row_that_the_view_refuses(key: Key, refusal_codes: &'static [i32]) -> Scenario {
    let script = vec![
        (100, send(&[row(1), row(2)])),
        (100, send(&[flawed(row(3), Flaw::BreaksView)])),
        (100, send(&[row(4)])),
        (5000, send(&[row(5)])),
    ];
    Scenario { key, refusal_codes, has_views: true, ..Scenario::scripted(script) }
}

#[test]
fn a_view_that_throws_an_unusual_code_has_no_block_stored_again() {
    let scenario = one_row_that_the_view_refuses(Key::None, &[32]);
    holds(&Scenario { window: 0, view_window: 0, replicas: 1, ..scenario });
}

#[test]
fn a_row_that_the_view_refuses_costs_it_no_other_row() {
    for key in [Key::Timed, Key::None] {
        holds(&one_row_that_the_view_refuses(key, &[6]));
    }
}

#[test]
fn a_row_that_the_table_refuses_with_an_unusual_code_holds_up_no_other() {
    let script = vec![(100, send(&[row(1), flawed(row(2), Flaw::BreaksConstraint), row(3)]))];
    for key in [Key::Timed, Key::None] {
        holds(&Scenario { key, refusal_codes: &[32], ..Scenario::scripted(script.clone()) });
    }
}

/// The correction hides the row from every later lookup.
#[test]
fn a_failed_view_is_reported_behind_a_later_correction() {
    let script = vec![
        (0, Step::Trap(Trap::ViewFails)),
        (100, send(&[row(1)])),
        (1000, Step::Send(1, vec![corrected(1, 1)])),
    ];
    let scenario = Scenario::scripted(script);
    holds(&Scenario { engine: Engine::Replacing, has_views: true, instances: 2, ..scenario });
}

#[test]
fn corrections_beside_a_refused_row_keep_their_order() {
    let bad = flawed(corrected(1, 3), Flaw::BreaksConstraint);
    let script = vec![
        (100, send(&[row(1), row(1), corrected(1, 1)])),
        (5000, send(&[bad, corrected(1, 1), bad, row(1)])),
        (6300, send(&[bad, corrected(1, 1), bad, row(1)])),
    ];
    holds(&Scenario { engine: Engine::Replacing, max_rows: 4, ..Scenario::scripted(script) });
}

#[test]
fn a_duplicate_beside_a_refused_row_does_not_undo_a_later_correction() {
    let bad = flawed(row(2), Flaw::BreaksConstraint);
    let script = vec![
        (100, send(&[row(1)])),
        (5000, send(&[row(1), bad, corrected(2, 1), corrected(1, 1), corrected(2, 2)])),
    ];
    holds(&Scenario { engine: Engine::Replacing, ..Scenario::scripted(script) });
}

#[test]
fn a_correction_that_is_undone_beside_a_refused_row_is_stored() {
    let bad = flawed(row(2), Flaw::BreaksConstraint);
    let script = vec![(100, send(&[row(1)])), (5000, send(&[corrected(1, 1), row(1), bad]))];
    holds(&Scenario { engine: Engine::Replacing, has_views: true, ..Scenario::scripted(script) });
}

#[test]
fn a_repeat_of_held_rows_is_not_committed_before_they_are() {
    let script = vec![
        (100, send(&[row(1)])),
        (3000, cut(Target::Table, Commit::Dropped, Outage::Long)),
        (3000, send(&[row(2)])),
        (60_000, send(&[row(2)])),
    ];
    holds(&Scenario { key: Key::None, engine: Engine::Summing, ..Scenario::scripted(script) });
}

/// The exchange comes at each moment of the second INSERT's round in turn.
#[test]
fn the_block_numbers_of_an_exchanged_table_do_not_hide_a_stored_block() {
    for at in (5000..5100).step_by(5) {
        let script = vec![
            (100, send(&[row(1)])),
            (5000, Step::Trap(Trap::LoseReply)),
            (5000, send(&[row(2)])),
            (at, Step::Fault { fault: Fault::Exchange, host: 0, replica: 0, length: 0 }),
        ];
        holds(&Scenario { key: Key::None, window: 0, replicas: 1, ..Scenario::scripted(script) });
    }
}

#[test]
fn corrections_around_a_row_that_the_view_refuses_are_stored_once() {
    let bad = flawed(corrected(1, 1), Flaw::BreaksView);
    let script = vec![(100, send(&[row(1), bad, corrected(1, 2), row(2), corrected(2, 1)]))];
    let scenario = Scenario { refusal_codes: &[395], ..Scenario::scripted(script) };
    holds(&Scenario { engine: Engine::Replacing, has_views: true, ..scenario });
}
