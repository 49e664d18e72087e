//! Rows of numbers, dates and times that crowd around the boundaries.

use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::date;
use jiff::tz::TimeZone;
use weir_columns::{Block, Field};

/// The first rows hold everyday values, for which every key must have an answer.
pub const EVERYDAY_ROWS: usize = 100;
const DAY: i64 = 86_400;

/// Each column's name, type, and value for a time in seconds and some random bits.
type Source = (&'static str, &'static str, fn(i64, i64) -> i64);
const COLUMNS: &[Source] = &[
    ("d", "Date", |time, _| time.div_euclid(DAY).clamp(0, 65_535)),
    ("d32", "Date32", |time, _| time.div_euclid(DAY)),
    ("t", "DateTime", |time, _| time.clamp(0, u32::MAX.into())),
    ("tk", "DateTime('Asia/Kathmandu')", |time, _| time.clamp(0, u32::MAX.into())),
    ("t3", "DateTime64(3)", millis),
    ("t6", "DateTime64(6, 'Europe/Berlin')", |time, bits| millis(time, bits) * 1000 + 7),
    ("nt", "Nullable(DateTime)", |time, _| time.clamp(0, u32::MAX.into())),
    ("s", "Int64", |time, _| time),
    ("ms", "UInt64", millis),
    ("f", "Float64", |time, bits| (millis(time, bits) as f64 / 1000.0).to_bits() as i64),
    ("i8", "Int8", |_, bits| bits),
    ("u8", "UInt8", |_, bits| bits),
    ("i16", "Int16", |_, bits| bits),
    ("u16", "UInt16", |_, bits| bits),
    ("i32", "Int32", |_, bits| bits),
    ("u32", "UInt32", |_, bits| bits),
    ("i64", "Int64", |_, bits| bits),
    ("u64", "UInt64", |_, bits| bits),
    ("n.x", "Nullable(Int16)", |_, bits| bits),
    ("low `c`", "LowCardinality(UInt32)", |_, bits| bits),
];

fn millis(time: i64, bits: i64) -> i64 {
    time * 1000 + [0, 1, 500, 999][bits as usize % 4]
}

/// The last column, `row`, numbers the rows.
pub fn block(zone: &str) -> Block {
    let rng = &mut Rng::with_seed(7);
    let fields =
        COLUMNS.iter().map(|(name, type_name, _)| (*name, *type_name)).chain([("row", "UInt32")]);
    let mut block = Block::new(
        fields.map(|(name, type_name)| Field::new(name, type_name).unwrap()).collect::<Vec<_>>(),
    );
    for (row, time) in times(zone, rng).into_iter().enumerate() {
        let bits = if row < EVERYDAY_ROWS { rng.i64(1..100) } else { edgy_bits(rng) };
        let values = COLUMNS.iter().map(|(_, _, value)| value(time, bits)).chain([row as i64]);
        for ((field, column), value) in block.fields.iter().zip(&mut block.columns).zip(values) {
            if field.type_name.starts_with("Nullable") && rng.u8(..8) == 0 {
                column.push_default(&field.data_type);
            } else {
                column.push_scalar(
                    &value.to_le_bytes()[..field.data_type.non_null().width().unwrap()],
                );
            }
        }
    }
    block
}

fn edgy_bits(rng: &mut Rng) -> i64 {
    match rng.u8(..3) {
        0 => rng.i64(..) >> rng.u8(..64),
        1 => rng.i64(-300..300),
        _ => {
            (1_i64 << rng.choice([7, 8, 15, 16, 31, 32, 63]).unwrap()).wrapping_add(rng.i64(-2..=1))
        }
    }
}

fn times(zone: &str, rng: &mut Rng) -> Vec<i64> {
    let zone = TimeZone::get(zone).unwrap();
    let midnight =
        |year, month, day| zone.to_timestamp(date(year, month, day).into()).unwrap().as_second();
    let new_year = midnight(2025, 1, 1);
    let mut times: Vec<_> =
        (0..EVERYDAY_ROWS).map(|_| new_year + rng.i64(-30 * DAY..30 * DAY)).collect();

    let mut edges = vec![0, 65_535, 4 * DAY, 1 << 31, 1 << 32, 65_536 * DAY, new_year];
    edges.extend([
        midnight(1970, 1, 2),
        midnight(2024, 3, 1),
        midnight(2024, 12, 30),
        midnight(1900, 1, 1),
    ]);
    edges.push(midnight(2300, 1, 1));
    for year in [2018, 2090] {
        let changes = zone.following(Timestamp::from_second(midnight(year, 1, 1)).unwrap());
        edges.extend(changes.take(2).map(|change| change.timestamp().as_second()));
    }
    for edge in edges {
        times.extend((-12..=12).flat_map(|step| [edge + step * 900 - 1, edge + step * 900]));
        times.extend((0..15).map(|_| edge + rng.i64(-2 * DAY..2 * DAY)));
    }
    times.extend((0..200).map(|_| rng.i64(0..1 << 32)));
    times.extend((0..100).map(|_| rng.i64(-3_000_000_000..12_000_000_000)));
    times
}
