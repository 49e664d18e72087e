//! The Native reader and writer of `weir-columns`, against the server's.

use weir_columns::Block;
use weir_columns::native::{Framing, write_block};

use crate::generate::{Generator, SCALARS};
use crate::oracle::{Table, block, query, scale};

fn as_row_binary(block: &Block) -> Vec<u8> {
    let mut out = Vec::new();
    for row in 0..block.rows() {
        block.columns.iter().for_each(|column| column.write_cell(row, &mut out));
    }
    out
}

/// Reads the table as Native, writes it back, and compares each step through RowBinary.
#[track_caller]
fn round_trip(table: &Table) {
    let (stored, read) = (table.dump("RowBinary", &[]), block(&table.dump("Native", &[])));
    let about = table.describe("Native", &[], &[]);
    assert!(read.rows() > 0 && as_row_binary(&read) == stored, "misread\n{about}");
    let mut written = Vec::new();
    write_block(&read, Framing::Plain, &mut written);
    table.load("Native", &[], &written).unwrap_or_else(|error| panic!("{error}\n{about}"));
    assert!(table.dump("RowBinary", &[]) == stored, "miswritten\n{about}");
}

#[test]
fn every_type_survives_a_round_trip() {
    let composites = [
        "Array(LowCardinality(String))",
        "Array(Array(LowCardinality(Nullable(String))))",
        "Map(LowCardinality(String), LowCardinality(Nullable(FixedString(12))))",
        "Map(String, Array(Tuple(LowCardinality(Date), Nullable(UUID), LowCardinality(String))))",
        "MultiPolygon",
        "LineString",
        "SimpleAggregateFunction(anyLast, LowCardinality(String))",
    ];
    let mut generator = Generator::new(0);
    for name in SCALARS.iter().chain(&composites) {
        let nullable = if composites.contains(name) { "UInt8" } else { name };
        let table = Table::new(&format!("a {name}, b Array(Nullable({nullable}))"));
        table.fill(&mut generator);
        round_trip(&table);
    }
    for _ in 0..20 * scale() {
        let table = Table::new(&generator.columns());
        table.fill(&mut generator);
        round_trip(&table);
    }
}

#[test]
fn dictionaries_of_each_index_width_survive_a_round_trip() {
    for keys in [1, 254, 255, 256, 257, 65_534, 65_535, 65_536, 65_537] {
        let table = Table::new(
            "a Array(LowCardinality(Nullable(String))), empty Array(LowCardinality(String))",
        );
        let array = format!("arrayPushBack(arrayMap(n -> toString(n), range({keys})), NULL)");
        query(&format!("INSERT INTO {} SELECT {array}, []", table.name), &[]);
        round_trip(&table);
    }
}
