//! Rows are dropped as repeats or duplicates only where nothing tells them from the stored ones.

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Weir};

use crate::common::*;

/// Twin tables: `direct` is written without weir, and `proxied` through it.
struct Twins {
    server: ClickHouse,
    weir: Weir,
}

impl Twins {
    fn new(key: &str) -> Self {
        let bed = Bed::new();
        let config =
            weir_testbed::clickhouse_section(&[(bed.server.http_port(), bed.server.native_port())]);
        let weir = Weir::start(
            WEIR,
            &[&config, HOLD_BATCHES, &key.replace("default.t", "default.proxied")].concat(),
        );
        Self { server: bed.server, weir }
    }

    fn create(&self, definition: &str) {
        self.server.query(&format!("CREATE OR REPLACE TABLE direct {definition}"));
        execute(&self.weir, &format!("CREATE OR REPLACE TABLE proxied {definition}"));
    }

    fn insert(&self, rest: &str) {
        let request = |table| {
            Request::post("/")
                .param("async_insert", "0")
                .body(format!("INSERT INTO {table} {rest}"))
        };
        self.server.send(&request("direct")).into_result().expect(rest);
        self.weir.send(&request("proxied")).into_result().expect(rest);
    }

    /// Weir does not see it.
    fn alter(&self, action: &str) {
        self.weir.flush();
        for table in ["direct", "proxied"] {
            self.server.query(&format!("ALTER TABLE {table} {action}"));
        }
    }

    /// `query` has `{}` for the table. Returns what both answer.
    #[track_caller]
    fn agree(&self, query: &str) -> String {
        self.weir.flush();
        let [direct, proxied] =
            ["direct", "proxied"].map(|database| self.server.query(&query.replace("{}", database)));
        assert_eq!(proxied, direct);
        direct
    }
}

fn window(blocks: u64) -> String {
    format!("SETTINGS non_replicated_deduplication_window = {blocks}")
}

#[test]
fn the_files_of_a_dropped_partition_are_stored_again_and_no_others() {
    let twins = Twins::new(UNKEYED);
    for (engine, with_tokens) in
        [("SummingMergeTree", false), ("SummingMergeTree", true), ("MergeTree", false)]
    {
        twins.create(&format!(
            "(day UInt8, id UInt8, n UInt64) ENGINE = {engine} PARTITION BY day ORDER BY id {}",
            window(100)
        ));
        let send_files = || {
            for (name, rows) in
                ["(1, 1, 400), (1, 2, 200)", "(1, 1, 400)", "(2, 1, 1000)"].iter().enumerate()
            {
                let token = if with_tokens { name.to_string() } else { String::new() };
                twins.insert(&format!(
                    "SETTINGS insert_deduplication_token = '{token}' VALUES {rows}"
                ));
                twins.weir.flush();
            }
        };
        send_files();
        twins.alter("DROP PARTITION 1");
        for _ in 0..2 {
            send_files();
            assert_eq!(twins.agree("SELECT sum(n) FROM {}"), "2000", "{engine}");
        }
    }
}

#[test]
fn rows_that_the_server_completes_differently_each_time_are_no_repeats() {
    let twins = Twins::new(UNKEYED);
    for (default, rows) in
        [("DEFAULT generateUUIDv4()", "4"), ("DEFAULT reinterpretAsUUID(s)", "1")]
    {
        twins.create(&format!(
            "(id UInt8, s String, u UUID {default}) ENGINE = MergeTree ORDER BY id {}",
            window(100)
        ));
        (0..4).for_each(|_| twins.insert(r#"FORMAT JSONEachRow {"id": 1, "s": "click"}"#));
        assert_eq!(twins.agree("SELECT count() FROM {}"), rows);
        // Here the answer depends on the server's version.
        (0..4).for_each(|_| twins.insert("(id, s) VALUES (2, 'click')"));
        twins.agree("SELECT count() FROM {}");
    }
}

#[test]
fn a_repeat_without_a_token_is_dropped_only_within_the_window() {
    let twins = Twins::new(UNKEYED);
    for flushes in [false, true] {
        twins.create(&format!(
            "(id UInt8, p UInt8) ENGINE = MergeTree PARTITION BY p ORDER BY id {}",
            window(2)
        ));
        for id in [1, 2, 1, 3, 1, 1, 2, 3] {
            twins.insert(&format!("VALUES ({id}, 0)"));
            if flushes {
                twins.weir.flush();
            }
        }
        assert_eq!(twins.agree("SELECT count() FROM {} GROUP BY id ORDER BY id"), "2\n2\n2");
        // Older servers drop the partition that repeats, and newer ones only a whole INSERT.
        twins.insert("VALUES (7, 1), (8, 2)");
        twins.insert("VALUES (7, 1), (9, 2)");
        twins.agree("SELECT count() FROM {}");
    }
}

#[test]
fn a_row_that_differs_only_in_what_the_server_derives_is_a_correction() {
    let twins = Twins::new(KEYED);
    twins.create(
        "(id UInt8, raw String EPHEMERAL, n UInt8 MATERIALIZED toUInt8OrZero(raw), plain UInt8, \
         twice UInt8 DEFAULT id * 2, seen DateTime64(6) DEFAULT now64(6)) \
         ENGINE = ReplacingMergeTree ORDER BY id",
    );
    let steps = [
        ("(id, raw) VALUES (1, '5')", "5\t0\t2"),
        ("(id, raw) VALUES (1, '6')", "6\t0\t2"),
        ("(id, raw, plain, twice) VALUES (1, '6', 7, 8)", "6\t7\t8"),
        ("(id, raw, plain) VALUES (1, '6', 7)", "6\t7\t2"),
        ("(id, raw) VALUES (1, '6')", "6\t0\t2"),
        ("(id) VALUES (1)", "0\t0\t2"),
        ("(id, raw) VALUES (1, '8'), (1, '9')", "9\t0\t2"),
    ];
    for (insert, row) in steps {
        twins.insert(insert);
        assert_eq!(twins.agree("SELECT n, plain, twice FROM {} FINAL"), row, "{insert}");
    }
    twins.insert("(id, raw) VALUES (1, '09')");
    twins.weir.flush();
    assert_eq!(rows_counted(&twins.weir, "duplicate"), 1);
}
