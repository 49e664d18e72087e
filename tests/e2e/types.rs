//! `JSON`, `Variant`, `Dynamic` and aggregate states, with the server as the oracle.

use weir_testbed::Version;

use crate::twins::{Twins, insert, keyed};

/// A column's type, the SQL for its value in row `number`, and what shows all of a value `v`.
struct Kind {
    name: &'static str,
    type_name: &'static str,
    value: &'static str,
    shown: &'static str,
    formats: &'static [&'static str],
}

const OF_JSON: &str = "toJSONString(v), JSONAllPathsWithTypes(v)";
const DOCUMENT: &str = r#"['{}', '{"a": 1, "b": {"c": "x", "d": [1, 2]}}', '{"a": 2, "e": 1.5, "f": true, "g": null}',
    '{"b": {"c": 7}, "h": [{"i": 1}, {"j": "k"}], "when": "2027-01-02"}', '{"l": "\\u00e9\\n", "m": [], "n": -3}'
    ][number % 5 + 1]"#;
const ALL_FORMATS: &[&str] = &["Native", "RowBinary", "JSONEachRow", "TSV"];
/// Once an older server has sent states in Native, it sends that version of them in any format.
const BINARY: &[&str] = &["RowBinary", "Native"];

const KINDS: [Kind; 8] = [
    Kind { name: "json", type_name: "JSON", value: DOCUMENT, shown: OF_JSON, formats: ALL_FORMATS },
    Kind {
        name: "narrow",
        type_name: "JSON(max_dynamic_paths = 2, a UInt32, SKIP f)",
        value: DOCUMENT,
        shown: OF_JSON,
        formats: ALL_FORMATS,
    },
    Kind {
        name: "variant",
        type_name: "Variant(Array(UInt8), String, UInt64)",
        value: "['7', 'x', '[1,2]', NULL][number % 4 + 1]",
        shown: "v, variantType(v)",
        formats: ALL_FORMATS,
    },
    Kind {
        name: "dynamic",
        type_name: "Dynamic(max_types = 2)",
        value: "multiIf(number % 5 = 0, number::Dynamic, number % 5 = 1, 'x'::Dynamic, number % 5 = 2, \
                [1.5]::Dynamic, number % 5 = 3, toDate(number)::Dynamic, NULL::Dynamic)",
        shown: "v, dynamicType(v)",
        formats: ALL_FORMATS,
    },
    Kind {
        name: "nested",
        type_name: "Map(String, Array(Dynamic))",
        value: "map('k', [number::Dynamic, 'x'::Dynamic])",
        shown: "v, arrayMap(x -> dynamicType(x), v['k'])",
        formats: BINARY,
    },
    Kind {
        name: "sums",
        type_name: "AggregateFunction(sum, UInt64)",
        value: "arrayReduce('sumState', [number, 5])",
        shown: "finalizeAggregation(v)",
        formats: &["Native", "RowBinary", "TSV"],
    },
    Kind {
        name: "uniques",
        type_name: "AggregateFunction(uniq, UInt64)",
        value: "arrayReduce('uniqState', range(toUInt64(number)))",
        shown: "finalizeAggregation(v)",
        formats: BINARY,
    },
    Kind {
        name: "maps",
        type_name: "AggregateFunction(sumMap, Array(UInt8), Array(UInt8))",
        value: "arrayReduce('sumMapState', [[1, 2]], [[toUInt8(number), 200]])",
        shown: "finalizeAggregation(v)",
        formats: BINARY,
    },
];

impl Kind {
    /// Ten rows, out of a table, since that decides the version of a state.
    fn rows(&self, first: usize) -> String {
        format!("SELECT * FROM direct.source_{} ORDER BY id LIMIT {first}, 10", self.name)
    }

    #[track_caller]
    fn assert_same(&self, twins: &Twins, table: &str, rows: usize) {
        twins.weir.flush();
        let [direct, behind] = ["direct", "behind"].map(|database| {
            twins
                .bed
                .server
                .query(&format!("SELECT id, {}, s FROM {database}.{table} ORDER BY id", self.shown))
        });
        for (behind, direct) in behind.lines().zip(direct.lines()) {
            assert_eq!(behind, direct, "{table}");
        }
        assert_eq!([behind.lines().count(), direct.lines().count()], [rows; 2], "{table}");
        assert_eq!(twins.count("weir_unbatched_inserts_total", table), 0, "{table}");
        assert_eq!(twins.count("weir_dead_letters", table), 0, "{table}");
    }
}

