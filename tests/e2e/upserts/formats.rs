//! Each format and wire tells an omitted column from a NULL, a zero and an empty string.

use std::process::Command;

use weir_testbed::http::Request;
use weir_testbed::installed::on_path;

use super::{DELETED, MERGE, Rig, json, section};

const TABLE: &str = "(id UInt64, name String DEFAULT 'new', score Nullable(Int32), rev UInt32, \
    tags Array(UInt8), gone Nullable(String)) ENGINE = MergeTree ORDER BY id";

#[test]
fn a_column_that_the_data_does_not_name_is_kept_in_every_format() {
    let rig = Rig::new(&[("t", TABLE)], &section("t", &[MERGE, DELETED]));
    let formats = [
        "JSONEachRow",
        "JSONCompactEachRowWithNames",
        "CSVWithNames",
        "TSVWithNamesAndTypes",
        "Native",
        "RowBinaryWithNamesAndTypes",
        "JSON",
        "JSONColumns",
        "TSKV",
        "Parquet",
        "Arrow",
        "ORC",
        "Avro",
    ];
    rig.query("INSERT INTO t SELECT number, 'kept', 1, 5, [1], NULL FROM numbers(20)");
    for (id, format) in formats.iter().enumerate() {
        let select = format!(
            "SELECT toUInt64({id}) AS id, CAST(NULL, 'Nullable(Int32)') AS score, toUInt32(0) AS rev"
        );
        let data = rig.bed.server.query_bytes(&format!("{select} FORMAT {format}"));
        let insert =
            Request::post("/").param("query", &format!("INSERT INTO t FORMAT {format}")).body(data);
        let insert = insert.param("input_format_avro_allow_missing_fields", "1");
        rig.weir.send(&insert).into_result().expect(format);
    }
    // An expression makes the server parse these, and the second has a row of each kind.
    rig.deliver(&[
        "INSERT INTO t (id, score, rev) VALUES (13, NULL, 1 - 1)",
        r#"INSERT INTO t FORMAT JSONStringsEachRow {"id":"14","score":"ᴺᵁᴸᴸ","rev":"0"} {"id":"15","name":"new","tags":"[]"}"#,
        "INSERT INTO t FORMAT CSV 16,,\\N,0,[],",
    ]);
    let client = Command::new(on_path("clickhouse-client").expect("run `cargo xtask setup`"))
        .args(["--host", "127.0.0.1", "--port", &rig.weir.native_port().to_string()])
        .args(["--query", "INSERT INTO t (id, score, rev) VALUES (17, NULL, 0)"])
        .output();
    assert!(client.as_ref().unwrap().status.success(), "{client:?}");
    // Each value follows a byte that is 1 if it is left out.
    let binary = [&[0][..], &18_u64.to_le_bytes(), &[1, 0, 1, 0, 0, 0, 0, 0, 1, 1]].concat();
    let insert = Request::post("/")
        .param("query", "INSERT INTO t FORMAT RowBinaryWithDefaults")
        .body(binary);
    rig.weir.send(&insert).into_result().unwrap();
    rig.deliver(&[&json(r#"{"id":19,"gone":"true","__op":"d"} {"id":17,"gone":"false"}"#)]);

    let read = "SELECT name, score, rev, tags, arraySort(groupArray(id)) AS ids FROM t GROUP BY 1, 2, 3, 4 ORDER BY ids";
    let wanted = r"kept \N 0 [1] [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,17,18]; new 1 5 [] [15]; new \N 0 [] [16]";
    assert_eq!(rig.query(read), wanted);
}
