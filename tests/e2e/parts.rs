//! Few parts, with the values unchanged.

use std::sync::OnceLock;
use std::time::Instant;

use weir_testbed::events::Format;
use weir_testbed::http::Request;
use weir_testbed::traffic::{self, INSERTS_PER_SECOND, Topic, rows_of};
use weir_testbed::{Relay, Weir, clickhouse_section, wait_until};

use crate::common::{Bed, HOLD_BATCHES, WEIR, counter, insert_all, rows_counted, sink_to};

/// A part a second gives a ratio of 124. Over this long a run, that leaves room for the partial
/// batches at both ends and for the senders to fall some seconds behind.
const SECONDS: usize = 25;
/// Many more than the sink has, so that slow replies on a busy machine do not lower the rate.
const IN_FLIGHT_MAX: usize = 48;

#[test]
fn the_sinks_traffic_makes_a_hundred_times_fewer_parts() {
    let bed = Bed::alone();
    let weir = bed.weir("");
    let groups = Topic::new(1).groups(SECONDS * INSERTS_PER_SECOND);
    let first_reply = OnceLock::new();
    traffic::play(&sink_to(&weir), &groups, IN_FLIGHT_MAX, || {
        _ = first_reply.get_or_init(Instant::now)
    })
    .unwrap();
    let took = first_reply.get().unwrap().elapsed();
    let stored_before_flush = bed.events.rows(&bed.server);
    weir.flush();

    let (inserts, parts) = (groups.len() as u64, bed.events.new_parts(&bed.server));
    assert!(
        parts > 0 && parts * 100 <= inserts,
        "{inserts} INSERTs, due in {SECONDS} s and sent in {took:.1?}, made {parts} parts"
    );
    assert!(stored_before_flush > 0, "rows were held back until the flush");
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
    assert_eq!(counter(&weir, "weir_inserts_total"), inserts);
    assert_eq!(counter(&weir, "weir_unbatched_inserts_total"), 0);
    assert_eq!(counter(&weir, "weir_blocks_total"), parts);
}

#[test]
fn a_lone_insert_is_delivered_without_a_flush() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let group = Topic::new(2).group();
    sink_to(&weir).insert(&group).unwrap();
    wait_until("the rows to be delivered", || rows_counted(&weir, "stored") > 0);
    bed.assert_holds(Format::JsonEachRow, &group.rows);
}

#[test]
fn a_full_batch_does_not_wait_for_the_delay() {
    for limit in ["max_rows = 100", "max_bytes = \"40KiB\""] {
        let bed = Bed::new();
        let weir = bed.weir(&format!("{HOLD_BATCHES}{limit}\n"));
        let groups = Topic::new(3).groups(12);
        insert_all(&sink_to(&weir), &groups);
        wait_until("a full batch", || bed.events.rows(&bed.server) > 0);
        weir.flush();
        bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
    }
}

#[test]
fn a_block_that_is_encoded_in_parts_arrives_whole_and_compressed() {
    let bed = Bed::new();
    bed.server.query("CREATE TABLE t (a String, n UInt8, b String) ENGINE = MergeTree ORDER BY n");
    let relay = Relay::to(&[bed.server.native_port()]);
    let weir = Weir::start(WEIR, &clickhouse_section(&[(bed.server.http_port(), relay.port())]));
    let [a, b] = ["debit ", "credit "].map(|word| word.repeat(100_000));
    let insert = format!("INSERT INTO t FORMAT TSV\n{a}\t7\t{b}");
    weir.send(&Request::post("/").body(insert)).into_result().unwrap();
    weir.flush();
    assert_eq!(weir.metric("weir_blocks_total", &[("table", "default.t")]), 1);
    assert!((1..a.len()).contains(&relay.bytes_sent()));
    let stored = "SELECT a = repeat('debit ', 100000), n, b = repeat('credit ', 100000) FROM t";
    assert_eq!(bed.server.query(stored).trim(), "1\t7\t1");
}
