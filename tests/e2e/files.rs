//! Files that only the server can read, and that are many times `max_insert_bytes`.

use crate::commands::beside;
use crate::twins::{Twins, compress, encoded, insert, keyed};

const LIMITS: &str = "[limits]\nmax_insert_bytes = '256KiB'\n";
const TABLE: &str = "(id UInt64, note String, tags Array(UInt16), amount Decimal(12, 2) DEFAULT 7, \
                     twice UInt64 DEFAULT id * 2) ENGINE MergeTree ORDER BY id";
const ROWS: u64 = 30_000;

/// No format can compress it to under 3 MB.
fn file(twins: &Twins, format: &str, columns: &str) -> Vec<u8> {
    let note = "arrayStringConcat(arrayMap(n -> hex(sipHash128(number, n)), range(6)))";
    let sql = format!(
        "SELECT number AS id, {note} AS note, {columns} FROM numbers({ROWS}) FORMAT {format}"
    );
    let file = twins.bed.server.query_bytes(&sql);
    assert!(file.len() > 10 * (256 << 10), "{format} has {} bytes", file.len());
    file
}

#[track_caller]
fn assert_same(twins: &Twins, table: &str) {
    twins.weir.flush();
    let [direct, behind] = ["direct", "behind"].map(|database| {
        twins.bed.server.query(&format!(
            "SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM {database}.{table}"
        ))
    });
    assert_eq!(behind, direct, "{table}");
    assert!(direct.starts_with(&format!("{ROWS}\t")), "{direct}");
}

#[test]
fn each_goes_into_a_keyed_table_once() {
    let formats = ["Parquet", "Arrow", "ArrowStream", "ORC", "Avro"];
    let twins = Twins::start(
        &(LIMITS.to_owned() + &String::from_iter(formats.map(|name| keyed(name, &["id"])))),
    );
    for format in formats {
        twins.create(format, TABLE);
        let data = file(
            &twins,
            format,
            "[toUInt16(number)] AS tags, if(number % 3 = 0, NULL, number) AS twice",
        );
        let cut = insert(format, format, &data[..data.len() / 2 + 1]).param("database", "behind");
        assert_ne!(twins.weir.send(&cut).status, 200, "half of {format}");
        assert_eq!(twins.count("weir_inserts_total", format), 0);
        assert_eq!(
            twins.agree(
                &insert(format, format, &*data)
                    .param("input_format_avro_allow_missing_fields", "1")
            ),
            None,
            "{format}"
        );
        if format == "Parquet" {
            let again = encoded(insert(format, format, compress("zstd", &data)), "zstd");
            twins
                .weir
                .send(&again.params(&[("database", "behind"), ("limit", "5")]))
                .into_result()
                .unwrap();
            assert_eq!(twins.weir.metric("weir_rows_total", &[("outcome", "received")]), 2 * ROWS);
        }
        assert_same(&twins, format);
    }
}

#[test]
fn a_small_file_that_parses_to_much_goes_in_too() {
    let twins = Twins::start(&(LIMITS.to_owned() + &keyed("t", &["id"])));
    twins.create("t", TABLE);
    let sql = format!(
        "SELECT number AS id, repeat('x', 1100) AS note FROM numbers({ROWS}) FORMAT Parquet"
    );
    let data = twins.bed.server.query_bytes(&sql);
    assert!(data.len() < 256 << 10);
    assert_eq!(twins.agree(&insert("t", "Parquet", data)), None);
    assert_same(&twins, "t");
}

#[test]
fn one_that_fails_midway_is_safe_to_send_again() {
    let twins = Twins::start(&format!("{LIMITS}{}journal_quota = '2MiB'\n", keyed("t", &["id"])));
    twins.create("t", TABLE);
    let request = insert("t", "Parquet", file(&twins, "Parquet", "[1] AS tags"));
    beside(&twins.weir, &["pause", "behind.t"]).exits(0);
    let reply = twins.weir.send(&request.clone().param("database", "behind"));
    assert!(
        reply.exception_code() == Some(319) && reply.text().contains("Send it again"),
        "{}",
        reply.text()
    );
    beside(&twins.weir, &["resume", "behind.t"]).exits(0);
    assert_eq!(twins.agree(&request), None);
    assert_same(&twins, "t");
    assert!(twins.weir.metric("weir_rows_total", &[("outcome", "duplicate")]) > 0);
}

#[test]
fn under_merge_a_column_that_the_file_lacks_keeps_its_value() {
    let twins = Twins::start(&format!("{LIMITS}{}on_conflict = 'merge'\n", keyed("t", &["id"])));
    twins.create("t", TABLE);
    twins.bed.server.query("INSERT INTO behind.t VALUES (5, 'old', [1], 2.5, 3)");
    let request =
        insert("t", "Parquet", file(&twins, "Parquet", "[9] AS tags")).param("database", "behind");
    twins.weir.send(&request).into_result().unwrap();
    twins.weir.flush();
    let rows = twins
        .bed
        .server
        .query("SELECT tags, amount, twice FROM behind.t WHERE id IN (5, 6) ORDER BY id");
    assert_eq!(rows, "[9]\t2.5\t3\n[9]\t7\t12");
}
