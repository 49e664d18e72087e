//! The tables that the suites fill. ClickHouse computes the rows that each must end with.

use anyhow::{Result, ensure};
use weir_testbed::{ClickHouse, Weir};

pub struct Table {
    /// Each column's name and type, and its value in row `number`.
    columns: &'static [(&'static str, &'static str, &'static str)],
    pub rows: u64,
    /// The INSERTs that succeed, the repeated one included.
    pub inserts: u64,
    repeated_rows: u64,
}

/// Text that every format has to escape.
const AWKWARD: &str = r#"concat('it''s "é"\t\\', toString(number))"#;

/// Four batches of 100 rows.
pub const PAYMENTS: Table = Table {
    columns: &[
        ("id", "UInt32", "number"),
        ("name", "String", AWKWARD),
        ("amount", "Decimal(18, 2)", "concat(toString(number), '.25')"),
        ("currency", "LowCardinality(String)", "'EUR'"),
        ("at", "DateTime('UTC')", "1767225600 + number"),
        ("note", "Nullable(String)", "if(number % 2, 'odd', NULL)"),
        ("tags", "Array(String)", "['a', toString(number)]"),
    ],
    rows: 400,
    inserts: 5,
    repeated_rows: 100,
};

/// A batch of 2,048 rows and one of 8,192 on each of four channels.
pub const ORDERS: Table = Table {
    columns: &[
        ("id", "Int64", "number"),
        ("account", "UInt64", "number * 1000003"),
        ("shop", "Int32", "number % 1000"),
        ("quantity", "Int16", "number % 100 - 50"),
        ("status", "Int8", "number % 5"),
        ("price", "Decimal(18, 2)", "toDecimal64(number * 101, 2) / 100"),
        ("fee", "Decimal(38, 6)", "-toDecimal128(number, 6) / 1000000"),
        ("rate", "Float64", "number / 4"),
        ("currency", "String", "'EUR'"),
        ("country", "FixedString(2)", "'DE'"),
        ("reference", "String", "concat('order-', toString(number))"),
        ("remark", "Nullable(String)", AWKWARD),
        ("ordered", "Date", "toDate('2026-01-01') + number % 28"),
        ("due", "Date", "toDate('2026-01-31') + number % 28"),
        ("created", "DateTime", "1767225600 + number"),
        ("updated", "DateTime", "1767225600 + 2 * number"),
    ],
    rows: 40_960,
    inserts: 9,
    repeated_rows: 2048,
};

impl Table {
    pub fn definition(&self, name: &str) -> String {
        let columns =
            self.columns.iter().map(|(column, type_name, _)| format!("{column} {type_name}"));
        let columns = Vec::from_iter(columns).join(", ");
        format!("CREATE TABLE clients.{name} ({columns}) ENGINE MergeTree ORDER BY id")
    }

    pub fn check_rows(&self, name: &str, server: &ClickHouse) -> Result<()> {
        let values = self
            .columns
            .iter()
            .map(|(_, type_name, value)| format!("CAST({value} AS {type_name})"));
        let values = Vec::from_iter(values).join(", ");
        let expected = format!("SELECT {values} FROM numbers({}) ORDER BY number", self.rows);
        let expected = server.query(&expected);
        let stored = server.query(&format!("SELECT * FROM clients.{name} ORDER BY id"));
        for (stored, expected) in stored.lines().zip(expected.lines()) {
            ensure!(stored == expected, "a row is\n{stored}\nin place of\n{expected}");
        }
        let count = stored.lines().count() as u64;
        ensure!(count == self.rows, "{count} rows are stored in place of {}", self.rows);
        let kept = server.query_u64(&format!("SELECT count() FROM clients.{name}_refused"));
        ensure!(kept == 0, "{kept} rows of a refused INSERT are stored");
        Ok(())
    }

    pub fn check_batching(&self, name: &str, weir: &Weir) -> Result<()> {
        let table = ("table", &*format!("clients.{name}"));
        for (metric, labels, expected) in [
            ("weir_inserts_total", &[table][..], self.inserts),
            ("weir_blocks_total", &[table], 1),
            ("weir_rows_total", &[table, ("outcome", "duplicate")], self.repeated_rows),
            ("weir_unbatched_inserts_total", &[table], 0),
            ("weir_server_parsed_inserts_total", &[table], 0),
        ] {
            let value = weir.metric(metric, labels);
            ensure!(value == expected, "{metric} {labels:?} is {value} in place of {expected}");
        }
        Ok(())
    }
}
