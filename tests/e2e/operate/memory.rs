//! The backlogs of many tables drain within one budget.

use weir_testbed::http::Request;
use weir_testbed::{Weir, wait_until};

use super::rig::{COLUMNS, PLAIN, Rig};
use crate::common::{HOLD_BATCHES, WEIR};

const TABLES: usize = 12;
const INSERTS: u64 = 20;
const ROWS: u64 = 32;
const ROW_BYTES: usize = 16 << 10;
/// All of `memory`, of which delivery has half. The backlog is 120 MiB.
const GROWTH_BYTES_MAX: u64 = 64 << 20;

#[test]
fn many_backlogs_drain_within_the_memory_budget() {
    let keys = (0..TABLES).step_by(2).map(|at| format!("[tables.'DB.t{at}']\nkey = ['id']\n"));
    let toml = String::from_iter(keys) + HOLD_BATCHES + "[limits]\nmemory = '64MiB'\n";
    let rig = Rig::with("memory", &toml, |toml| Weir::start(WEIR, toml));
    let tables = Vec::from_iter((0..TABLES).map(|at| format!("t{at}")));
    rig.weir.admin(&Request::post("/pause"));
    for table in &tables {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN}"));
        let query = format!("INSERT INTO {} FORMAT RowBinary", rig.name(table));
        // A varint length of 2^14.
        let row =
            |id: u64| [&id.to_le_bytes()[..], &[0; 4], &[128, 128, 1], &[b'w'; ROW_BYTES]].concat();
        for first in (0..INSERTS).map(|insert| insert * ROWS) {
            let body = Vec::from_iter((first..first + ROWS).map(row)).concat();
            rig.weir
                .send(&Request::post("/").param("query", &query).body(body))
                .into_result()
                .unwrap();
        }
    }
    rig.weir.restart();
    let before = rig.weir.peak_memory();
    rig.weir.admin(&Request::post("/resume"));
    wait_until("the backlogs to drain", || rig.weir.admin(&Request::post("/flush")).status == 200);
    let growth = rig.weir.peak_memory() - before;
    println!("the peak grew by {} MiB", growth >> 20);
    assert!(growth < GROWTH_BYTES_MAX);
    for table in &tables {
        let rows = INSERTS * ROWS;
        assert_eq!(rig.books(table), [rows, rows, 0, 0, 0, 0]);
        let counts = rig.sql(&format!("SELECT count(), uniqExact(id) FROM DB.{table}"));
        assert_eq!(counts, format!("{rows}\t{rows}"));
    }
}
