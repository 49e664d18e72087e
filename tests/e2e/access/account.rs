//! weir works with exactly the grants that the manual gives its account.

use std::fs;

use weir_testbed::events::{EventsTable, Format};
use weir_testbed::installed::workspace_root;
use weir_testbed::traffic::{Topic, rows_of};
use weir_testbed::{ClickHouse, Weir};

use super::one_row;
use crate::common::{Bed, HOLD_BATCHES, WEIR, counter, insert_all, rows_counted, sink_to};
use crate::twins::sql;

/// As a managed service has it. Otherwise every user may read the system tables.
const GUARDED: &str = "<access_control_improvements><select_from_system_db_requires_grant>true\
    </select_from_system_db_requires_grant></access_control_improvements>";

/// The statements in the first block of SQL under the heading, as an XML user has them.
fn grants_in_manual(heading: &str) -> String {
    let manual = fs::read_to_string(workspace_root().join("docs/security.md")).unwrap();
    let section = manual.split_once(heading).expect(heading).1;
    let block = section.split("```").nth(1).unwrap().strip_prefix("sql\n").unwrap();
    let grant = |line: &str| format!("<query>{}</query>", line.split_once(" TO weir;").unwrap().0);
    block.lines().filter(|line| line.starts_with("GRANT")).map(grant).collect()
}

#[test]
fn the_least_grants_of_the_manual_are_enough() {
    let least = grants_in_manual("## weir's account");
    let unkeyed = least.replace("default.events", "default.plain");
    let account = format!("<weir><password>pw</password><grants>{least}{unkeyed}</grants></weir>");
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
