//! weir works with exactly the grants that the manual gives its account.

use weir_testbed::events::{EventsTable, Format};
use weir_testbed::traffic::{Topic, rows_of};
use weir_testbed::{ClickHouse, Weir, manual};

use super::one_row;
use crate::common::{Bed, GUARDED, HOLD_BATCHES, WEIR, counter, insert_all, rows_counted, sink_to};
use crate::twins::sql;

/// The manual's grants for a table, as an XML user has them.
fn least_grants_xml(table: &str) -> String {
    let xml =
        |grant: &String| format!("<query>{}</query>", grant.strip_suffix(" TO weir").unwrap());
    manual::least_grants(table).iter().map(xml).collect()
}

#[test]
fn the_least_grants_of_the_manual_are_enough() {
    let grants = ["default.events", "default.plain"].map(least_grants_xml).concat();
    let account = format!("<weir><password>pw</password><grants>{grants}</grants></weir>");
    let bed = Bed::on(ClickHouse::builder().server_xml(GUARDED).users_xml(&account));
    bed.events.set_dedup_window(&bed.server, 1);
    bed.server.query(
        "CREATE TABLE plain (id UInt32, s String DEFAULT 'none') ENGINE MergeTree ORDER BY id \
         SETTINGS non_replicated_deduplication_window = 100",
    );
    bed.server.query("CREATE VIEW counted AS SELECT count() FROM events");
    let login = "user = \"weir\"\npassword = \"pw\"\n";
    let toml = [&bed.server.weir_config(), login, HOLD_BATCHES, &bed.events.weir_config()].concat();
    let weir = Weir::start(WEIR, &toml);
    let run = |request| weir.send(&request).into_result().unwrap().text();

    let groups = Topic::new(1).groups(6);
    let (rows, repeat) =
        (rows_of(&groups), one_row("plain").param("insert_deduplication_token", "t"));
    for _ in 0..2 {
        insert_all(&sink_to(&weir), &groups);
        run(repeat.clone());
        let seen = run(sql("SELECT * FROM counted").basic_auth("sink", "sink-secret"));
        assert_eq!(seen.trim(), rows.len().to_string(), "a read of a view waits for its rows");
        weir.flush();
        assert!(counter(&weir, "weir_blocks_total") > 0 || rows_counted(&weir, "duplicate") > 0);
        weir.restart();
    }
    bed.assert_holds(Format::JsonEachRow, &rows);
    assert_eq!(bed.server.query("SELECT count() FROM plain"), "1");
    let log = weir.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    writes_are_weirs(&bed.server, &bed.events);
}

fn writes_are_weirs(server: &ClickHouse, events: &EventsTable) {
    server.query("SYSTEM FLUSH LOGS");
    let writers = server.query(&format!(
        "SELECT DISTINCT user FROM system.query_log WHERE written_rows > 0 AND has(tables, '{}')",
        events.name()
    ));
    assert_eq!(writers, "weir");
}
