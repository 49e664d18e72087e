//! Chosen inputs. A sure one is compared with the server, under old and new defaults.

use crate::oracle::{OLD, Params, Table, has_new_defaults};

const SURE: &str = "sure";

/// Each body with `SURE`, or with the reason for which it is unsure.
type Cases<'a> = &'a [(&'a [u8], &'a str)];

#[track_caller]
fn check_with(columns: &str, format: &str, params: Params<'_>, cases: Cases<'_>) {
    let table = Table::new(columns);
    for (body, expected) in cases {
        let outcome = table.check(format, params, body).map_or_else(|e| e.reason.label(), |_| SURE);
        assert_eq!(outcome, *expected, "{}", table.describe(format, params, body));
    }
}

#[track_caller]
fn check(columns: &str, format: &str, cases: Cases<'_>) {
    check_with(columns, format, &[], cases);
    check_with(columns, format, &[OLD], cases);
}

/// JSON values of one type, with `|` between them.
#[track_caller]
fn check_values(type_name: &str, params: Params<'_>, sure: &str, unsure: &str) {
    let table = Table::new(&format!("a {type_name}"));
    let body = |value: &str| format!("{{\"a\":{}}}", value.trim()).into_bytes();
    for value in sure.split_terminator('|') {
        table.check_sure("JSONEachRow", params, &body(value));
    }
    for value in unsure.split_terminator('|') {
        assert!(table.decode("JSONEachRow", params, &body(value)).is_err(), "{type_name} {value}");
    }
}

