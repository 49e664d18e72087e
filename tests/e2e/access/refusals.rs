//! What a user may not do is refused as ClickHouse refuses it, right after a user who may.

use weir_testbed::ClickHouse;
use weir_testbed::http::Request;

use super::wire::Login;
use super::{PASSWORD, TABLES, agree_natively, new_id, one_row, twins, user};
use crate::twins::{Twins, insert, keyed, sql, verdict};

const PARSES: &str = "GRANT CREATE TEMPORARY TABLE ON *.*";

#[test]
fn missing_rights_are_refused_however_warm_the_caches_are() {
    let fixed = "<constraints><log_comment><readonly/></log_comment>\
        <insert_deduplication_token><readonly/></insert_deduplication_token></constraints>";
    let server = ClickHouse::builder()
        .profiles_xml(&format!("<fixed>{fixed}</fixed>"))
        .users_xml(&user("writer", &["GRANT INSERT ON DB.*", PARSES], ""))
        .users_xml(&user("fixed", &["GRANT INSERT ON DB.*"], "<profile>fixed</profile>"))
        .users_xml(&user("narrow", &["GRANT INSERT(id) ON DB.t", "GRANT INSERT(id) ON DB.u"], ""))
        .users_xml(&user("outsider", &["GRANT SELECT ON other.*"], ""));
    let keys = ["viewed_t", "filled_t"].map(|table| keyed(table, &["id"])).concat();
    let twins = twins(server, &keys);
    for table in TABLES {
        for _ in 0..2 {
            grants_and_settings(&twins, table);
        }
        expressions_run_as_the_client(&twins, table);
        assert_eq!(twins.same_rows(table), 12);
        views_need_the_clients_grants(&twins, &format!("viewed_{table}"));
    }
    defaults_need_the_clients_grants(&twins);
    a_keyed_table_is_not_named_to_strangers(&twins);
}

