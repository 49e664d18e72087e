//! A block that weir has sorted is one that the server need not sort.

use weir_columns::KeyExpr;
use weir_testbed::{ClickHouse, Version, wait_until};

use crate::{insert, printed, select};

const FLOATS: &str = "[nan, -nan, inf, -inf, 0., -0., 1.5, -1.5, 1e-30, -1e30][r % 10 + 1]";
const STRINGS: &str = "arrayStringConcat(arrayMap(i -> char([0, 1, 97, 255][cityHash64(r, i) % 4 + 1]), range(r % 4)))";
const WIDE: &str = "bitShiftLeft(toInt256(toInt8(r)), r % 31 * 8)";

/// Each type, and an expression over the random number `r` that is cast to it.
const TYPES: &[(&str, &str)] = &[
    ("Int8", "r"),
    ("UInt8", "r"),
    ("Int16", "r"),
    ("UInt16", "r"),
    ("Int32", "r"),
    ("UInt32", "r"),
    ("Int64", "r"),
    ("UInt64", "r"),
    ("Int128", WIDE),
    ("UInt128", WIDE),
    ("Int256", WIDE),
    ("UInt256", WIDE),
    ("Bool", "r % 2"),
    ("BFloat16", FLOATS),
    ("Float32", FLOATS),
    ("Float64", FLOATS),
    ("Decimal(9, 2)", "toInt16(r) / 8"),
    ("Decimal(18, 4)", "toInt32(r) / 8"),
    ("Decimal(20, 8)", "toInt32(r) / 8"),
    ("Decimal(76, 40)", "toInt64(r)"),
    ("String", STRINGS),
    ("FixedString(3)", STRINGS),
    ("UUID", "reinterpretAsUUID(sipHash128(r))"),
    ("IPv4", "toUInt32(r)"),
    ("IPv6", "sipHash128(r)"),
    ("Enum8('z' = -100, 'a' = 0, 'm' = 100)", "['a', 'm', 'z'][r % 3 + 1]"),
    ("Enum16('z' = -300, 'a' = 255, 'm' = 256)", "['a', 'm', 'z'][r % 3 + 1]"),
    ("Date", "toUInt16(r)"),
    ("Date32", "toDate32(0) + toInt16(r) % 20000"),
    ("DateTime", "toUInt32(r)"),
    ("DateTime64(3)", "toInt32(r) / 8"),
    ("Time", "toInt16(r)"),
    ("Time64(3)", "toInt16(r) / 8"),
    ("LowCardinality(String)", STRINGS),
    ("LowCardinality(Nullable(String))", "nullIf(toString(r % 12), '3')"),
    ("Nullable(Int8)", "if(r % 5 = 0, NULL, r)"),
    ("Nullable(Float64)", "[NULL, nan, inf, -0., 0., -1.][r % 6 + 1]"),
    ("Array(Int8)", "arrayMap(i -> cityHash64(r, i) % 3 - 1, range(r % 4))"),
    ("Array(String)", r"arrayMap(i -> ['', '\0', 'a'][cityHash64(r, i) % 3 + 1], range(r % 4))"),
    (
        "Array(Nullable(Float32))",
        "arrayMap(i -> [NULL, nan, 0, 1][cityHash64(r, i) % 4 + 1], range(r % 3))",
    ),
    ("Array(Array(UInt8))", "arrayMap(i -> range(cityHash64(r, i) % 3), range(r % 4))"),
    ("Tuple(String, Int8)", r"(repeat('\0', r % 3), toInt8(r))"),
    ("Tuple(a Nullable(UInt8), b Array(UInt8))", "(nullIf(r % 3, 1), range(r % 4))"),
    (
        "Map(String, UInt8)",
        "mapFromArrays(arrayMap(i -> toString(cityHash64(r, i) % 2), range(r % 3)), range(r % 3))",
    ),
    ("Point", "(r % 3, toInt8(r))"),
];

/// Inserts a block sorted and shuffled, labelled for the query log.
///
/// The second column breaks ties, and so exposes values that only one side takes for equal.
fn insert_both(server: &ClickHouse, type_name: &str, value: &str, order: &str) {
    let reverse = if order.contains("DESC") { ", allow_experimental_reverse_key = 1" } else { "" };
    server.query(&format!(
        "CREATE OR REPLACE TABLE sorted (x {type_name}, y UInt32) ENGINE = MergeTree \
         ORDER BY ({order}) SETTINGS allow_nullable_key = 1{reverse}"
    ));
    let shuffled = select(
        server,
        &format!(
            "WITH cityHash64(number) AS r SELECT CAST({value} AS {type_name}) AS x, \
             toUInt32(intHash64(r)) AS y FROM numbers(500)"
        ),
    );
    // Only the statement is sure to show `DESC`.
    let text = if order.contains("DESC") {
        order.to_owned()
    } else {
        printed(server, "sorted", "sorting_key")
    };
    let keys = KeyExpr::parse(&text, "UTC").unwrap().sort_keys(&shuffled).unwrap();
    let mut rows: Vec<_> = (0..shuffled.rows()).collect();
    keys.sort(&mut rows);
    for (label, block) in [("sorted", &shuffled.take(&rows)), ("shuffled", &shuffled)] {
        insert(
            server,
            "sorted",
            block,
            &[("log_comment", &format!("{label}: {type_name} by {order}"))],
        );
    }
}

#[test]
fn every_type_sorts_as_on_the_server() {
    let server = ClickHouse::shared();
    let mut cases = Vec::new();
    for column in TYPES.iter().filter(|(name, _)| server.version().has_type(name)) {
        cases.extend([(*column, "x, y"), (*column, "x DESC, y")]);
    }
    cases.extend([
        (("DateTime", "toUInt32(r)"), "toStartOfYear(x), -y"),
        (("Int32", "r"), "x % 5, intDiv(y, 1000) DESC, x"),
        (("Nullable(Float64)", FLOATS), "-x * 2, y / 3"),
    ]);
    // 24.8 has no descending keys.
    cases.retain(|(_, order)| server.version() > Version::V24_8 || !order.contains("DESC"));
    cases
        .iter()
        .for_each(|&((type_name, value), order)| insert_both(server, type_name, value, order));

    let (inserts, mut log) = (2 * cases.len(), String::new());
    // The server replies to an INSERT before it logs it.
    wait_until("the query log", || {
        server.query("SYSTEM FLUSH LOGS");
        log = server.query(
            "SELECT ProfileEvents['MergeTreeDataWriterBlocksAlreadySorted'], log_comment \
             FROM system.query_log WHERE type = 'QueryFinish' \
             AND has(tables, 'default.sorted') AND log_comment != ''",
        );
        log.lines().count() >= inserts
    });
    let expected = |line: &&str| line.starts_with("1\tsorted") || line.starts_with("0\tshuffled");
    let (right, wrong): (Vec<_>, Vec<_>) = log.lines().partition(expected);
    assert_eq!((right.len(), wrong), (inserts, Vec::new()));
}
