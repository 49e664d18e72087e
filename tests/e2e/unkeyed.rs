//! Tables without a key keep the protection against repeats that ClickHouse gives them.

use weir_testbed::http::Request;
use weir_testbed::{Redis, Weir, wait_until};

use crate::common::WEIR;
use crate::twins::{Twins, insert, sql};

const COLUMNS: &str = "(part UInt8, id UInt64) ENGINE MergeTree PARTITION BY part ORDER BY id";

fn with_window() -> Twins {
    let twins = Twins::start("");
    twins.create("u", &format!("{COLUMNS} SETTINGS non_replicated_deduplication_window = 1000"));
    twins
}

fn rows(data: &str) -> Request {
    insert("u", "CSV", data).param("async_insert", "0")
}

fn with_token(token: &str, data: &str) -> Request {
    rows(data).param("insert_deduplication_token", token)
}

#[test]
fn repeats_are_dropped_as_clickhouse_drops_them() {
    let twins = with_window();
    let undeduplicated = [("deduplicate_insert", "disable"), ("insert_deduplicate", "0")];
    let requests = [
        with_token("a", "1,1\n1,2\n"),
        with_token("b", "1,1\n1,2\n"),
        rows("1,3\n2,3\n"),
        rows("1,4\n").params(&twins.bed.server.known_settings(&undeduplicated)),
        sql(
            "INSERT INTO u SETTINGS insert_deduplication_token = 'c', async_insert = 0 VALUES (1, 5)",
        ),
    ];
    // Within one batch, in a later batch, and after a restart.
    for (copies, restart, stored) in [(2, false, 9), (1, true, 10), (1, false, 11)] {
        for request in (0..copies).flat_map(|_| &requests) {
            assert_eq!(twins.agree(request), None);
        }
        assert_eq!(twins.same_rows("u"), stored);
        assert_eq!(twins.unsure("u"), 0);
        if restart {
            twins.weir.restart();
        }
    }
    twins.agree(&with_token("a", "1,1\n1,2\n3,1\n"));
    assert_eq!(twins.same_rows("u"), 12, "a token covers only the partitions that it came with");
}

#[test]
fn without_a_window_every_repeat_is_stored() {
    let twins = Twins::start("");
    twins.create("u", COLUMNS);
    for _ in 0..3 {
        twins.agree(&with_token("a", "1,1\n"));
    }
    assert_eq!((twins.same_rows("u"), twins.count("weir_blocks_total", "u")), (3, 1));
}

#[test]
fn a_truncated_table_takes_the_same_insert_again() {
    let twins = with_window();
    twins.agree(&with_token("a", "1,1\n"));
    twins.agree(&sql("TRUNCATE TABLE u"));
    twins.agree(&with_token("a", "1,2\n"));
    assert_eq!(twins.same_rows("u"), 1);

    for database in ["direct", "behind"] {
        twins.bed.server.query(&format!("TRUNCATE TABLE {database}.u"));
    }
    twins.agree(&with_token("other", "1,9\n"));
    twins.weir.flush();
    twins.agree(&with_token("a", "1,2\n"));
    assert_eq!(twins.same_rows("u"), 2, "truncated behind weir's back");
}

#[test]
fn a_token_that_comes_again_with_other_rows_is_a_dead_letter() {
    let twins = with_window();
    twins.agree(&with_token("a", "1,1\n"));
    twins.agree(&with_token("a", "1,2\n1,3\n"));
    assert_eq!(twins.same_rows("u"), 1);
    assert_eq!(twins.weir.metric("weir_rows_total", &[("outcome", "dead_lettered")]), 2);
}

#[test]
fn instances_that_share_redis_drop_each_others_repeats() {
    let (twins, redis) = (with_window(), Redis::start());
    let toml = twins.bed.server.weir_config() + &redis.weir_config();
    for _ in 0..2 {
        let weir = Weir::start(WEIR, &toml);
        for request in [with_token("a", "1,1\n"), rows("1,2\n")] {
            weir.send(&request.param("database", "behind")).into_result().unwrap();
        }
        weir.flush();
        assert_eq!(twins.bed.server.query("SELECT count() FROM behind.u"), "2");
    }
}

#[test]
fn a_dropped_table_gives_up_its_place_and_its_directory() {
    let twins = Twins::start("[limits]\nmax_tables = 1\n");
    ["first", "u"].iter().for_each(|table| twins.create(table, COLUMNS));
    twins.agree(&insert("first", "CSV", "1,1"));
    twins.agree(&rows("1,1"));
    assert_eq!(twins.weir.metric("weir_unbatched_inserts_total", &[("reason", "max_tables")]), 1);

    let directory = twins.weir.data_dir().join("tables/behind.first");
    assert!(directory.exists());
    twins.agree(&sql("DROP TABLE first"));
    wait_until("the table's directory to go", || !directory.exists());
    twins.agree(&rows("1,2"));
    assert_eq!(twins.count("weir_inserts_total", "u"), 1);
    twins.weir.restart();
    assert_eq!(twins.same_rows("u"), 2);
}
