//! A statement that ClickHouse refuses flushes no batch, outdates no cache and invalidates no filter.

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, wait_until};

use super::wire::Login;
use super::{PASSWORD, one_row, profiles_asked, twins, user};
use crate::twins::{Twins, sql};

const STATEMENTS: [&str; 10] = [
    "TRUNCATE TABLE behind.t",
    "DROP TABLE behind.t",
    "DROP DATABASE behind",
    "DROP VIEW behind.report",
    "RENAME TABLE behind.t TO behind.other",
    "ALTER TABLE behind.t UPDATE s = '' WHERE 1",
    "DELETE FROM behind.t WHERE 1",
    "OPTIMIZE TABLE behind.t FINAL",
    "SYSTEM STOP MERGES behind.t",
    "REVOKE INSERT ON behind.t FROM sink",
];
/// These need only INSERT.
const ADDING: [&str; 3] = [
    "INSERT INTO behind.t SELECT 0, ''",
    "ALTER TABLE behind.t ATTACH PARTITION tuple()",
    "no statement for t",
];

#[test]
fn a_refused_statement_disturbs_nothing() {
    let server = ClickHouse::builder()
        .profiles_xml("<no_ddl><allow_ddl>0</allow_ddl></no_ddl>")
        .users_xml(&user("writer", &["GRANT INSERT, SELECT ON DB.*"], ""))
        .users_xml(&user(
            "analyst",
            &["GRANT SELECT, CREATE TEMPORARY TABLE ON *.*", "GRANT TABLE ENGINE ON Memory"],
            "",
        ))
        .users_xml(&user("tenant", &["GRANT ALL ON default.*"], ""))
        .users_xml(&user("fenced", &["GRANT TRUNCATE ON DB.*"], "<profile>no_ddl</profile>"))
        .users_xml(&user(
            "janitor",
            &["GRANT TRUNCATE ON DB.t", "GRANT DROP VIEW ON DB.report"],
            "",
        ));
    let twins = twins(server, "");
    let (weir, server) = (&twins.weir, &twins.bed.server);
    server.query("CREATE VIEW behind.report AS SELECT count() FROM behind.t");
    let write =
        || weir.send(&one_row("behind.t").basic_auth("writer", PASSWORD)).into_result().unwrap();
    let suspects_of_a_new_row = || {
        let before = twins.count("weir_suspects_total", "t");
        write();
        weir.flush();
        twins.count("weir_suspects_total", "t") - before
    };
    wait_until("a warm filter", || suspects_of_a_new_row() == 0);
    let stored = || server.query_u64("SELECT count() FROM behind.t");
    let warmed = || twins.count("weir_slices_warmed_total", "t");

    // DDL that succeeds makes the next INSERT ask anew, so that its answer is fresh from here on.
    weir.send(&sql("TRUNCATE TABLE behind.u")).into_result().unwrap();
    let started = std::time::Instant::now();
    write();
    let before = (stored(), warmed(), profiles_asked(server));
    send_refused_statements(&twins);
    assert_eq!(stored(), before.0, "a batch was flushed");
    assert_eq!((suspects_of_a_new_row(), warmed()), (0, before.1), "the filter was invalidated");
    let renewals = started.elapsed().as_secs() / 25;
    assert!(profiles_asked(server) <= before.2 + renewals, "the caches were outdated");

    // The same statements do all that for those who may run them.
    let run = |user, statement| {
        weir.send(&sql(statement).basic_auth(user, PASSWORD)).into_result().unwrap()
    };
    write();
    let (rows, asked) = (stored(), profiles_asked(server));
    run("janitor", "DROP VIEW behind.report");
    write();
    assert_eq!((stored(), profiles_asked(server)), (rows + 1, asked + 1));
    let mut janitor = Login::of("janitor", PASSWORD).connect(weir.native_port(), "behind").unwrap();
    janitor.run("TRUNCATE TABLE t").unwrap();
    weir.flush();
    assert_eq!(stored(), 0);
    run("writer", ADDING[0]);
    assert!(suspects_of_a_new_row() > 0 || warmed() > before.1);
}

fn send_refused_statements(twins: &Twins) {
    let refuse = |request: Request| {
        let (direct, behind) = (twins.bed.server.send(&request), twins.weir.send(&request));
        assert_ne!(direct.status, 200, "{request:?}");
        let verdicts = [&behind, &direct].map(crate::twins::verdict);
        assert_eq!(verdicts[0], verdicts[1], "{request:?}\n{}", behind.text());
    };
    let strangers = [("reader", "reader-secret"), ("analyst", PASSWORD), ("tenant", PASSWORD)];
    for (user, password) in strangers.into_iter().chain([("writer", PASSWORD)]) {
        let login = Login::of(user, password);
        for statement in STATEMENTS.iter().chain(ADDING.iter().filter(|_| user != "writer")) {
            refuse(sql(*statement).basic_auth(user, password));
            let mut client = login.connect(twins.weir.native_port(), "").unwrap();
            client.run(statement).expect_err(statement);
        }
    }
    for statement in STATEMENTS.into_iter().chain(ADDING) {
        refuse(sql(statement).basic_auth("default", "wrong"));
        refuse(Request::get("/").param("query", statement));
    }
    refuse(sql(STATEMENTS[0]).param("readonly", "1"));
    refuse(sql(STATEMENTS[0]).basic_auth("fenced", PASSWORD));
    refuse(sql(STATEMENTS[0]).basic_auth("analyst", PASSWORD).param("database", "missing"));
    refuse(sql("SELECT count() FROM behind.t").basic_auth("writer", "wrong"));
    // These succeed, and change nothing that weir knows.
    twins.weir.send(&Request::get("/play"));
    let temporary = sql("CREATE TEMPORARY TABLE mine (n UInt8)").param("session_id", "s");
    twins.weir.send(&temporary.basic_auth("analyst", PASSWORD)).into_result().unwrap();
}
