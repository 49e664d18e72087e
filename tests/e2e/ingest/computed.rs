//! DEFAULTs, MATERIALIZED columns, constraints and views come out as they would for the client.

use weir_testbed::{ClickHouse, wait_until};

use super::{TABLES, insert_into, on_server, same_stored, send_block, twins_on};
use crate::access::wire::Login;
use crate::twins::{Twins, insert, keyed, sql};

const TOKYO: (&str, &str) = ("session_timezone", "Asia/Tokyo");

#[test]
fn the_table_computes_with_the_clients_user_and_time_zone() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let columns = "id UInt32, ms UInt64 DEFAULT 1772406000000, at DateTime, \
        day Date DEFAULT toDate(toDateTime(intDiv(ms, 1000))), who String DEFAULT currentUser(), \
        since DateTime DEFAULT '2026-01-01 00:00:00', hour UInt8 MATERIALIZED toHour(toDateTime(id))";
    let local = "2026-01-01 20:00:00";
    for table in TABLES {
        twins.create(table, &format!("({columns}) ENGINE MergeTree ORDER BY id"));
        let as_sink =
            |request: weir_testbed::http::Request| request.basic_auth("sink", "sink-secret");
        for request in [
            as_sink(insert(table, "JSONEachRow", "{\"id\":1}").params(&[TOKYO])),
            as_sink(insert(table, "JSONEachRow", "{\"id\":2}")),
            insert(table, "JSONEachRow", "{\"id\":3}"),
            as_sink(sql(format!(
                "INSERT INTO {table} (id) SETTINGS session_timezone = 'Asia/Tokyo' VALUES (4)"
            ))),
            insert(table, "TSKV", format!("id=5\tat={local}\n")).params(&[TOKYO]),
            insert(table, "JSONEachRow", format!("{{\"id\":6,\"at\":\"{local}\"}}"))
                .params(&[TOKYO]),
            insert_into(&format!("{table} (id, at) VALUES"), format!("(6 + 1, '{local}')"))
                .params(&[TOKYO]),
            insert_into(&format!("{table} (id, at) VALUES"), format!("(8, concat('{local}', ''))"))
                .params(&[TOKYO]),
        ] {
            assert_eq!(twins.agree(&request), None);
        }
        let login = Login { settings: &[TOKYO], ..Login::of("sink", "sink-secret") };
        send_block(&twins, login, &format!("INSERT INTO {table} (id) VALUES"), 9);
        assert_eq!(same_stored(&twins, table), 9);
    }
    assert_eq!(twins.count("weir_inserts_total", "u"), 5, "the plain INSERTs are batched");
}

#[test]
fn a_header_of_types_is_checked_as_usual_under_a_session_time_zone() {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", "(id UInt32, at DateTime) ENGINE MergeTree ORDER BY id");
    let send = |format, body: &[u8]| twins.agree(&insert("t", format, body).params(&[TOKYO]));
    let text = |id, type_name| format!("id,at\nUInt32,{type_name}\n{id},2026-01-01 20:00:00\n");
    assert_eq!(send("CSVWithNamesAndTypes", text(1, "DateTime").as_bytes()), None);
    assert_eq!(send("CSV", text(2, "DateTime").as_bytes()), None);
    assert_eq!(send("CSVWithNamesAndTypes", text(3, "String").as_bytes()), Some(117));
    // The unknown column leaves this one to the server's parser.
    let binary = b"\x03\x02id\x02at\x01x\x06UInt32\x08DateTime\x05UInt8\x04\0\0\0\0\0\0\x60\x01";
    assert_eq!(send("RowBinaryWithNamesAndTypes", binary), None);
    assert_eq!(same_stored(&twins, "t"), 3);
}

