//! Rows that are removed or added without weir's knowledge.

use super::*;

#[test]
fn the_table_has_the_last_word() {
    let definition = &format!("{COLUMNS} {BY_DAY}");
    let verified = format!("{TIMED}\nverify = 'all'");
    let tables = [
        ("timed", &**definition, TIMED),
        ("untimed", definition, UNTIMED),
        ("verified", definition, &verified),
    ];
    let rig = Rig::start(&tables, "");
    removed_rows_can_be_sent_again(&rig, "timed");
    removed_rows_can_be_sent_again(&rig, "untimed");
    assert_eq!(twins_of_another_writers_row(&rig, "untimed"), "2", "outside the guarantees");
    assert_eq!(twins_of_another_writers_row(&rig, "verified"), "1");
    assert_eq!(rig.redis.run("KEYS *verified*:slice:*"), "");
}

fn removed_rows_can_be_sent_again(rig: &Rig, table: &str) {
    let (now, mut stream) = (now_ms(), Stream::default());
    rig.await_warm(table, || stream.rows([now; 10]));
    rig.deliver(0, table, &stream.rows([now - 2 * DAY_MS; 10]));
    let today = rig.query(&format!("SELECT toYYYYMMDD(toDateTime({now} / 1000))"));
    for (which, removal) in [
        format!("TRUNCATE TABLE {table}"),
        format!("DELETE FROM {table} WHERE id % 2 = 0"),
        format!("ALTER TABLE {table} DELETE WHERE id % 3 = 0 SETTINGS mutations_sync = 1"),
        format!("ALTER TABLE {table} DROP PARTITION {today}"),
    ]
    .iter()
    .enumerate()
    {
        rig.query(removal);
        let left = rig.bed.server.query_u64(&format!("SELECT count() FROM {table}"));
        assert!(left < stream.ids, "{removal}");
        let dropped = rig.rows_counted("duplicate", table);
        rig.deliver(which % 2, table, &stream.inserts.concat());
        rig.assert_holds(table, stream.ids);
        assert_eq!(rig.rows_counted("duplicate", table) - dropped, left, "{removal}");
    }
}

/// How often the table holds a row that was stored directly, and then sent to weir.
fn twins_of_another_writers_row(rig: &Rig, table: &str) -> String {
    let now = now_ms();
    rig.deliver(0, table, &format!("{now},1000000,7\n"));
    rig.query(&format!("INSERT INTO {table} VALUES ({now}, 1000001, 7)"));
    rig.deliver(0, table, &format!("{now},1000001,7\n"));
    rig.query(&format!("SELECT count() FROM {table} WHERE id = 1000001"))
}
