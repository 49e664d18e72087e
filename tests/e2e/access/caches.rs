//! How long a yes lasts, and what cannot end it early.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use weir_testbed::{ClickHouse, Weir, clickhouse_section, wait_until};

use super::wire::Login;
use super::{PASSWORD, TABLES, agree_natively, new_id, one_row, twins, user};
use crate::common::{GUARDED, WEIR};
use crate::twins::{sql, verdict};

const WRITES: &[&str] = &["GRANT INSERT ON DB.*"];

#[test]
fn a_revoked_grant_takes_effect_within_thirty_seconds() {
    let one_at_a_time = "<profile>one</profile>";
    // No limit yet: a query can still count as running after its reply.
    let before = ["revoked", "busy", "changed"].map(|name| user(name, WRITES, "")).concat();
    let after = [
        user("revoked", &["GRANT SELECT ON DB.*"], ""),
        user("busy", &["GRANT SELECT ON *.*"], one_at_a_time),
    ]
    .concat()
        + &user("changed", WRITES, "").replace(PASSWORD, "new");
    let profile = "<one><max_concurrent_queries_for_user>1</max_concurrent_queries_for_user></one>";
    let twins = twins(ClickHouse::builder().profiles_xml(profile).users_xml(&before), "");
    let assert_verdicts = |verdicts: [(&str, Option<i32>); 3]| {
        for (table, (user, code)) in
            TABLES.into_iter().flat_map(|t| verdicts.map(|verdict| (t, verdict)))
        {
            assert_eq!(twins.agree(&one_row(table).basic_auth(user, PASSWORD)), code, "{user}");
            assert_eq!(agree_natively(&twins, Login::of(user, PASSWORD), table), code);
        }
    };
    assert_verdicts([("revoked", None), ("changed", None), ("busy", None)]);
    let native = (twins.weir.native_port(), "behind");
    let mut open = Login::of("revoked", PASSWORD).connect(native.0, native.1).unwrap();

    let revoked = Instant::now();
    twins.bed.server.restart_with_users(&before, &after);
    // With its one query running, this user gets no verdict on its grants, only code 202.
    let server = &twins.bed.server;
    let mut busy = Login::of("busy", PASSWORD).connect(server.native_port(), "").unwrap();
    busy.start("SELECT sleepEachRow(1) FROM numbers(600) SETTINGS max_block_size = 1 FORMAT Null");
    wait_until("the busy user's query", || {
        server.query_u64("SELECT count() FROM system.processes WHERE user = 'busy'") == 1
    });
    // Steady use must not keep a yes alive.
    while revoked.elapsed() < Duration::from_secs(30) {
        for user in ["revoked", "changed", "busy"] {
            twins
                .weir
                .send(&one_row("behind.t").basic_auth(user, PASSWORD).param("database", "behind"));
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    assert_verdicts([("revoked", Some(497)), ("changed", Some(516)), ("busy", Some(202))]);
    assert_eq!(open.insert("t", new_id(), "").unwrap_err().code.0, 497);
}

/// A client whose yes is still cached is served during an outage, and no other.
#[test]
fn made_up_users_tables_and_settings_push_out_no_working_client() {
    let users = ["quiet", "noisy"].map(|name| user(name, WRITES, "")).concat();
    let twins = twins(ClickHouse::builder().users_xml(&users), "");
    let insert = |user: &str, head: &str| {
        let request = one_row(head).param("max_query_size", "1000000");
        twins.weir.send(&request.basic_auth(user, PASSWORD)).exception_code()
    };
    let made_up = |n| format!("behind.t SETTINGS format_schema = '{n}{}'", "x".repeat(900_000));
    assert_eq!(insert("quiet", "behind.t"), None);
    for n in 0..40 {
        assert_eq!(insert("noisy", "behind.t"), None);
        assert_eq!(insert("noisy", &made_up(n)), None);
        assert_eq!(insert("noisy", &format!("behind.missing_{n}")), Some(60));
        assert_eq!(insert(&format!("nobody_{n}"), "behind.t"), Some(516));
    }
    twins.bed.server.kill();
    assert_eq!([insert("quiet", "behind.t"), insert("noisy", "behind.t")], [None, None]);
    assert_eq!([0, 39].map(|n| insert("noisy", &made_up(n))), [Some(210), None]);
    assert_eq!(insert("nobody_0", "behind.t"), Some(210));
}

#[test]
fn a_silent_replica_does_not_keep_another_from_giving_its_verdict() {
    let (server, silent) = (ClickHouse::shared(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.query("CREATE TABLE second_opinion (id UInt32, s String) ENGINE MergeTree ORDER BY id");
    let silent_port = silent.local_addr().unwrap().port();
    let replicas = [(silent_port, silent_port), (server.http_port(), server.native_port())];
    let weir = Weir::start(WEIR, &clickhouse_section(&replicas));
    assert_eq!(verdict(&weir.send(&one_row("second_opinion"))), (200, None));
    weir.flush();
    assert_eq!(server.send(&sql("SELECT count() FROM second_opinion")).text(), "1\n");
}

#[test]
fn renewals_share_what_concerns_weirs_account_and_miss_no_change() {
    const QUIET_TABLES: u64 = 20;
    let account = |parts: &str| {
        let grants = ["GRANT ALL ON DB.*", "GRANT SELECT ON system.processes", parts];
        user("weir", &grants, "")
    };
    let (before, after) =
        (account("GRANT SELECT ON system.parts"), account("GRANT SELECT ON system.one"));
    let twins = twins(ClickHouse::builder().server_xml(GUARDED).users_xml(&before), "");
    let login = format!("[clickhouse]\nuser = 'weir'\npassword = '{PASSWORD}'");
    twins.weir.edit_config("[clickhouse]", &login);
    twins.weir.restart();
    let server = &twins.bed.server;
    let quiet = Vec::from_iter((0..QUIET_TABLES).map(|number| format!("q{number}")));
    let insert =
        |table: &str| twins.weir.send(&one_row(table).param("database", "behind")).exception_code();
    let all = || quiet.iter().map(String::as_str).chain(["viewed", "last"]);
    all().for_each(|table| drop(server.query(&format!("CREATE TABLE behind.{table} AS behind.u"))));
    all().for_each(|table| assert_eq!(insert(table), None));
    std::thread::sleep(Duration::from_secs(25));

    let settings_read = || {
        server.query("SYSTEM FLUSH LOGS");
        server.query_u64(
            "SELECT count() FROM system.query_log WHERE type = 'QueryFinish' AND user = 'weir' \
             AND query LIKE '% FROM system.settings'",
        )
    };
    let (read_before, started) = (settings_read(), Instant::now());
    quiet.iter().for_each(|table| assert_eq!(insert(table), None));
    let seconds = started.elapsed().as_secs();
    server.query("CREATE MATERIALIZED VIEW behind.v TO behind.t AS SELECT * FROM behind.viewed");
    assert_eq!(insert("viewed"), Some(48), "its rows would go around the key");
    assert!((1..=seconds + 2).contains(&(settings_read() - read_before)));

    let passed = || twins.weir.metric("weir_unbatched_inserts_total", &[("reason", "account")]);
    assert_eq!(passed(), 0);
    server.restart_with_users(&before, &after);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!((insert("last"), passed()), (None, 1));
}