#[test]
fn views_and_their_cascades_compute_with_the_settings_of_either_side() {
    // The embedded engine knows no custom settings.
    let server = ClickHouse::builder()
        .version(weir_testbed::Version::of_replicas())
        .server_xml("<custom_settings_prefixes>SQL_</custom_settings_prefixes>")
        .profiles_xml("<nulls><join_use_nulls>1</join_use_nulls></nulls>")
        .users_xml("<weir><password/><profile>nulls</profile></weir>");
    let twins = twins_on(server, "user = \"weir\"\n");
    on_server(&twins, "CREATE TABLE DB.names (id UInt32, n UInt32) ENGINE MergeTree ORDER BY id");
    for table in TABLES {
        for statement in [
            "CREATE TABLE DB.X (id UInt32) ENGINE MergeTree ORDER BY id",
            "CREATE TABLE DB.X_joined (id UInt32, n Nullable(UInt32)) ENGINE MergeTree ORDER BY id",
            "CREATE TABLE DB.X_last (id UInt32, total Nullable(UInt64), who String DEFAULT user()) \
             ENGINE MergeTree ORDER BY id",
            "CREATE MATERIALIZED VIEW DB.X_a TO DB.X_joined AS \
             SELECT id, n FROM DB.X LEFT JOIN DB.names USING id",
            "CREATE MATERIALIZED VIEW DB.X_b TO DB.X_last AS \
             SELECT id, sumIf(id, id = 0) AS total FROM DB.X_joined GROUP BY id",
        ] {
            on_server(&twins, &statement.replace(".X", &format!(".{table}")));
        }
        let settings = [
            ("max_threads", "1"),
            ("join_use_nulls", "1"),
            ("aggregate_functions_null_for_empty", "1"),
            ("allow_experimental_analyzer", "0"),
        ];
        for (id, setting) in settings.into_iter().enumerate() {
            let request = insert(table, "CSV", format!("{}", id + 1)).params(&[setting]);
            assert_eq!(
                twins.agree(&request.basic_auth("sink", "sink-secret")),
                None,
                "{setting:?}"
            );
        }
        for target in ["joined", "last"] {
            assert_eq!(same_stored(&twins, &format!("{table}_{target}")), 4);
        }
        assert_eq!(twins.unsure(table), 0);

        let tenant = "ADD COLUMN tenant String MATERIALIZED toString(getSetting('SQL_tenant')) || \
                      toTypeName(getSetting('SQL_tenant'))";
        let run = |statement: String| twins.agree(&sql(statement));
        for database in ["direct", "behind"] {
            let alter =
                sql(format!("ALTER TABLE {database}.{table} {tenant} SETTINGS SQL_tenant = 0"));
            twins.bed.server.send(&alter).into_result().unwrap();
        }
        on_server(&twins, &format!("TRUNCATE TABLE DB.{table}"));
        assert_eq!(run(format!("INSERT INTO {table} SETTINGS SQL_tenant = 7 VALUES (10)")), None);
        assert_eq!(run(format!("INSERT INTO {table} SETTINGS SQL_tenant = 'a' VALUES (11)")), None);
        assert_eq!((same_stored(&twins, table), twins.unsure(table)), (2, 0));
    }
}

#[test]
fn clients_share_a_batch_unless_the_table_can_tell_them_apart() {
    let twins = Twins::start("");
    twins.create("plain", "(id UInt32, s String DEFAULT 'a') ENGINE MergeTree ORDER BY id");
    twins.create("twice", "(id UInt32, n UInt32 MATERIALIZED id * 2) ENGINE MergeTree ORDER BY id");
    for (table, setting) in [("plain", TOKYO), ("twice", ("input_format_skip_unknown_fields", "0"))]
    {
        let row = |id: u32| insert_into(&format!("{table} (id) FORMAT CSV"), id.to_string());
        let quiet = [setting, ("log_comment", "mine"), ("async_insert", "0"), ("max_threads", "1")];
        twins.agree(&row(1));
        twins.agree(&row(2).params(&quiet).basic_auth("sink", "sink-secret"));
        send_block(
            &twins,
            Login::of("sink", "sink-secret"),
            &format!("INSERT INTO {table} (id) VALUES"),
            3,
        );
        assert_eq!((same_stored(&twins, table), twins.count("weir_blocks_total", table)), (3, 1));
    }
}

#[test]
fn what_a_batch_cannot_reproduce_passes_through_or_is_refused() {
    let twins = Twins::start(&keyed("t", &["id"]));
    for (id, call) in
        ["queryID()", "getSetting('log_comment')", "toString(currentProfiles())"].iter().enumerate()
    {
        for kind in ["DEFAULT", "MATERIALIZED"] {
            for table in TABLES {
                let columns =
                    format!("(id UInt32, s String {kind} {call}) ENGINE MergeTree ORDER BY id");
                on_server(&twins, &format!("CREATE OR REPLACE TABLE DB.{table} {columns}"));
            }
            let omitting = |table| {
                let own = format!("{table}-{id}-{kind}");
                insert(table, "JSONEachRow", "{\"id\":1}")
                    .params(&[("query_id", &own), ("log_comment", "mine")])
            };
            twins
                .bed
                .server
                .send(&omitting("u").param("database", "direct"))
                .into_result()
                .unwrap();
            // The server frees a query's id only after its reply.
            let running = "SELECT count() FROM system.processes WHERE query_id LIKE 'u-%'";
            wait_until("the direct INSERT to end", || twins.bed.server.query_u64(running) == 0);
            twins.weir.send(&omitting("u").param("database", "behind")).into_result().unwrap();
            assert_eq!(same_stored(&twins, "u"), 1);
            let refusal = twins
                .weir
                .send(&omitting("t").param("database", "behind"))
                .into_result()
                .unwrap_err();
            assert!(
                refusal.code == 48 && refusal.message.contains("cannot reproduce"),
                "{refusal}"
            );
            if kind == "DEFAULT" {
                assert_eq!(twins.agree(&insert("t", "CSV", "2,given")), None);
                assert_eq!(same_stored(&twins, "t"), 1);
            }
        }
    }
}