fn grants_and_settings(twins: &Twins, table: &str) {
    let only_id = format!("{table} (id)");
    let cases = [
        ("writer", table, &[][..], None),
        ("writer", table, &[("readonly", "1")], Some(164)),
        ("writer", table, &[("readonly", "2")], Some(164)),
        ("writer", "missing", &[], Some(60)),
        ("outsider", table, &[], Some(497)),
        ("narrow", &only_id, &[], None),
        ("narrow", table, &[], Some(497)),
        ("narrow", &format!("{table} (s)"), &[], Some(497)),
        ("fixed", table, &[], None),
        ("fixed", table, &[("log_comment", "x")], Some(452)),
        ("fixed", table, &[("insert_deduplication_token", "x")], Some(452)),
    ];
    for (user, head, settings, code) in cases {
        let request = insert(head, "JSONEachRow", format!(r#"{{"id":{},"s":"x"}}"#, new_id()));
        let request = request.basic_auth(user, PASSWORD).params(settings);
        assert_eq!(twins.agree(&request), code, "{user} {head} {settings:?}");
        assert_eq!(
            agree_natively(twins, Login { settings, ..Login::of(user, PASSWORD) }, head),
            code
        );
    }
    assert_eq!(twins.agree(&one_row(table).basic_auth("reader", "reader-secret")), Some(164));
    assert_eq!(agree_natively(twins, Login::of("reader", "reader-secret"), table), Some(164));
    let statement = format!("INSERT INTO {table} VALUES ({}, '')", new_id());
    let by_get = Request::get("/").param("query", &statement);
    assert_eq!(twins.agree(&by_get.basic_auth("writer", PASSWORD)), Some(164));
    let in_clause = sql(format!("INSERT INTO {table} SETTINGS log_comment = 'x' VALUES (0, '')"));
    assert_eq!(twins.agree(&in_clause.basic_auth("fixed", PASSWORD)), Some(452));
}

/// weir's account is `default`, which may read everything.
fn expressions_run_as_the_client(twins: &Twins, table: &str) {
    for source in [
        "VALUES (0, (SELECT any(name) FROM default.events, system.users))",
        "VALUES (0, (SELECT toString(count()) FROM default.events))",
        "SELECT 0, toString(count()) FROM default.events",
    ] {
        let request = sql(format!("INSERT INTO {table} {source}")).basic_auth("writer", PASSWORD);
        let [direct, behind] = twins.send(&request);
        assert_eq!(verdict(&behind), verdict(&direct), "{source}\n{}", behind.text());
        assert_ne!(direct.status, 200, "{source}");
    }
}

/// ClickHouse asks for SELECT on the table only when rows reach the view.
fn views_need_the_clients_grants(twins: &Twins, table: &str) {
    twins.create(table, "(id UInt32, s String) ENGINE MergeTree ORDER BY id");
    let run = |statement: String| assert_eq!(twins.agree(&sql(statement)), None);
    let view = format!("MATERIALIZED VIEW {table}_view ENGINE Null");
    run(format!("CREATE {view} AS SELECT id FROM {table}"));
    assert_eq!(twins.agree(&one_row(table).basic_auth("sink", "sink-secret")), None);
    assert_eq!(twins.agree(&one_row(table).basic_auth("writer", PASSWORD)), Some(497));
    assert_eq!(agree_natively(twins, Login::of("writer", PASSWORD), table), Some(497));

    run(format!("DROP VIEW {table}_view"));
    run(format!("CREATE {view} DEFINER = default SQL SECURITY DEFINER AS SELECT id FROM {table}"));
    assert_eq!(twins.agree(&one_row(table).basic_auth("writer", PASSWORD)), None);
    assert_eq!(twins.count("weir_inserts_total", table), 2);
}

fn defaults_need_the_clients_grants(twins: &Twins) {
    twins.bed.server.query(
        "CREATE DICTIONARY default.hidden (id UInt64, s String DEFAULT 'hidden') PRIMARY KEY id \
         SOURCE(NULL()) LAYOUT(HASHED()) LIFETIME(0)",
    );
    let definition = |kind| {
        format!(
            "(id UInt32, s String {kind} dictGet('default.hidden', 's', id)) ENGINE MergeTree ORDER BY id"
        )
    };
    twins.create("computed", &definition("MATERIALIZED"));
    assert_eq!(agree_natively(twins, Login::of("writer", PASSWORD), "computed"), Some(497));
    for table in ["filled_t", "filled_u"] {
        twins.create(table, &definition("DEFAULT"));
        for (login, columns, cell, code) in [
            (("default", ""), "", "", None),
            (("writer", PASSWORD), "", r#","s":"given""#, None),
            (("writer", PASSWORD), "", "", Some(497)),
            (("writer", PASSWORD), "(id)", "", Some(497)),
        ] {
            let row = format!(r#"{{"id":{}{cell}}}"#, new_id());
            let request = insert(&format!("{table} {columns}"), "JSONEachRow", row);
            assert_eq!(twins.agree(&request.basic_auth(login.0, login.1)), code, "{table} {cell}");
        }
        assert_eq!((twins.same_rows(table), twins.count("weir_inserts_total", table)), (2, 2));
    }
}

/// A user who may write these would get weir's code 48, with the name of the table.
fn a_keyed_table_is_not_named_to_strangers(twins: &Twins) {
    let through_input = "INSERT INTO t SELECT * FROM input('id UInt32, s String') FORMAT CSV 1,a";
    assert_eq!(twins.agree(&sql(through_input).basic_auth("outsider", PASSWORD)), Some(497));
    for statement in [
        through_input,
        "INSERT INTO FUNCTION null('t') VALUES (1)",
        "INSERT INTO {unknown:Identifier} VALUES (1)",
    ] {
        assert_eq!(twins.agree(&sql(statement).basic_auth("writer", "wrong")), Some(516));
        if statement != through_input {
            let reply = twins.weir.send(&sql(statement).basic_auth("outsider", PASSWORD));
            assert!(reply.status != 200 && !reply.text().contains("behind"), "{}", reply.text());
        }
    }
}
