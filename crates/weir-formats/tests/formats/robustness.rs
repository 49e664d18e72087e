//! Whatever the bytes, a decoder returns, and within its limit.

use std::sync::Arc;

use weir_columns::native::{Framing, write_block};
use weir_columns::{Field, KeyExpr};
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
        assert_eq!(unsure.reason.label(), "too_large", "{format:?}");
    }
}

#[test]
fn the_limit_is_the_size_of_the_block() {
    let decode = |max| decode_one("Array(String)", Format::Values, b"(['abc', '']), ([])", max);
    let bytes = decode(BYTES_MAX).unwrap().block.byte_size();
    assert!(decode(bytes).is_ok());
    assert_eq!(decode(bytes - 1).unwrap_err().reason.label(), "too_large");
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

/// Unoptimised, and in a quarter of the stack that weir's threads have.
#[test]
fn the_deepest_type_and_the_deepest_json_fit_a_small_stack() {
    let nest = |open: &str, inside: &str, close: &str, depth: usize| {
        format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
    };
    let deepest = move || {
        let type_name = nest("Array(", "String", ")", 31);
        assert!(Field::new("a", &format!("Array({type_name})")).is_err());
        let decode = |format, body: &[u8]| decode_one(&type_name, format, body, BYTES_MAX).unwrap();
        let json = format!("[{}]", nest("[", &nest("{\"k\":", "1", "}", 99), "]", 31));
        let block = decode(Format::JsonCompactEachRow, json.as_bytes()).block;
        assert_eq!((block.fields[0].data_type.depth(), block.longest_string()), (31, 99 * 6 + 1));
        decode(Format::Values, format!("({})", nest("[", "''", "]", 31)).as_bytes());
        let (mut cells, mut native) = (Vec::new(), Vec::new());
        block.columns[0].write_cell(0, &mut cells);
        write_block(&block, Framing::Plain, &mut native);
        assert_eq!(decode(Format::RowBinary, &cells).block, block);
        assert_eq!(decode(Format::Native, &native).block, block);
        let keys = KeyExpr::parse("a", "UTC").unwrap().sort_keys(&block.take(&[0, 0])).unwrap();
        assert_eq!(keys.of(0), keys.of(1));
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn a_predicted_key_is_only_a_guess() {
    let fields = ["a", "ab", r"a\\", r"a\"].map(|name| Field::new(name, "UInt8").unwrap());
    let layout = Layout::new(Arc::from(fields), vec![Fill::TypeDefault; 4], "UTC");
    let settings = settings(&[]);
    for (object, expected) in [
        (r#"{"a":1,"ab":2,"a\\":3}"#, Some([1, 2, 0, 3])),
        (r#"{"ab":1,"abc":2,"a" :3,"a\\\\":4}"#, Some([3, 1, 4, 0])),
        (r#"{"a":1,"ab":2,"a":3}"#, None),
        (r#"{"\u0061":1,"a":2}"#, None),
        (r#"{"a":1,}"#, None),
    ] {
        // The second round meets what the first has learned.
        for _ in 0..2 {
            let body = format!("{object:80}");
            let rows = decode(Format::JsonEachRow, body.as_bytes(), &layout, &settings, BYTES_MAX);
            let cell = |rows: &Rows, at: usize| rows.block.columns[at].integer(0, false).unwrap();
            let cells = rows.ok().map(|rows| [0, 1, 2, 3].map(|at| cell(&rows, at)));
            assert_eq!(cells, expected, "{object}");
        }
    }
}
