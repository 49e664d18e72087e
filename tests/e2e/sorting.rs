//! Each INSERT of weir's holds one partition, already in the order of the sorting key.

use weir_testbed::events::{Event, EventsTable, Format, Generator};
use weir_testbed::traffic::{DAY_MS, Group};
use weir_testbed::{ClickHouse, wait_until};

use crate::common::{Bed, HOLD_BATCHES, insert_all, sink_to};

#[test]
fn across_midnight_in_utc() {
    check_across_midnight("UTC", "today()");
}

#[test]
fn across_midnight_east_of_utc() {
    check_across_midnight("Asia/Shanghai", "today()");
}

/// The zone is half an hour off the others, and this day had 25 hours in it.
#[test]
fn across_midnight_on_the_day_the_clocks_go_back() {
    check_across_midnight("America/St_Johns", "toDate('2025-11-03')");
}

/// Sends rows from around both ends of the day before `date`, as one batch.
fn check_across_midnight(time_zone: &str, date: &str) {
    let bed = Bed::on(ClickHouse::builder().time_zone(time_zone));
    let [start_ms, end_ms] = [1, 0].map(|days| {
        bed.server.query_u64(&format!("SELECT toUnixTimestamp(toDateTime({date} - {days})) * 1000"))
    });
    // UTC's midnight falls within the day, and must not split it.
    let rows = rows_around(&[end_ms, end_ms / DAY_MS * DAY_MS, start_ms]);

    let direct = bed.direct_table();
    // The counters cannot tell a view's blocks from its table's.
    for table in [&bed.events, &direct] {
        bed.server.query(&format!("DROP VIEW {}.report", table.database()));
    }
    direct.load(&bed.server, Format::JsonEachRow, &rows);
    assert_eq!(writes(&bed, &direct), Writes { inserts: 1, blocks: 3, already_sorted: 0 });

    let weir = bed.weir(HOLD_BATCHES);
    let groups: Vec<_> = rows.chunks(19).map(|rows| Group::by_hand(rows.to_vec())).collect();
    insert_all(&sink_to(&weir), &groups);
    weir.flush();

    // The server splits an INSERT by `_partition_id`. Had weir put any row with another
    // partition's, there would be more blocks than INSERTs, or more than three of each.
    assert_eq!(writes(&bed, &bed.events), Writes { inserts: 3, blocks: 3, already_sorted: 3 });
    assert_eq!(new_parts(&bed, &bed.events), rows_by_partition(&bed, &direct));
    bed.assert_table_holds(Format::JsonEachRow, &rows);
}

/// Rows in no order on both sides of each instant. Some tie in `settle_ms`, and some in `id` too.
fn rows_around(instants_ms: &[u64]) -> Vec<Event> {
    let mut generator = Generator::new(1);
    let mut rows = Vec::new();
    for &instant_ms in instants_ms {
        rows.extend(generator.rows(300, instant_ms + 1000));
        for offset_ms in [1000, 999, 1, 0, -1, -999, -1000].repeat(4) {
            rows.push(generator.event(instant_ms.saturating_add_signed(offset_ms)));
        }
    }
    rows
}

#[derive(Debug, PartialEq, Eq)]
struct Writes {
    inserts: u64,
    blocks: u64,
    already_sorted: u64,
}

/// The counters of the INSERTs that wrote rows, from `system.query_log`. Those in `system.events`
/// also count the server's own logs.
fn writes(bed: &Bed, table: &EventsTable) -> Writes {
    let sum = |expression: &str| {
        bed.server.query_u64(&format!(
            "SELECT sum({expression}) FROM system.query_log \
             WHERE type = 'QueryFinish' AND query_kind = 'Insert' AND written_rows > 0 \
             AND has(tables, '{}')",
            table.name()
        ))
    };
    // The server logs the end of a query after it has replied.
    wait_until("every row's INSERT to be logged", || {
        bed.server.query("SYSTEM FLUSH LOGS");
        sum("written_rows") >= table.rows(&bed.server)
    });
    Writes {
        inserts: sum("1"),
        blocks: sum("ProfileEvents['MergeTreeDataWriterBlocks']"),
        already_sorted: sum("ProfileEvents['MergeTreeDataWriterBlocksAlreadySorted']"),
    }
}

fn new_parts(bed: &Bed, table: &EventsTable) -> String {
    bed.server.query(&format!(
        "SELECT partition_id, rows FROM system.part_log \
         WHERE database = '{}' AND table = 'events' AND event_type = 'NewPart' ORDER BY ALL",
        table.database()
    ))
}

fn rows_by_partition(bed: &Bed, table: &EventsTable) -> String {
    let name = table.name();
    bed.server.query(&format!("SELECT _partition_id, count() FROM {name} GROUP BY 1 ORDER BY 1"))
}
