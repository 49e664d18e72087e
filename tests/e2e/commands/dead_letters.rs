//! `weir dead-letters`.

use serde_json::{Value, json};
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Weir};

use super::{Ran, beside, execute};
use crate::common::Bed;

const TYPES: &str = "a Int8, b UInt32, c Int64, d UInt128, e Int256, f Float32, g Float64, \
    h Bool, i Decimal(9, 2), j Decimal(20, 8), k Decimal(76, 30), l String, m UUID, n IPv4, \
    o IPv6, p Enum8('x' = -3, 'y\"' = 5), q Date, r Date32, s DateTime('Asia/Tokyo'), \
    t DateTime64(3), u Nullable(Int16), v LowCardinality(Nullable(String)), \
    w Array(Array(Nullable(UInt64))), x Map(UInt8, String), y Tuple(one Int8, two String), \
    z Tuple(Date, Map(String, Int8))";

#[test]
fn letters_are_listed_shown_replayed_and_dropped() {
    let bed = Bed::new();
    let weir = bed.weir("[tables.'default.t']\nkey = ['id']\n");
    a_letter_goes_back_once_its_cause_is_gone(&bed.server, &weir);
    shown_rows_read_back_as_they_were_sent(&bed.server, &weir);
    only_a_deliberate_drop_deletes(&weir);
}

fn letters(weir: &Weir, words: &[&str]) -> Ran {
    beside(weir, &[&["dead-letters"], words].concat())
}

fn lines(ran: Ran) -> Vec<Value> {
    ran.exits(0).out.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn ids(weir: &Weir, table: &str) -> Vec<String> {
    let listed = lines(letters(weir, &["list", "--json", "--table", table]));
    listed.iter().map(|letter| letter["id"].as_str().unwrap().to_owned()).collect()
}

fn a_letter_goes_back_once_its_cause_is_gone(server: &ClickHouse, weir: &Weir) {
    server.query(
        "CREATE TABLE t (id UInt32, amount Decimal(20, 8), CONSTRAINT paid CHECK amount > 0) \
         ENGINE = MergeTree ORDER BY id",
    );
    execute(weir, "INSERT INTO t VALUES (1, 5), (2, -123456789012.00000001)");
    weir.flush();
    let [first] = &ids(weir, "default.t")[..] else { panic!("not one letter") };
    let [shown] = &lines(letters(weir, &["show", first]))[..] else { panic!("not one row") };
    assert_eq!(shown["row"], json!({"id": 2, "amount": "-123456789012.00000001"}));
    assert_eq!([&shown["id"], &shown["table"]], [first, "default.t"]);
    assert!(shown["reason"].as_str().unwrap().contains("paid"), "{shown}");

    letters(weir, &["replay", first, "mistyped"]).exits(1).says("no letter mistyped");
    letters(weir, &["replay", first]).exits(3).says("1 new letter");
    let [second] = &ids(weir, "default.t")[..] else { panic!("not one letter") };
    assert_ne!(first, second);
    server.query("ALTER TABLE t DROP CONSTRAINT paid");
    letters(weir, &["replay", "--all"]).exits(0).says(second).says("0 new letters");
    assert_eq!(server.query("SELECT * FROM t ORDER BY id"), "1\t5\n2\t-123456789012.00000001");
    assert_eq!(ids(weir, "default.t"), [""; 0]);
}

/// The rows become one letter by being sent again under their token, with other content.
fn shown_rows_read_back_as_they_were_sent(server: &ClickHouse, weir: &Weir) {
    for table in ["sent", "refused", "read_back"] {
        server.query(&format!(
            "CREATE TABLE {table} ({TYPES}) ENGINE = MergeTree ORDER BY () \
             SETTINGS non_replicated_deduplication_window = 9"
        ));
    }
    let random = format!("generateRandom('{}', 7, 4, 3)", TYPES.replace('\'', "''"));
    server.query(&format!(
        "INSERT INTO sent SELECT * REPLACE (toValidUTF8(l) || '\u{9b}\"\\n' AS l, toFloat32(b) / 8 AS f, \
         [0.25, -1e20, inf, -inf][b % 4 + 1] AS g) FROM {random} LIMIT 300"
    ));
    for limit in [1, 300] {
        let rows = server.query_bytes(&format!("SELECT * FROM sent LIMIT {limit} FORMAT Native"));
        let insert = Request::post("/").param("query", "INSERT INTO refused FORMAT Native");
        let insert = insert.param("insert_deduplication_token", "same").body(rows);
        weir.send(&insert).into_result().unwrap();
        weir.flush();
    }
    let shown = letters(weir, &["show", "--all", "--table", "default.refused"]).exits(0);
    assert!(!shown.out.contains('\u{9b}'));
    let row =
        |line: &str| line.split_once(r#","row":"#).unwrap().1.strip_suffix('}').map(String::from);
    let rows = Vec::from_iter(shown.out.lines().filter_map(row)).join("\n");
    let settings = [("date_time_input_format", "best_effort"), ("async_insert", "0")];
    server.insert("INSERT INTO read_back FORMAT JSONEachRow", &settings, rows.as_bytes()).unwrap();
    let dump = |table| server.query(&format!("SELECT * FROM {table} ORDER BY c FORMAT TSKV"));
    let (sent, read_back) = (dump("sent"), dump("read_back"));
    assert_eq!((lines(shown).len(), read_back.lines().count()), (300, 300));
    sent.lines().zip(read_back.lines()).for_each(|(sent, back)| assert_eq!(sent, back));
}

fn only_a_deliberate_drop_deletes(weir: &Weir) {
    execute(weir, "INSERT INTO t VALUES (1, 6)");
    weir.flush();
    let [conflict] = &ids(weir, "default.t")[..] else { panic!("not one letter") };
    letters(weir, &["drop", "--yes"]).exits(2);
    letters(weir, &["drop", "--all"]).exits(2).says(conflict).says("2 letters for good, add --yes");
    letters(weir, &["drop", conflict, "../mistyped", "--yes"]).exits(1);
    assert_eq!(weir.metric("weir_dead_letters", &[]), 2);
    letters(weir, &["drop", "--all", "--table", "default.refused", "--yes"]).exits(0);
    assert_eq!(weir.metric("weir_dead_letters", &[]), 1);

    weir.kill();
    letters(weir, &["replay", conflict]).exits(1).says("no weir answers");
    let shelf = weir.data_dir().join("tables/default.t/dead-letters");
    std::fs::write(shelf.join("0-damaged.letter"), "\x01 not a letter").unwrap();
    letters(weir, &["list"]).exits(1).says("0-damaged").says(conflict);
    letters(weir, &["drop", "0-damaged", conflict, "--yes"]).exits(0);
    assert_eq!(letters(weir, &["list"]).exits(0).out, "");
}
