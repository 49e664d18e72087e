//! What an acknowledgement is worth when weir or ClickHouse stops.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use weir_testbed::events::{Event, Format, Key};
use weir_testbed::traffic::{Group, PARTITIONS, Topic, rows_of};
use weir_testbed::{Sink, SinkError, Weir, wait_until};

use crate::common::{Bed, Filter, HOLD_BATCHES, insert_all, sink_to, with_each_filter};

const KILLS: usize = 24;
/// Several batches long, so that a kill can fall on any step of a delivery.
const UPTIME_MS_MAX: u64 = 500;
const POLL_PAUSE: Duration = Duration::from_millis(80);

with_each_filter!(sigkill_at_random_moments_under_load, sigkill_while_the_server_commits);

fn sigkill_at_random_moments_under_load(filter: Filter) {
    let bed = Bed::forgetful(filter);
    let weir = bed.weir("[batch]\nmax_delay = \"100ms\"\n");
    let load = Load::default();
    let sent = load.run_during(&sink_to(&weir), || {
        for kill in 0..KILLS {
            let acknowledged = load.acknowledged();
            wait_until("an acknowledgement", || load.acknowledged() > acknowledged);
            // Otherwise a slow machine would only ever kill weir before its first delivery.
            if kill % 6 == 0 {
                let rows = bed.events.rows(&bed.server);
                wait_until("a delivery", || bed.events.rows(&bed.server) > rows);
            }
            thread::sleep(Duration::from_millis(RandomState::new().hash_one(kill) % UPTIME_MS_MAX));
            assert_eq!(weir.exit_status(), None, "weir ended by itself");
            weir.restart();
        }
    });
    assert_kept_once(&bed, &weir, &sent);
}

/// The INSERT outlives the weir that sent it, and may commit after the next has looked.
fn sigkill_while_the_server_commits(filter: Filter) {
    let bed = Bed::forgetful(filter);
    bed.server.query("ALTER TABLE events ADD CONSTRAINT slow CHECK sleep(2) = 0");
    let weir = bed.weir("");
    let group = Topic::new(1).group();
    sink_to(&weir).insert(&group).unwrap();
    wait_until("weir's INSERT to be held by the constraint", || {
        let held = "SELECT count() FROM system.processes \
                    WHERE query_kind = 'Insert' AND written_rows > 0";
        bed.server.query_u64(held) > 0
    });
    weir.restart();
    weir.flush();
    wait_for_inserts_to_end(&bed);
    bed.assert_table_holds(Format::JsonEachRow, &group.rows);
}

