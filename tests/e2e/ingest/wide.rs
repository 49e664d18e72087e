//! A column that no row names takes neither memory nor room in the journal.

use std::path::Path;

use super::{TABLES, insert_into};
use crate::twins::{Twins, insert, keyed};

const ROWS: usize = 4_000;

fn bytes_under(path: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata().unwrap() {
        metadata if metadata.is_dir() => bytes_under(&entry.path()),
        metadata => std::os::unix::fs::MetadataExt::blocks(&metadata) * 512,
    };
    std::fs::read_dir(path).unwrap().map(|entry| size(entry.unwrap())).sum()
}

#[test]
fn rows_that_name_two_of_700_columns_stay_small() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let columns = String::from_iter((0..700).map(|at| format!("c{at} Nullable(Float64), ")));
    let rest = "n UInt8 DEFAULT 7, twice UInt64 DEFAULT id * 2, e Enum8('a' = 1)";
    let data = |part: usize, format: &str| {
        let (first, select) = (part * ROWS, "SELECT number AS id, number / 2 AS c350");
        twins
            .bed
            .server
            .query_bytes(&format!("{select} FROM numbers({first}, {ROWS}) FORMAT {format}"))
    };
    for table in TABLES {
        twins.create(table, &format!("(id UInt64, {columns}{rest}) ENGINE MergeTree ORDER BY id"));
        // The last row names a column that all before it lack.
        let json =
            [data(1, "JSONEachRow"), b"{\"id\":1000000,\"c1\":1,\"n\":2,\"twice\":3}".into()];
        for request in [
            insert_into(&format!("{table} (id, c350) FORMAT CSV"), data(0, "CSV")),
            insert(table, "JSONEachRow", json.concat()),
            insert(table, "Parquet", data(2, "Parquet")),
        ] {
            assert_eq!(twins.agree(&request), None);
        }
        assert_eq!(twins.unsure(table), 1);
        let with_enum = String::from_iter((0..ROWS).map(|row| format!("{},a\n", 3 * ROWS + row)));
        assert_eq!(twins.agree(&insert(table, "CSVWithNames", format!("id,e\n{with_enum}"))), None);
        assert_eq!(twins.unsure(table), 1);
    }
    // In full, the rows of each INSERT would take 25 MB.
    let (journal, memory) = (bytes_under(&twins.weir.data_dir()), twins.weir.peak_memory());
    assert!(journal < 12 << 20 && memory < 120 << 20, "{journal} on disk, {memory} in memory");
    twins.weir.flush();
    for table in TABLES {
        let [direct, behind] = ["direct", "behind"].map(|database| {
            twins.bed.server.query(&format!(
                "SELECT count(), sum(id * c350), count(c1), count(c2), sum(n), sum(twice), \
                 sum(toInt8(e)) FROM {database}.{table}"
            ))
        });
        assert_eq!(behind, direct);
    }
}
