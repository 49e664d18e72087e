//! What the filter keeps, in Redis and in the process, whatever the rows' dates.

use super::*;

const YEAR_2100_MS: u64 = 4_102_444_800_000;

#[test]
fn stray_dates_leave_no_state_and_do_not_hold_up_the_stream() {
    let columns = "(ms UInt64, id UInt64, amount UInt64, at DateTime64(6) MATERIALIZED now64(6))";
    // The first INSERT fills a batch, so the second must wait for another round.
    let section = format!("{TIMED}\nhorizon = '1h'\nmax_delay = '50ms'\nmax_rows = 43");
    let rig = Rig::start(&[("t", &format!("{columns} {BY_DAY}"), &section)], "");
    let (now, mut stream) = (now_ms(), Stream::default());
    let year = (1..=40).map(|step| now - step * 9 * DAY_MS);
    // Holds the first round until both are acknowledged.
    rig.redis.freeze();
    rig.send(0, "t", &stream.rows([0, YEAR_2100_MS].into_iter().chain(year).chain([now])));
    rig.send(0, "t", &stream.rows([now]));
    rig.redis.thaw();
    wait_until("all rows", || rig.rows_counted("stored", "t") == stream.ids);

    let arrivals = rig.query("SELECT id FROM t ORDER BY at");
    let place = |id: &str| arrivals.lines().position(|line| line == id).unwrap();
    assert_eq!(place("42"), 0, "the live row of the strays' own batch comes first");
    assert!(place("43") < 43, "the next batch's live row waited for all strays");

    rig.deliver(1, "t", &format!("0,0,7\n{YEAR_2100_MS},1,7\n"));
    rig.assert_holds("t", stream.ids);

    // Only the present and the minutes ahead have slices. Each ends an hour after its minute.
    let slices = rig.redis.run("KEYS *:slice:*");
    assert!(slices.lines().count() >= 10, "{slices}");
    for key in slices.lines() {
        let start = key.rsplit(':').next().unwrap().parse::<u64>().unwrap() / 4 * MINUTE_MS;
        assert!((now - MINUTE_MS..now_ms() + 11 * MINUTE_MS).contains(&start), "{key}");
        let expires: u64 = rig.redis.command(&["PEXPIRETIME", key]).parse().unwrap();
        assert!(expires.abs_diff(start + 61 * MINUTE_MS) < MINUTE_MS / 2, "{key}");
    }
}

/// Each table's mirrors would fit the budget, and those of all three do not.
#[test]
fn the_mirrors_of_all_tables_share_one_budget() {
    const BUDGET: u64 = 256 << 10;
    let definition = &format!("{COLUMNS} ENGINE MergeTree ORDER BY id");
    let tables = ["a", "b", "c"].map(|name| (name, &**definition, UNTIMED));
    let rig = Rig::start(&tables, "[limits]\nfilter_memory = '256KiB'\n");
    let mirror_bytes = || rig.weirs[0].metric("weir_filter_mirror_bytes", &[]);
    let mut streams = tables.map(|(table, ..)| (table, Stream::default()));
    for (table, stream) in &mut streams {
        rig.await_warm(table, || stream.rows([0]));
        rig.deliver(0, table, &stream.rows(0..7000));
        assert!((7000 * 8..=BUDGET).contains(&mirror_bytes()), "{}", mirror_bytes());
    }
    assert!(mirror_bytes() > BUDGET * 3 / 4);
    // A mirror that had to go is read again.
    for (table, stream) in &mut streams {
        let before = rig.count("suspects", table);
        rig.deliver(0, table, &stream.rows(0..500));
        assert_eq!(rig.count("suspects", table), before, "{table}");
        rig.deliver(0, table, &stream.inserts.concat());
        rig.assert_holds(table, stream.ids);
    }
}