#[test]
fn numbers_are_sure_only_within_their_range() {
    let half = "57896044618658097711785492504343953926634992332820282019728792003956564819968";
    let full = "115792089237316195423570985008687907853269984665640564039457584007913129639936";
    for (type_name, sure, unsure) in [
        ("UInt8", r#"0|255|"7"|true|null"#, r#"256|007|"+1"|-1|-0|1.0|1e1|""|" 1""#),
        ("Int64", r#"-9223372036854775808|"9223372036854775807"|-0"#, "9223372036854775808"),
        ("Int256", &format!("-{half}"), half),
        ("UInt256", half, full),
        ("Decimal(5, 2)", r#"999.999|-1.239|"1e2"|0E-8|1234e-2|".5"|5."#, "1000|0.001e5|0e5"),
        ("Float64", r#"-0|0.1|1e308|"nan"|"-inf"|"Infinity"|1E+2"#, "1e400|1e-400|0x1p3|1e"),
        ("LowCardinality(Float32)", "0|-1.5", r#"-0|"nan""#),
        ("Bool", "true|false|1|0", r#"2|"true"|True"#),
    ] {
        check_values(type_name, &[], sure, unsure);
        check_values(type_name, &[OLD], sure, unsure);
    }
}

#[test]
fn strings_and_composites_in_json() {
    for (type_name, sure, unsure) in [
        ("String", r#"1.50|-1e5|true|{"a": [1, "}"]}|[]|"\/\u0000""#, r#""\ud83d"|"\q"|{a}|[1,]"#),
        ("FixedString(2)", r#"""|"é""#, r#""abc"|12"#),
        ("Enum8('2' = 1, 'b' = 2)", r#""2"|2|"b""#, r#""1"|3|"B"|null"#),
        ("UUID", r#""0123456789ABCDEF0123456789abcdef""#, r#""0123"|"""#),
        ("IPv4", r#""255.0.0.1""#, r#""256.0.0.1"|"1.2.3"|1"#),
        ("IPv6", r#""::"|"1.2.3.4"|"::FFFF:1.2.3.4""#, r#"":::"|"fe80::1%0""#),
        ("Array(UInt8)", "[null]|[ ]|null", r#"[1,,2]|1|"[1]""#),
        ("Map(UInt8, String) DEFAULT map(1, 'x')", r#"null|{"1":"a","1":null}"#, "{1:2}|[]"),
        (
            "Tuple(x UInt8, y String)",
            r#"{}|{"z":[],"y":""}|null"#,
            r#"[1,""]|{"x":1,"x":1}|{"X":1}"#,
        ),
        ("Tuple(x Enum8('a' = 1))", r#"{"x":"a"}"#, r#"{}|{"x":null}|null"#),
    ] {
        check_values(type_name, &[], sure, unsure);
        check_values(type_name, &[OLD], sure, unsure);
    }
}

#[test]
fn dates_that_the_server_would_clamp_or_shift_are_unsure() {
    for (type_name, sure, unsure) in [
        ("Date", r#""1970-01-01"|"2149-06-06"|"2024/1/2""#, r#""1969-12-31"|"2149-06-07"|19000"#),
        ("Date32", r#""1900-01-01"|"2299-12-31""#, r#""1899-12-31"|"2300-01-01"|"2023-02-29""#),
        (
            "DateTime",
            r#"0|4294967295|"1970-01-01 01:00:00"|"2024-03-31 03:00:00"|"2024-10-27 01:59:59""#,
            r#"4294967296|-1|"1970-01-01 00:59:59"|"2024-03-31 02:30:00"|"2024-10-27 02:30:00"
               |"0000-00-00 00:00:00"|"20240102"|"2024-01-02 24:00:00""#,
        ),
        (
            "DateTime64(9, 'UTC')",
            r#""1900-01-01 00:00:00"|"1969-12-31 23:59:59.5"|"2262-04-11 23:47:16""#,
            r#""2262-04-11 23:47:17"|"1899-12-31 23:59:59""#,
        ),
        (
            "DateTime64(3)",
            r#"1700000000|"1700000000.5"|"1700000000123""#,
            r#""1950-06-01"|"31859584668""#,
        ),
    ] {
        check_values(type_name, &[], sure, unsure);
        check_values(type_name, &[OLD], sure, unsure);
    }
}

#[test]
fn times_follow_the_settings() {
    let iso = r#""2024-01-02T03:04:05Z"|"2024-01-02 03:04:05.6-01:30"|"2024-01-02 03:04:05.6""#;
    let best_effort = [OLD, ("date_time_input_format", "best_effort")];
    check_values("DateTime", &[OLD], "", iso);
    check_values("DateTime", &best_effort, iso, "1700000000.5");
    check_values("DateTime64(3)", &[OLD], "1700000000123|-5", "1700000000.5");
    if has_new_defaults() {
        check_values("DateTime64(3)", &[], "1700000000.5", "1700000000123|-5");
    }
    check_values("DateTime64(6)", &[OLD], r#""1700000000123"|"1700000000123456""#, "");
    check_values("DateTime64(6)", &[], r#""1700000000123"|"1700000000123456""#, "");
    let (early, none) = (r#""1960-01-01 00:00:00.5""#, "");
    let (sure, unsure) = if has_new_defaults() { (early, none) } else { (none, early) };
    check_values("DateTime64(3, 'UTC')", &best_effort, sure, unsure);
    let (local, tokyo) = (r#""2024-01-02 03:04:05""#, [("session_timezone", "Asia/Tokyo")]);
    check_values("DateTime", &tokyo, "1700000000", local);
    check_values("DateTime DEFAULT toDateTime('2024-01-02')", &tokyo, "null", "");
    check_values("UInt8 DEFAULT 1", &tokyo, "null", "");
    check_values("DateTime('UTC')", &tokyo, local, "");
    check_values("DateTime", &[("session_timezone", "Europe/Berlin")], local, "");
}

const DEFAULTS: &str = "a UInt8, d UInt8 DEFAULT 7, n Nullable(UInt8) DEFAULT 8,
    later Array(String) DEFAULT materialize(['x'])";

#[test]
fn json_each_row() {
    check(
        DEFAULTS,
        "JSONEachRow",
        &[
            (b"", SURE),
            (b" \r\n", SURE),
            (br#"{}{"a":1}{"later":[]}"#, SURE),
            (br#"{"a":null,"d":null,"n":null,"later":null}"#, SURE),
            (b"\xEF\xBB\xBF[ {\"a\":1},\r\n{\"\\u0061\":2} ] ;\n", SURE),
            (b"[]", SURE),
            (br#"{"a":1},{"z":{"y":[1e5,null]},"z":2},"#, SURE),
            (br#"{"a":1,"a":2}"#, "field"),
            (br#"{"a":1,}"#, "syntax"),
            (br#",{"a":1}"#, "syntax"),
            (br#"{"a":1};{"a":2}"#, "syntax"),
            (br#"[{"a":1}"#, "syntax"),
            (br#"{"z":tru}"#, "syntax"),
        ],
    );
    let other_case = if has_new_defaults() { "field" } else { SURE };
    check_with(DEFAULTS, "JSONEachRow", &[], &[(br#"{"A":1}"#, other_case)]);
    check_with(DEFAULTS, "JSONEachRow", &[OLD], &[(br#"{"A":1}"#, SURE)]);
    check("a UInt8, A UInt8", "JSONEachRow", &[(br#"{"A":1}{"a":2,"A":3}"#, SURE)]);
    let strict = [("input_format_skip_unknown_fields", "0"), ("input_format_null_as_default", "0")];
    let cases: Cases<'_> =
        &[(br#"{"z":1}"#, "field"), (br#"{"d":null}"#, "default"), (br#"{"n":null}"#, SURE)];
    check_with(DEFAULTS, "JSONEachRow", &strict, cases);
}

#[test]
fn the_arrays_of_a_nested_column_agree_in_length() {
    check(
        "n Nested(a UInt8, b String), m Nested(c Date)",
        "JSONEachRow",
        &[
            (br#"{"n.a":[1,2],"n.b":["x","y"]}{}{"m.c":["2024-01-02"]}"#, SURE),
            (br#"{"n":{"a":[1],"b":["x"]}}"#, SURE),
            (br#"{"n.a":[1]}"#, "value"),
            (br#"{"n.a":[1],"n.b":[]}{"n.a":[],"n.b":["x"]}"#, "value"),
        ],
    );
}

#[test]
fn csv() {
    check(
        "id UInt8, s String DEFAULT 'x'",
        "CSV",
        &[
            (b"\xEF\xBB\xBF1,a\r\n\"2\",\"b\"\"\r\n\"", SURE),
            (b" 1 , a b \n2,\n3,\"\"\n\\N,\\N\n5,\"\\N\"\n6,'a'\n7,", SURE),
            (b"\xEF\xBB\xBFs,id\r\na,1\r\n", SURE),
            (b"id\n1\n", SURE),
            (b"id,s,z\n1,a,b\n", SURE),
            (b"id,s\nUInt8,String\n1,a\n", SURE),
            (b"id,s\n", SURE),
            (b"id,s\nInt,Text\n1,a\n", "syntax"),
            (b"id,id\n1,1\n", "field"),
            (b"ID,S\n1,a\n", "value"),
            (b"1,a\n\n", "syntax"),
            (b"1,a\r2,b\r", "syntax"),
            (b"1,a,b\n", "syntax"),
            (b"1,a ", "syntax"),
            (b"1,\"a", "syntax"),
        ],
    );
    check("s String", "CSV", &[(b"a\n\nb\n", SURE), (b"\xEF\xBB\xBFa\n", "syntax")]);
    check("id UInt8, s String", "CSVWithNames", &[(b"z,s\n\"1\n\",a\n", SURE), (b"", "syntax")]);
    let cases: Cases<'_> = &[(b"1,\\N,2\n", SURE), (b"\\N,a,2\n", "default")];
    check("t Tuple(Nullable(UInt8), Nullable(String)), b UInt8", "CSV", cases);
}

#[test]
fn tsv() {
    let columns = "id UInt8, s Nullable(String)";
    check(
        columns,
        "TabSeparated",
        &[
            (b"1\t\\x41\\a\\v\\0\\'\\\"\n\\N\t\\N\n3\tNULL\n4\t\n5\tend", SURE),
            (b"s\tid\na\t1\n", SURE),
            (b"1\ta\r\n", "syntax"),
            (b"1\ta\\\nb\n", "syntax"),
            (b"1\t\\q\n", "syntax"),
            (b"\ta\n", "value"),
        ],
    );
    let crlf = [("input_format_tsv_crlf_end_of_line", "1")];
    check_with(columns, "TSV", &crlf, &[(b"id\ts\r\n1\ta\r\n2\t\\N\r\n3\t\r\n", SURE)]);
}

#[test]
fn values() {
    check("e Enum8('a' = 0)", "Values", &[(b"(DEFAULT)", SURE), (b"(NULL)", "default")]);
    check(
        "id UInt64, s String DEFAULT 'd'",
        "Values",
        &[
            (br"(1,'x FORMAT CSV'),(2,'a''),(b'),(3,'\\')", SURE),
            (b"\n( 1 , DEFAULT ) (NULL, null),\n(default, '');\n", SURE),
            (b"", SURE),
            (b"(6,'--a'), /* it's ) */ (7,'/*b*/'); -- end", "syntax"),
            (b"(1,'a'); SELECT 1", "syntax"),
            (b"(1 + 1,'a')", "syntax"),
            (b"(1,'a' 'b')", "syntax"),
            (b"(1,now())", "value"),
            (b"('1','a')", SURE),
            (b"({x:UInt64},'a')", "value"),
        ],
    );
}

#[test]
fn values_as_jdbc_drivers_write_them() {
    let nano = |digits| format!("fromUnixTimestamp64Nano({digits})");
    let times = [1767225600999999999_u64, 4294967296, 4294967295000000000].map(nano).join("|");
    for (type_name, sure, unsure) in [
        ("Int64", "'0'|'-50'|'-9223372036854775808'", "'+1'|'007'|'1.0'|''|'9223372036854775808'"),
        ("UInt256", "'1'|'340282366920938463463374607431768211456'", "'-1'"),
        (
            "Decimal(38, 6)",
            "'1.01'|'-0.000001'|'12345678901234567890123456789012.5'",
            "'1e2'|'0.0000001'|'1.'",
        ),
        ("Float64", "'0.25'|'-3'|'1024.5'", "'nan'|'1e3'"),
        ("Float32", "'0.25'|'-3'", "'.5'"),
        ("DateTime", &times, &[nano(1), nano(4294967296000000000)].join("|")),
        ("DateTime64(3, 'UTC')", &times, &nano(u64::MAX)),
    ] {
        // Twice over, since the server reads later rows by a template made from the first.
        let rows = format!("({})", sure.replace('|', "),(")).repeat(2);
        check(&format!("a {type_name}"), "Values", &[(rows.as_bytes(), SURE)]);
        let with_nulls = format!("(NULL){rows}(NULL){rows}");
        check(&format!("a Nullable({type_name})"), "Values", &[(with_nulls.as_bytes(), SURE)]);
        let table = Table::new(&format!("a {type_name}"));
        let mixed = ["1", "NULL", "DEFAULT"].map(|cell| format!("{rows}({cell})"));
        for body in unsure.split('|').map(|cell| format!("({cell})")).chain(mixed) {
            assert!(table.decode("Values", &[], body.as_bytes()).is_err(), "{type_name} {body}");
        }
    }
    let floats = "('0.1')('12.34')('1234567.891011')('0.30000000000000004')".repeat(2);
    for precise in ["0", "1"] {
        let settings = [("precise_float_parsing", precise)];
        check_with(
            "a Float64, b UInt8",
            "Values",
            &settings,
            &[(floats.replace(')', ",1)").as_bytes(), SURE)],
        );
    }
    let literals_only = [("input_format_values_interpret_expressions", "0")];
    check_with("a UInt8", "Values", &literals_only, &[(b"('1')", "value")]);
}

#[test]
fn row_binary() {
    check(
        "b Bool, e Enum8('a' = 1), n Nullable(String)",
        "RowBinary",
        &[
            (b"", SURE),
            (b"\x01\x01\x01\x00\x01\x00\x81\x00a", SURE),
            (b"\x02\x01\x01", "value"),
            (b"\x01\x00\x01", "value"),
            (b"\x01\x01\x02", "value"),
            (b"\x01\x01\x00\xFF\xFF\xFF\xFF\x0F", "syntax"),
            (b"\x01\x01", "syntax"),
        ],
    );
    let cases: Cases<'_> = &[
        (b"\x01\x01\x01\x01", SURE),
        (b"\x00\x05\x00\x06\x00\x01\x00\x00", SURE),
        (b"\x02\x01\x01\x01", "value"),
    ];
    check(DEFAULTS, "RowBinaryWithDefaults", cases);
    check("e Enum8('a' = 1)", "RowBinaryWithDefaults", &[(b"\x01", "default")]);
    let cases: Cases<'_> = &[
        (b"\x01\x01d\x05UInt8\x03", SURE),
        (b"\x01\x01d\x04Int8\x03", "type"),
        (b"\x01\x01z\x05UInt8\x03", "field"),
        (b"\x00", "syntax"),
    ];
    check(DEFAULTS, "RowBinaryWithNamesAndTypes", cases);
}

#[test]
fn native() {
    let body = b"\x01\x01\x01a\x23SimpleAggregateFunction(mox, UInt8)\x01";
    check("a SimpleAggregateFunction(max, UInt8)", "Native", &[(body, "type")]);
    check("b Bool", "Native", &[(b"\x01\x00\x01b\x04Bool", SURE)]);
    check(
        "s LowCardinality(String), t DateTime('Asia/Tokyo') DEFAULT 5, b Bool",
        "Native",
        &[
            (b"", SURE),
            (b"\x01\x00\x01b\x04Bool", "syntax"),
            (b"\x01\x01\x01s\x06String\x01a\x01\x01\x01t\x08DateTime\x01\x02\x03\x04", SURE),
            (b"\x02\x01\x01z\x05UInt8\x07\x01b\x04Bool\x01", SURE),
            (b"\x01\x00\x01b\x04Bool\x01\x01\x01b\x04Bool\x01", "syntax"),
            (b"\x02\x01\x01b\x04Bool\x01\x01b\x04Bool\x01", "field"),
            (b"\x01\x01\x01b\x04Bool\x02", "value"),
            (b"\x01\x01\x01t\x06UInt32\x01\x02\x03\x04", "type"),
            (b"\x01\x01\x01s\x0bIntervalDay\x00", "type"),
        ],
    );
}

#[test]
fn deferred_cells_and_skipped_fields_are_reported() {
    let body = br#"{"z":1,"later":[]}{"y":1,"z":1}{"later":["a"]}{"later":null}"#;
    let rows = Table::new(DEFAULTS).check_sure("JSONEachRow", &[], body);
    assert_eq!(rows.deferred, [vec![], vec![], vec![], vec![1, 3]]);
    assert_eq!(rows.skipped, ["z", "y"]);
}

#[test]
fn the_detail_names_the_place_and_not_the_contents() {
    let unsure =
        Table::new(DEFAULTS).decode("JSONEachRow", &[], br#"{}{"d":"secret"}"#).unwrap_err();
    assert_eq!(
        unsure.detail,
        "row 2: column \"d\": a value that is out of range or unusually spelled"
    );
}
