//! No entrance for duplicates adds a row, and no new row is taken for a duplicate.

use weir_testbed::events::{Event, Format, distinct};
use weir_testbed::traffic::{self, Group, Topic, rows_of};
use weir_testbed::{Client, Sink, Weir};

use crate::common::{
    Bed, Filter, HOLD_BATCHES, insert_all, rows_counted, sink_to, with_each_filter,
};

with_each_filter!(
    a_retry_after_a_timeout,
    retries_that_meet_in_one_batch,
    a_replay_under_other_tokens,
    a_producers_retries,
    a_manual_resend_of_rows_older_than_weir,
    a_replay_of_recent_rows_older_than_weir,
    a_replay_after_weir_restarted,
    rows_resent_after_a_truncate_are_stored,
);

fn a_retry_after_a_timeout(filter: Filter) {
    let groups = Topic::new(1).groups(12);
    check(filter, &[], &[&groups[..6], &groups[6..], &groups[..3]]);
}

fn retries_that_meet_in_one_batch(filter: Filter) {
    let groups = Topic::new(2).groups(3);
    check(filter, &[], &[&[&groups[..]; 4].concat()]);
}

/// The replay begins with rows that are stored, and runs on into new ones.
fn a_replay_under_other_tokens(filter: Filter) {
    let groups = Topic::new(3).groups(64);
    let replayed = traffic::replay(&groups[16..], 50);
    check(filter, &[], &[&groups[..24], &groups[24..48], &replayed]);
}

/// Twins within one INSERT, within one batch, and in two batches.
fn a_producers_retries(filter: Filter) {
    let groups = Topic::new(4).groups_with_retries(6);
    check(filter, &[], &[&groups[..5], &groups[5..]]);
}

fn a_manual_resend_of_rows_older_than_weir(filter: Filter) {
    let mut topic = Topic::new(5);
    let old = topic.old_rows(600, 13);
    let resend = [Group::by_hand(old.clone())];
    check(filter, &old[100..500], &[&topic.groups(2), &resend, &topic.groups(2), &resend]);
}

/// Unlike the 13-day-old rows, these are within the filter's horizon.
fn a_replay_of_recent_rows_older_than_weir(filter: Filter) {
    let groups = Topic::new(6).groups(24);
    let replayed = traffic::replay(&groups[8..], 30);
    check(filter, &rows_of(&groups[..16]), &[&replayed[..4], &replayed[4..]]);
}

/// Stores `history` before weir first runs, then sends the batches with a flush after each.
fn check(filter: Filter, history: &[Event], batches: &[&[Group]]) {
    let bed = Bed::forgetful(filter);
    let groups = batches.concat();
    let sent = rows_of(&groups);
    let expected = distinct(history.iter().chain(&sent));
    let repeats = (history.len() + sent.len() - expected.len()) as u64;
    assert_eq!(duplicates_without_weir(&bed, history, &groups), repeats);
    assert!(repeats > 0);

    bed.events.load(&bed.server, Format::JsonEachRow, history);
    let weir = bed.weir(HOLD_BATCHES);
    for batch in batches {
        deliver(&weir, batch);
    }

    bed.assert_holds(Format::JsonEachRow, &expected);
    let counted = ["received", "stored", "duplicate"].map(|outcome| rows_counted(&weir, outcome));
    assert_eq!(counted, [sent.len() as u64, sent.len() as u64 - repeats, repeats]);
}

/// Shows that the server would not have caught the duplicates by itself.
fn duplicates_without_weir(bed: &Bed, history: &[Event], groups: &[Group]) -> u64 {
    let direct = bed.direct_table();
    direct.set_dedup_window(&bed.server, 1);
    direct.load(&bed.server, Format::JsonEachRow, history);
    insert_all(&Sink::new(bed.server.http_port(), Client::V1).database(direct.database()), groups);
    direct.duplicates(&bed.server)
}

fn deliver(weir: &Weir, groups: &[Group]) {
    insert_all(&sink_to(weir), groups);
    weir.flush();
}

fn a_replay_after_weir_restarted(filter: Filter) {
    let bed = Bed::forgetful(filter);
    let weir = bed.weir("");
    let groups = Topic::new(7).groups(24);
    deliver(&weir, &groups[..16]);
    assert!(weir.terminate().success());
    weir.restart();
    deliver(&weir, &traffic::replay(&groups, 30));
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

/// The filter still has the fingerprints, but only the table can call a row a duplicate.
fn rows_resent_after_a_truncate_are_stored(filter: Filter) {
    let bed = Bed::forgetful(filter);
    let weir = bed.weir("");
    let groups = Topic::new(8).groups(4);
    deliver(&weir, &groups);
    bed.server.query("TRUNCATE TABLE events");
    bed.server.query("TRUNCATE TABLE report");
    deliver(&weir, &groups);
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

#[test]
fn a_replay_while_redis_is_down_and_comes_back_empty() {
    let bed = Bed::forgetful(Filter::Redis);
    let redis = bed.redis.as_ref().unwrap();
    let weir = bed.weir("");
    let groups = Topic::new(9).groups(24);
    deliver(&weir, &groups[..16]);
    assert_ne!(redis.command(&["DBSIZE"]), "0", "weir does not use Redis");

    redis.kill();
    insert_all(&sink_to(&weir), &traffic::replay(&groups, 30));
    redis.restart();
    weir.flush();
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

/// weir may store such data or refuse it, but may not hand it to the server unchecked.
#[test]
fn other_formats_are_no_way_around_the_key() {
    let bed = Bed::forgetful(Filter::InProcess);
    let weir = bed.weir("");
    let groups = Topic::new(10).groups(2);
    deliver(&weir, &groups[..1]);
    let copies = ["CSV", "TSV", "Values", "Native", "Parquet"].map(|format| {
        (format, bed.server.query_bytes(&format!("SELECT * FROM events FORMAT {format}")))
    });
    deliver(&weir, &groups[1..]);

    let sink = sink_to(&weir);
    for (format, data) in copies {
        let reply = weir.send(&sink.insert_request("events", format, &data));
        if let Err(refusal) = reply.into_result() {
            assert!(refusal.message.starts_with("Code: "), "{format}: {refusal}");
        }
        weir.flush();
        assert_eq!(bed.events.duplicates(&bed.server), 0, "{format}");
    }
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}