/// Each kind has a keyed table of its name, and one without a key.
fn start() -> Twins {
    let twins =
        Twins::start(&String::from_iter(KINDS.iter().map(|kind| keyed(kind.name, &["id"]))));
    for Kind { name, type_name, value, .. } in KINDS {
        let definition = format!(
            "(id UInt64, v {type_name}, s String) ENGINE MergeTree PARTITION BY id % 2 ORDER BY id"
        );
        twins.create(name, &definition);
        twins.bed.server.query(&format!("CREATE TABLE direct.source_{name} {definition}"));
        let rows = format!("SELECT number, CAST({value}, '{type_name}'), 'end' FROM numbers(40)");
        twins.bed.server.query(&format!("INSERT INTO direct.source_{name} {rows}"));
        twins.create(&format!("plain_{name}"), &definition);
    }
    twins
}

#[test]
fn over_http_each_value_is_the_servers_and_a_repeat_is_dropped() {
    let twins = start();
    for kind in KINDS {
        let (plain, mut requests) = (format!("plain_{}", kind.name), Vec::new());
        for (number, format) in kind.formats.iter().enumerate() {
            let data = twins
                .bed
                .server
                .query_bytes(&format!("{} FORMAT {format}", kind.rows(10 * number)));
            requests.push(insert(kind.name, format, data.clone()));
            for request in [&requests[number], &insert(&plain, format, data)] {
                for reply in twins.send(request) {
                    assert_eq!(reply.status, 200, "{} in {format}: {}", kind.name, reply.text());
                }
            }
        }
        kind.assert_same(&twins, &plain, 10 * requests.len());
        assert_eq!(twins.count("weir_blocks_total", &plain), 2, "{plain}");
        for request in &requests {
            twins.weir.send(&request.clone().param("database", "behind")).into_result().unwrap();
        }
        kind.assert_same(&twins, kind.name, 10 * requests.len());
    }
}

