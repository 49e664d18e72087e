//! Whatever the bytes, a decoder returns, and within its limit.

use std::sync::Arc;

use weir_columns::Field;
use weir_formats::{Fill, Format, Layout, Rows, Settings, Unsure, decode};

use crate::generate::Generator;
use crate::oracle::{BYTES_MAX, Table, scale, settings};

pub const FORMATS: &str =
    "Native RowBinary RowBinaryWithNames RowBinaryWithNamesAndTypes JSONEachRow
    JSONCompactEachRow JSONCompactEachRowWithNamesAndTypes CSV CSVWithNames TSV
    TSVWithNamesAndTypes Values";

fn survive(format: Format, body: &[u8], layout: &Layout, settings: &Settings) {
    if let Ok(rows) = decode(format, body, layout, settings, BYTES_MAX) {
        assert!(rows.block.columns.iter().all(|column| column.len() == rows.block.rows()));
    }
}

#[test]
fn prefixes_damage_and_noise_cause_no_panic() {
    let settings = settings(&[]);
    for seed in 0..15 * scale() as u64 {
        println!("seed {seed}");
        let mut generator = Generator::new(seed);
        let table = Table::new(&generator.columns());
        table.fill(&mut generator);
        for name in FORMATS.split_whitespace() {
            let (format, body) = (Format::from_name(name).unwrap(), table.dump(name, &[]));
            (0..body.len()).for_each(|cut| survive(format, &body[..cut], &table.layout, &settings));
            let mut damaged = body.clone();
            for round in 0..200 {
                damaged = generator.damage(if round % 4 == 0 { &body } else { &damaged });
                let noise: Vec<_> = (0..round % 40).map(|_| generator.rng.u8(..)).collect();
                for format in [format, Format::RowBinaryWithDefaults] {
                    survive(format, &damaged, &table.layout, &settings);
                    survive(format, &noise, &table.layout, &settings);
                }
            }
        }
    }
}

fn decode_one(type_name: &str, format: Format, body: &[u8], max: usize) -> Result<Rows, Unsure> {
    let fields = Arc::from([Field::new("a", type_name).unwrap()]);
    let layout = Layout::new(fields, vec![Fill::TypeDefault], "UTC");
    decode(format, body, &layout, &settings(&[]), max)
}

/// Each of these would take 1 GB.
#[test]
fn a_small_body_cannot_expand_past_the_limit() {
    let (wide, count) = ("FixedString(100000)", 10_000);
    let array = format!("Array(Nullable({wide}))");
    let many = |item: &str| vec![item; count].join(",");
    let varint = b"\x90\x4E";
    for (type_name, format, body) in [
        (wide, Format::JsonEachRow, many("{}").into_bytes()),
        (wide, Format::Csv, vec![b'\n'; count]),
        (wide, Format::RowBinaryWithDefaults, vec![1; count]),
        (wide, Format::Native, [b"\x01", &varint[..], b"\x01z\x05UInt8", &vec![0; count]].concat()),
        (&array, Format::RowBinary, [&varint[..], &vec![1; count]].concat()),
        (&array, Format::JsonCompactEachRow, format!("[[{}]]", many("null")).into_bytes()),
        (&array, Format::Values, format!("([{}])", many("''")).into_bytes()),
    ] {
        let unsure = decode_one(type_name, format, &body, 1 << 20).unwrap_err();
        assert_eq!(unsure.reason, "too_large", "{format:?}");
    }
}

#[test]
fn the_limit_is_the_size_of_the_block() {
    let decode = |max| decode_one("Array(String)", Format::Values, b"(['abc', '']), ([])", max);
    let bytes = decode(BYTES_MAX).unwrap().block.byte_size();
    assert!(decode(bytes).is_ok());
    assert_eq!(decode(bytes - 1).unwrap_err().reason, "too_large");
}

#[test]
fn deep_json_and_endless_unknown_fields_are_bounded() {
    let deep = format!("{{\"z\":{}", "[".repeat(1_000_000));
    assert!(decode_one("String", Format::JsonEachRow, deep.as_bytes(), BYTES_MAX).is_err());
    let long = "x".repeat(1000);
    let unknown: String = (0..1000).map(|index| format!("{{\"{index}{long}\":1}}")).collect();
    let rows = decode_one("String", Format::JsonEachRow, unknown.as_bytes(), BYTES_MAX).unwrap();
    assert_eq!((rows.skipped.len(), rows.skipped[0].len()), (64, 256));
}
