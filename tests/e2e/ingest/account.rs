//! weir acknowledges only what its own account can deliver.

use weir_testbed::ClickHouse;

use super::{TABLES, on_server, same_stored, twins_on};
use crate::common::GUARDED;
use crate::twins::insert;

const GRANTS: [&str; 7] = [
    "SHOW TABLES, SHOW COLUMNS ON behind.*",
    "INSERT ON behind.*",
    "SELECT ON behind.*",
    "SELECT(query_id) ON system.processes",
    "SELECT ON system.parts",
    "SELECT ON direct.names",
    "dictGet ON direct.words",
];

#[test]
fn without_a_grant_rows_pass_through_or_are_refused_with_its_name() {
    let account = |at: usize| {
        let grants = GRANTS.iter().enumerate().filter(|(other, _)| *other != at);
        let grants =
            String::from_iter(grants.map(|(_, grant)| format!("<query>GRANT {grant}</query>")));
        format!("<weir{at}><password/><grants>{grants}</grants></weir{at}>")
    };
    let forbidding = "<weir7><password/><profile>fixed</profile></weir7>";
    let server = ClickHouse::builder()
        .server_xml(GUARDED)
        .profiles_xml("<fixed><constraints><join_use_nulls><readonly/></join_use_nulls></constraints></fixed>")
        .users_xml(&(String::from_iter((1..GRANTS.len()).map(account)) + forbidding));
    let twins = twins_on(server, "user = \"weir1\"\n");
    on_server(&twins, "CREATE TABLE DB.names (id UInt32) ENGINE MergeTree ORDER BY id");
    let words = "(id UInt64, s String) PRIMARY KEY id SOURCE(NULL()) LAYOUT(HASHED()) LIFETIME(0)";
    on_server(&twins, &format!("CREATE DICTIONARY DB.words {words}"));
    for table in TABLES {
        twins.create(table, "(id UInt32) ENGINE MergeTree ORDER BY id");
        on_server(
            &twins,
            &format!(
                "CREATE MATERIALIZED VIEW DB.{table}_view ENGINE MergeTree ORDER BY id AS \
                 SELECT id FROM DB.{table} WHERE id NOT IN (SELECT id FROM direct.names) \
                 AND NOT dictHas(direct.words, id)"
            ),
        );
    }
    let named = [
        "GRANT INSERT, SELECT ON behind.t TO weir1",
        "SELECT ON behind.t TO weir2",
        "GRANT SELECT ON system.processes TO weir3",
        "GRANT SELECT ON system.parts TO weir4",
        "ON direct.names TO weir5",
        "GRANT dictGet ON direct.words TO weir6",
        "join_use_nulls",
    ];
    for (at, named) in (1..).zip(named) {
        let row = |table| insert(table, "CSV", at.to_string()).param("join_use_nulls", "1");
        assert_eq!(twins.agree(&row("u")), None);
        assert_eq!(twins.weir.metric("weir_unbatched_inserts_total", &[("reason", "account")]), 1);
        let refusal =
            twins.weir.send(&row("t").param("database", "behind")).into_result().unwrap_err();
        assert!(refusal.message.contains(named), "{named}: {refusal}");
        twins.weir.edit_config(&format!("weir{at}"), &format!("weir{}", (at + 1).min(7)));
        twins.weir.restart();
    }
    assert_eq!([same_stored(&twins, "u_view"), same_stored(&twins, "t")], [7, 0]);
}

#[test]
fn a_reload_is_refused_by_the_check_of_the_start() {
    let twins = twins_on(ClickHouse::builder(), "");
    twins.create(
        "t",
        "(id UInt32, s String, m UInt32 MATERIALIZED id) ENGINE MergeTree ORDER BY id",
    );
    twins.create("log", "(id UInt32) ENGINE Log");
    let good = "key = [\"id\"]";
    for (bad, why) in [
        ("key = ['id', 's']\ntime = 's'", "is not a date"),
        ("key = ['m']", "is MATERIALIZED"),
        ("key = ['id']\n[tables.'behind.log']\nkey = ['id']", "its engine is Log"),
    ] {
        twins.weir.edit_config(good, bad);
        assert!(!twins.weir.reload() && twins.weir.log().contains(why), "{bad}");
        twins.weir.edit_config(bad, good);
    }
    assert_eq!(twins.agree(&insert("t", "CSV", "1,a")), None);
}