#[test]
fn over_the_native_wire_each_value_is_the_servers_and_a_repeat_is_dropped() {
    let twins = start();
    let (server, version) = (&twins.bed.server, Version::of_replicas());
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = |port: u16, sql: &str| {
        let output = version.client(port).args(["--query", sql]).output().unwrap();
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // Two versions do not agree on the states of `uniq`, with or without weir.
    let is_understood = |kind: &&Kind| kind.name != "uniques" || version == server.version();
    for (number, kind) in KINDS.iter().filter(is_understood).enumerate() {
        let export = format!(
            "{} INTO OUTFILE '{}' TRUNCATE FORMAT Native",
            kind.rows(0),
            file.path().display()
        );
        run(server.native_port(), &export);
        let table = if number % 3 == 2 { format!("plain_{}", kind.name) } else { kind.name.into() };
        let sql = |database| {
            format!(
                "INSERT INTO {database}.{table} FROM INFILE '{}' FORMAT Native",
                file.path().display()
            )
        };
        run(server.native_port(), &sql("direct"));
        for _ in 0..if table == kind.name { 2 } else { 1 } {
            run(twins.weir.native_port(), &sql("behind"));
            kind.assert_same(&twins, &table, 10);
        }
    }
    let read = |port, database| run(port, &format!("SELECT * FROM {database}.json ORDER BY id"));
    assert_eq!(read(twins.weir.native_port(), "behind"), read(server.native_port(), "direct"));
}

#[test]
fn logs_as_people_write_them_get_the_servers_values_or_its_error() {
    let twins = start();
    let documents = [
        r#"{"level": "info", "ms": 12, "ok": true, "tags": ["a", "b"], "user": {"id": 7, "name": "Zoë"}}"#,
        r#"{"ms": 1.5, "big": 18446744073709551615, "low": -9223372036854775808, "e": 1e3, "z": -0.0}"#,
        r#"{"day": "2027-01-02", "at": "2027-01-02 03:04:05", "iso": "2027-01-02T03:04:05.678Z", "n": "12"}"#,
        r#"{"mixed": [1, "a", null], "nulls": [null], "grid": [[1], [2.5]], "none": {}, "a.b": 1}"#,
        r#"{"twice": 1, "twice": 2}"#,
        r#"{"a": {"b": 1}, "a.b": 2}"#,
        r#"{"": 1, "sp ace": "\ud83d\ude00", "huge": 123456789012345678901234567890}"#,
        r#""{\"quoted\": 1}""#,
        "null",
        "[1]",
        r#"{"cut": "#,
    ];
    let mut rows = 0;
    for (id, document) in documents.iter().enumerate() {
        let row = format!("{{\"id\": {id}, \"v\": {document}}}\n");
        let [keyed, plain] =
            ["json", "plain_json"].map(|table| twins.agree(&insert(table, "JSONEachRow", &*row)));
        assert_eq!(keyed, plain, "{document}");
        rows += usize::from(keyed.is_none());
    }
    assert!(rows >= 4, "{rows}");
    KINDS[0].assert_same(&twins, "json", rows);
    twins.weir.flush();
    let dump = |table: &str| {
        twins.bed.server.query(&format!("SELECT id, {OF_JSON} FROM {table} ORDER BY id"))
    };
    assert_eq!(dump("behind.plain_json"), dump("direct.plain_json"));

    // An ordinary line needs no question to the server.
    let before = twins.unsure("json");
    assert_eq!(
        twins.agree(&insert(
            "json",
            "JSONEachRow",
            format!("{{\"id\": 99, \"v\": {}}}", documents[0])
        )),
        None
    );
    assert!(twins.unsure("json") == before || twins.bed.server.version() == Version::V24_8);
}

#[test]
fn a_json_column_is_merged_and_cannot_be_a_key() {
    let twins = Twins::start(&format!(
        "{}on_conflict = 'merge'\n{}",
        keyed("t", &["id"]),
        keyed("u", &["v"])
    ));
    for table in ["t", "u"] {
        twins.create(table, "(id UInt64, v JSON, s String) ENGINE MergeTree ORDER BY id");
    }
    let send = |table, row: &str| {
        twins.weir.send(&insert(table, "JSONEachRow", row).param("database", "behind"))
    };
    for row in [r#"{"id": 1, "v": {"a": {"b": ["x"]}}, "s": "old"}"#, r#"{"id": 1, "s": "new"}"#] {
        send("t", row).into_result().unwrap();
        twins.weir.flush();
    }
    assert_eq!(twins.bed.server.query("SELECT v.a.b, s FROM behind.t"), "['x']\tnew");
    assert!(send("u", r#"{"id": 1, "v": {}}"#).text().contains("cannot be in a key"));
}

fn any_value(rng: &mut fastrand::Rng, depth: usize) -> String {
    const SCALARS: [&str; 24] = [
        "0",
        "7",
        "-7",
        "255",
        "9223372036854775807",
        "9223372036854775808",
        "1.5",
        "-0.25",
        "1e2",
        "2.0",
        "true",
        "false",
        "null",
        r#""""#,
        r#""text""#,
        r#""12""#,
        r#""1.5""#,
        r#""true""#,
        r#""a\"b\\\u00e9""#,
        r#""2027-01-02""#,
        r#""2027-01-02 03:04:05""#,
        r#""2027-01-02T03:04:05.678Z""#,
        r#""10.0.0.1""#,
        r#""v1.2""#,
    ];
    match rng.usize(..if depth == 0 { 6 } else { 9 }) {
        ..6 => SCALARS[rng.usize(..SCALARS.len())].into(),
        6 => format!("[{}]", vec![any_value(rng, depth - 1); rng.usize(..3)].join(", ")),
        7 => format!("[{}, {}]", any_value(rng, depth - 1), any_value(rng, depth - 1)),
        _ => any_object(rng, depth - 1),
    }
}

fn any_object(rng: &mut fastrand::Rng, depth: usize) -> String {
    let mut names = ["a", "b", "c", "d", "e", "long name", "é"];
    rng.shuffle(&mut names);
    let entries =
        names[..rng.usize(..4)].iter().map(|name| format!("\"{name}\": {}", any_value(rng, depth)));
    format!("{{{}}}", Vec::from_iter(entries).join(", "))
}

#[test]
fn generated_documents_get_the_servers_values_and_types() {
    const INSERTS: usize = 150;
    let (twins, mut rng, mut rows) =
        (Twins::start(&keyed("t", &["id"])), fastrand::Rng::with_seed(18), 0);
    twins.create("t", "(id UInt64, v JSON, s String) ENGINE MergeTree ORDER BY id");
    for number in 0..INSERTS {
        let count = 1 + number % 3;
        let row = |at: usize| {
            format!("{{\"id\": {}, \"v\": {}}}\n", 3 * number + at, any_object(&mut rng, 2))
        };
        let data = String::from_iter((0..count).map(row));
        rows += if twins.agree(&insert("t", "JSONEachRow", data)).is_none() { count } else { 0 };
    }
    KINDS[0].assert_same(&twins, "t", rows);
    let decoded = INSERTS as u64 - twins.unsure("t");
    assert!(decoded > 30 || twins.bed.server.version() == Version::V24_8, "weir decoded {decoded}");
}