#[test]
fn rows_that_only_the_journal_holds_survive_sigkill() {
    let bed = Bed::new();
    let weir = bed.weir(HOLD_BATCHES);
    let groups = Topic::new(2).groups(8);
    insert_all(&sink_to(&weir), &groups);
    weir.kill();
    assert_eq!(bed.events.rows(&bed.server), 0);
    weir.restart();
    weir.flush();
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

#[test]
fn rows_acknowledged_while_clickhouse_is_down_arrive_later() {
    let bed = Bed::forgetful(Filter::InProcess);
    let weir = bed.weir("");
    let groups = Topic::new(3).groups(8);
    insert_all(&sink_to(&weir), &groups[..2]);
    weir.flush();
    bed.server.kill();
    insert_all(&sink_to(&weir), &groups);
    bed.server.restart();
    weir.flush();
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

#[test]
fn sigterm_under_load_ends_cleanly_and_loses_nothing() {
    let bed = Bed::forgetful(Filter::InProcess);
    let weir = bed.weir("[batch]\nmax_delay = \"100ms\"\n");
    let load = Load::default();
    let sent = load.run_during(&sink_to(&weir), || {
        wait_until("a delivery", || bed.events.rows(&bed.server) > 0);
        let status = weir.terminate();
        assert!(status.success(), "weir ended with {status}");
        weir.restart();
    });
    let stored = assert_kept_once(&bed, &weir, &sent);
    bed.assert_holds(Format::JsonEachRow, &stored);
}

#[test]
fn sigterm_delivers_the_open_batch() {
    let bed = Bed::new();
    let weir = bed.weir(HOLD_BATCHES);
    let groups = Topic::new(4).groups(8);
    insert_all(&sink_to(&weir), &groups);
    assert!(weir.terminate().success());
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

#[test]
fn with_ack_commit_a_reply_means_that_the_table_has_the_rows() {
    let bed = Bed::forgetful(Filter::InProcess);
    // An early reply would come long before this lets the rows in.
    bed.server.query("ALTER TABLE events ADD CONSTRAINT slow CHECK sleep(0.3) = 0");
    let weir = bed.weir("[batch]\nack = \"commit\"\nmax_delay = \"200ms\"\n");
    let sink = sink_to(&weir);
    let groups = Topic::new(5).groups(3);
    for (index, group) in groups.iter().enumerate() {
        sink.insert(group).unwrap();
        assert_eq!(bed.events.rows(&bed.server), rows_of(&groups[..=index]).len() as u64);
    }
    sink.insert(&groups[0]).expect("a duplicate is acknowledged too");
    weir.kill();
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}

/// The sink's tasks, one to a partition.
#[derive(Default)]
struct Load {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

struct Sent {
    group: Group,
    is_acknowledged: bool,
}

/// Ends the load even if the faults panic, since the scope would wait for it for ever.
struct EndOnDrop<'a>(&'a Load);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl Load {
    fn acknowledged(&self) -> usize {
        self.acknowledged.load(Ordering::Relaxed)
    }

    fn run_during(&self, sink: &Sink, faults: impl FnOnce()) -> Vec<Sent> {
        thread::scope(|scope| {
            let end = EndOnDrop(self);
            let spawn = |number| scope.spawn(move || self.task(sink, number));
            let tasks: Vec<_> = (0..PARTITIONS).map(spawn).collect();
            faults();
            drop(end);
            tasks.into_iter().flat_map(|task| task.join().unwrap()).collect()
        })
    }

    /// Even tasks send an unanswered INSERT again, as the sink does. Odd ones move on, which shows
    /// what is left of it.
    fn task(&self, sink: &Sink, number: usize) -> Vec<Sent> {
        let mut topic = Topic::new(number as u64);
        let mut sent: Vec<Sent> = Vec::new();
        while !self.is_over.load(Ordering::Relaxed) {
            let retry = sent.pop_if(|last| !last.is_acknowledged && number.is_multiple_of(2));
            let mut group = retry.map_or_else(|| topic.group(), |last| last.group);
            // Each task has a topic of its own, whose tokens would collide with the others'.
            group.position = Some((number, sent.len() * group.rows.len()));
            let failure = sink.insert(&group).err();
            assert!(failure.as_ref().is_none_or(SinkError::is_retriable), "{failure:?}");
            let is_acknowledged = failure.is_none();
            self.acknowledged.fetch_add(is_acknowledged.into(), Ordering::Relaxed);
            sent.push(Sent { group, is_acknowledged });
            thread::sleep(POLL_PAUSE);
        }
        sent
    }
}

/// Asserts that each acknowledged INSERT is stored, any other whole or not at all, and no row
/// twice. Returns the stored rows.
fn assert_kept_once(bed: &Bed, weir: &Weir, sent: &[Sent]) -> Vec<Event> {
    weir.flush();
    wait_for_inserts_to_end(bed);
    let keys = bed.server.query("SELECT settle_ms, id, rev FROM events");
    let keys: HashSet<&str> = keys.lines().collect();
    let is_stored = |row: &&Event| {
        let Key { settle_ms, id, rev } = &row.key;
        keys.contains(format!("{settle_ms}\t{id}\t{rev}").as_str())
    };
    let mut stored = Vec::new();
    for Sent { group, is_acknowledged } in sent {
        let found = group.rows.iter().filter(is_stored).count();
        if *is_acknowledged || found > 0 {
            let token = group.token();
            assert_eq!(found, group.rows.len(), "{token:?}, acknowledged: {is_acknowledged}");
            stored.extend_from_slice(&group.rows);
        }
    }
    bed.assert_table_holds(Format::JsonEachRow, &stored);
    stored
}

fn wait_for_inserts_to_end(bed: &Bed) {
    wait_until("the server's INSERTs to end", || {
        bed.server.query_u64("SELECT count() FROM system.processes WHERE query_kind = 'Insert'")
            == 0
    });
}
