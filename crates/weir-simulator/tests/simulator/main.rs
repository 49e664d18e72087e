//! The promises hold under seeded faults, and fail without any one of the safeguards.

mod cases;

use weir_simulator::{Property, Safeguard, Scenario, model, run, search};

const SEEDS: u64 = 600;
const OPERATED_SEEDS: u64 = 200;
const UPSERTED_SEEDS: u64 = 200;
const ADOPTED_SEEDS: u64 = 200;
/// The search for a failure stops at the first.
const TRIALS_MAX: u64 = 5000;

#[test]
fn the_promises_hold() {
    if let Some(failure) = search(0..SEEDS, Scenario::new) {
        panic!("{failure}");
    }
}

#[test]
fn the_promises_hold_through_pauses_and_changes_of_the_key() {
    if let Some(failure) = search(0..OPERATED_SEEDS, Scenario::operated) {
        panic!("{failure}");
    }
}

#[test]
fn a_table_with_on_conflict_equals_a_plain_map() {
    if let Some(failure) = search(0..UPSERTED_SEEDS, Scenario::upserted) {
        panic!("{failure}");
    }
}

#[test]
fn the_promises_hold_through_adoptions() {
    if let Some(failure) = search(0..ADOPTED_SEEDS, Scenario::adopted) {
        panic!("{failure}");
    }
}

#[test]
fn a_seed_gives_the_same_run_twice() {
    let mut faults = 0;
    for scenario in (0..50).map(Scenario::new) {
        let first = run(&scenario, true);
        let second = std::thread::spawn(move || run(&scenario, true)).join().unwrap();
        assert_eq!(first, second);
        faults += first.trace.iter().filter(|step| step.contains("FAULT")).count();
    }
    assert!(faults > 100, "only {faults} faults struck");
}

/// Some trial fails without the safeguard, and that very trial passes with it. `first` only saves
/// time: it is a trial that is known to fail, and the search goes on if it no longer does.
fn is_needed(safeguard: Safeguard, property: Property, first: u64) {
    let without = |seed| safeguard.removed_from(safeguard.trial(seed));
    let failure = search(first..TRIALS_MAX, without).expect("no trial fails without the safeguard");
    println!("trial {} fails", failure.seed);
    assert_eq!(failure.violation.property, property, "{failure:?}");
    assert_eq!(run(&safeguard.trial(failure.seed), false).violation, None);
}

#[test]
fn without_a_check_for_rivals_a_key_is_stored_twice() {
    is_needed(Safeguard::NoCheck, Property::Once, 5);
}

#[test]
fn skipping_a_silent_replica_stores_a_key_twice() {
    is_needed(Safeguard::SkipUnreachable, Property::Once, 14);
}

#[test]
fn reopening_an_insert_stores_a_key_twice() {
    is_needed(Safeguard::Reopen, Property::Once, 30);
}

#[test]
fn warming_a_lost_slice_stores_a_key_twice() {
    is_needed(Safeguard::NoIncarnation, Property::Once, 3);
}

#[test]
fn asking_a_replaced_server_stores_a_key_twice() {
    is_needed(Safeguard::NoIdentity, Property::Once, 100);
}

#[test]
fn trusting_one_replica_loses_a_row() {
    is_needed(Safeguard::OneReplica, Property::Kept, 0);
}

#[test]
fn one_copy_loses_a_row() {
    is_needed(Safeguard::NoQuorum, Property::Kept, 28);
}

#[test]
fn excusing_a_replica_too_soon_stores_a_key_twice() {
    is_needed(Safeguard::NoAbsenceWait, Property::Once, 3);
}

#[test]
fn excusing_a_replica_with_parts_to_fetch_stores_a_key_twice() {
    is_needed(Safeguard::NoAbsenceFetch, Property::Once, 42);
}

#[test]
fn two_uncommitted_parts_taken_for_one_lose_a_row() {
    is_needed(Safeguard::NoPartNames, Property::Kept, 8);
}

#[test]
fn without_a_retraction_a_correction_is_counted_twice() {
    is_needed(Safeguard::NoRetraction, Property::Views, 0);
}

#[test]
fn without_healing_a_view_stays_short() {
    is_needed(Safeguard::NoHealing, Property::Views, 0);
}

#[test]
fn without_a_dry_run_one_row_costs_a_view_the_others() {
    is_needed(Safeguard::NoViewCheck, Property::Views, 1);
}

#[test]
fn without_an_intent_a_crash_loses_a_column() {
    is_needed(Safeguard::NoIntent, Property::Kept, 23);
}

#[test]
fn without_a_tombstone_a_stale_row_brings_a_key_back() {
    is_needed(Safeguard::NoTombstone, Property::Kept, 9);
}

#[test]
fn a_filter_that_forgets_deleted_keys_lets_a_stale_row_in() {
    is_needed(Safeguard::NoLogScan, Property::NeverEarly, 17);
}

#[test]
fn a_reply_before_redis_has_the_row_loses_it() {
    is_needed(Safeguard::NoCopy, Property::Kept, 1);
}

#[test]
fn without_checkpoints_an_heir_stores_a_row_twice() {
    is_needed(Safeguard::NoCheckpoint, Property::Once, 0);
}

#[test]
fn without_the_fence_a_former_owner_stores_a_row_twice() {
    is_needed(Safeguard::NoFence, Property::Once, 0);
}

#[test]
fn the_model_of_adoption_passes_and_fails_where_it_should() {
    for (switches, expected) in model::OF_ADOPTION {
        model::check(model::ADOPTION, switches, *expected)
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn the_model_passes_and_fails_where_it_should() {
    for (switches, expected) in model::QUICK {
        model::check(model::DELIVERY, switches, *expected)
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn the_model_of_the_retraction_passes_and_fails_where_it_should() {
    for (switches, expected) in model::OF_RETRACTION {
        model::check(model::RETRACTION, switches, *expected)
            .unwrap_or_else(|error| panic!("{error}"));
    }
}
