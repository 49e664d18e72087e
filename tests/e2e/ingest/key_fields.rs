//! Rows whose fields miss the key by mistake are refused, and do not collapse onto its default.

use weir_columns::{Block, Field};

use super::{insert_into, same_stored};
use crate::access::wire::Login;
use crate::twins::{Twins, insert, keyed};

#[test]
fn fields_that_miss_the_key_are_refused_with_both_names() {
    let twins = Twins::start(&format!("{}version = \"version\"\n", keyed("t", &["order_id"])));
    twins.create(
        "t",
        "(order_id UInt64, version UInt32, s String) ENGINE ReplacingMergeTree(version) ORDER BY order_id",
    );
    let file = |format: &'static str, columns: &str| {
        let query = format!("SELECT {columns} FROM numbers(1, 3) FORMAT {format}");
        insert("t", format, twins.bed.server.query_bytes(&query))
    };
    let mut cases = vec![
        (insert("t", "CSVWithNames", "order_id;s\n1;a\n2;b\n"), "order_id", "order_id;s"),
        (insert("t", "TSVWithNames", "order_id \ts\n1\ta\n"), "order_id", "order_id "),
        (insert("t", "JSONEachRow", r#"{"order_id":1}{"orderId":2}"#), "order_id", "orderId"),
        (insert("t", "JSONEachRow", r#"{"number":1,"text":"a"}"#), "order_id", "number"),
        (insert("t", "JSONEachRow", r#"{"order_id":1,"verison":2}"#), "version", "verison"),
        (insert("t", "TSKV", "order_id=1\norder-id=2\n"), "order_id", "order-id"),
        (
            insert_into("t (s) FORMAT JSONEachRow", r#"{"order_id":1,"s":""}"#),
            "order_id",
            "order_id",
        ),
        (
            insert_into(
                "t SELECT n, 1, s FROM input('n UInt64, s String') FORMAT CSVWithNames",
                "n;s\n1;a\n2;b\n",
            ),
            "order_id",
            "n;s",
        ),
    ];
    for format in ["CSVWithNames", "JSONEachRow", "Native", "Parquet", "Arrow", "ORC", "JSON"] {
        cases.push((file(format, "number AS OrderID, 'a' AS s"), "order_id", "OrderID"));
        cases.push((file(format, "number AS n, 'a' AS text"), "order_id", "text"));
    }
    for (request, column, field) in cases {
        let reply = twins.weir.send(&request.clone().param("database", "behind"));
        let refusal = reply.into_result().expect_err(&format!("{request:?}"));
        let names = [column, field].map(|name| refusal.message.contains(&format!("{name:?}")));
        assert_eq!((refusal.code, names), (117, [true; 2]), "{refusal}");
    }
    let mut client = Login::of("default", "").connect(twins.weir.native_port(), "behind").unwrap();
    let mut block = Block::new([Field::new("ORDER_ID", "UInt64").unwrap()]);
    block.columns[0].push_scalar(&1_u64.to_le_bytes());
    client.header("INSERT INTO t VALUES").unwrap();
    assert!(client.finish_with(block).unwrap_err().message.contains("\"ORDER_ID\" resembles it"));
    assert_eq!(twins.rows("t")[1].len(), 0);

    // A key that is really zero, and a field that is really unknown, are no mistakes.
    for request in [
        file("Parquet", "number - 1 AS order_id, 'a' AS s, 1 AS extra"),
        insert("t", "JSONEachRow", r#"{"order_id":7,"extra":1}"#),
    ] {
        assert_eq!(twins.agree(&request), None);
    }
    assert_eq!(same_stored(&twins, "t"), 4);
}

#[test]
fn a_header_in_capitals_is_refused_unless_the_server_matches_it() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", "(id UInt64, s String) ENGINE MergeTree ORDER BY id");
    let [_, reply] = twins.send(&insert("t", "CSVWithNames", "ID,S\n1,a\n2,b\n"));
    match twins.bed.server.query("SELECT max(id) FROM direct.t").as_str() {
        "0" => assert!(reply.text().contains(r#"the field "ID" resembles it"#), "{}", reply.text()),
        _ => assert_eq!(same_stored(&twins, "t"), 2),
    }
}
