//! Key expressions and sorting, checked against a real ClickHouse.

mod key_text;
mod keys;
mod samples;
mod sorting;

use weir_columns::native::{self, Framing};
use weir_columns::{Block, Cursor};
use weir_testbed::ClickHouse;

/// The result of a query that yields one block.
fn select(server: &ClickHouse, sql: &str) -> Block {
    let bytes = server.query_bytes(&format!("{sql} FORMAT Native"));
    native::read_block(&mut Cursor::new(&bytes), Framing::Plain).unwrap()
}

fn insert(server: &ClickHouse, table: &str, block: &Block, settings: &[(&str, &str)]) {
    let mut body = Vec::new();
    native::write_block(block, Framing::Plain, &mut body);
    server.insert(&format!("INSERT INTO {table} FORMAT Native"), settings, &body).unwrap();
}

/// A column of `system.tables`.
fn printed(server: &ClickHouse, table: &str, column: &str) -> String {
    server
        .query(&format!("SELECT {column} FROM system.tables WHERE name = '{table}' FORMAT TSVRaw"))
}
