//! When the table is asked, and how often.

use super::*;

#[test]
fn a_steady_stream_makes_no_lookups_and_a_replay_few() {
    let by_day = &format!("{COLUMNS} {BY_DAY}");
    let unrelated = &format!("{COLUMNS} ENGINE MergeTree ORDER BY (amount, intHash32(id), ms)");
    let tables = [
        ("live", &**by_day, TIMED),
        ("lagging", by_day, TIMED),
        ("untimed", by_day, UNTIMED),
        ("unsorted", unrelated, TIMED),
    ];
    let rig = Rig::start(&tables, "");
    for (table, ..) in tables {
        let start = now_ms() - if table == "lagging" { 60 * MINUTE_MS } else { 0 };
        let mut stream = Stream::default();
        rig.await_warm(table, || stream.rows([start; 100]));
        // A filter with `time` has a slice a minute, and warms those that the stream will reach.
        let slices = || rig.redis.run(&format!("KEYS weir:{{t:default.{table}}}:slice:*"));
        let is_warm = |key: &str| rig.redis.command(&["GETRANGE", key, "1", "1"]) == "w";
        wait_until("the slices ahead", || {
            rig.deliver(0, table, &stream.rows([start]));
            slices().lines().all(is_warm)
        });

        let before = rig.count("lookups", table);
        for step in 0..6 {
            let from = start + step * 40_000;
            rig.deliver(step as usize % 2, table, &stream.rows((from..).step_by(400).take(100)));
        }
        assert_eq!(rig.count("lookups", table), before, "lookups of {table}");

        stream.inserts.iter().for_each(|rows| rig.send(1, table, rows));
        rig.weirs[1].flush();
        assert_eq!(rig.rows_counted("duplicate", table), stream.ids, "{table}");
        rig.assert_holds(table, stream.ids);
    }

    // Two weeks old, stored without weir, and sent again in sixty INSERTs with ten new rows.
    let noon = (now_ms() / DAY_MS - 14) * DAY_MS + DAY_MS / 2;
    rig.query("TRUNCATE TABLE live");
    rig.query(&format!("INSERT INTO live SELECT {noon} + number, number, 7 FROM numbers(59990)"));
    let (before, mut stream) = (rig.count("lookups", "live"), Stream::default());
    for from in (noon..).step_by(1000).take(60) {
        rig.send(0, "live", &stream.rows(from..from + 1000));
    }
    rig.weirs[0].flush();
    assert_eq!(rig.count("lookups", "live") - before, 2);
    rig.assert_holds("live", 60_000);
}
