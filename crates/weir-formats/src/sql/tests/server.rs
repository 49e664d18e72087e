//! The server stores rows where and as `scan` says.

use fastrand::Rng;
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Version};

use super::{parameters, statement};
use crate::sql::head::{Columns, Input, Insert, Source};
use crate::sql::{Scan, scan};

const TABLES: [&str; 10] =
    ["t", "values", "format", "select", "settings", "table", "function", "1t", "$t", "a`'b"];
const SYNTAX_ERROR: i32 = 62;

/// The rows that were stored, each with its table, or else the error's code.
type Outcome = Result<String, i32>;

fn create_tables(server: &ClickHouse) {
    for database in ["lexer", "lexer2"] {
        server.query(&format!("CREATE DATABASE {database}"));
    }
    server.query(
        "CREATE TABLE lexer.stored (place String, a String, b String, x String, \
         run String, comment String) ENGINE = Memory",
    );
    let places = TABLES.iter().map(|table| ("lexer", *table)).chain([("lexer2", "t")]);
    for (number, (database, table)) in places.enumerate() {
        let table = format!("{database}.\"{table}\"");
        server.query(&format!(
            "CREATE TABLE {table} (a String, b String, `n.x` String EPHEMERAL '', \
             x String MATERIALIZED `n.x`) ENGINE = Null"
        ));
        server.query(&format!(
            "CREATE MATERIALIZED VIEW lexer.view{number} TO lexer.stored \
             AS SELECT '{number}' AS place, a, b, x, \
             initialQueryID() AS run, getSetting('log_comment') AS comment FROM {table}"
        ));
    }
}

fn run(server: &ClickHouse, id: &str, request: Request) -> Outcome {
    let values = parameters().into_iter();
    let request = values
        .fold(request, |request, (name, value)| request.param(&format!("param_{name}"), &value));
    let reply = server.send(&request.param("database", "lexer").param("query_id", id));
    let stored = server.query(&format!("SELECT * EXCEPT run FROM lexer.stored WHERE run = '{id}'"));
    match reply.exception_code() {
        Some(code) if stored.is_empty() => Err(code),
        _ => Ok(stored),
    }
}

fn quote(name: &str) -> String {
    format!("`{}`", name.bytes().map(|byte| format!("\\x{byte:02X}")).collect::<String>())
}

/// The same INSERT in the plainest spelling, with its settings in the URL.
fn respell(insert: &Insert, format: &str, data: &[u8]) -> Option<Request> {
    let list =
        |names: &[String]| names.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
    let columns = match &insert.columns {
        Columns::All => String::new(),
        Columns::Named(names) => format!("({})", list(names)),
        Columns::Except(names) => format!("(* EXCEPT ({}))", list(names)),
        Columns::Matched { text, .. } => text.clone(),
        Columns::Pattern => return None,
    };
    let table = insert.table.as_ref()?;
    let (database, table) =
        (quote(table.database.as_deref().unwrap_or("lexer")), quote(&table.name));
    let query = insert.input.as_deref().into_iter().map(|Input { before, structure, after }| {
        let structure = structure.as_deref().unwrap_or("auto").replace('\\', r"\\");
        format!("{before} input('{}'){after}\n", structure.replace('\'', r"\'"))
    });
    let (query, format) = (String::from_iter(query), quote(format));
    let sql = format!("INSERT INTO {database}.{table} {columns} {query} FORMAT {format}");
    let request = Request::post("/").param("query", &sql).body(data);
    Some(insert.settings.iter().fold(request, |request, (name, value)| request.param(name, value)))
}

#[test]
fn the_server_reads_heads_as_scan_does() {
    let server = ClickHouse::shared();
    create_tables(server);
    let rng = &mut Rng::with_seed(3);
    let (mut compared, mut guarded) = (0, 0);
    for case in 0..1800 {
        let text = statement(rng);
        let outcome = run(server, &format!("lexer-{case}"), Request::post("/").body(text.as_str()));
        let from_client =
            outcome.as_ref().is_ok_and(|rows| !rows.is_empty() && !rows.contains("own"));
        match scan(text.as_bytes(), true, &parameters()) {
            Scan::Insert(Insert { source: Source::File, .. }) => {
                assert!(outcome.is_err(), "{text}")
            }
            Scan::Insert(
                ref insert @ Insert { source: Source::Data { ref format, offset }, .. },
            ) => {
                let Some(plain) = respell(insert, format, &text.as_bytes()[offset..]) else {
                    continue;
                };
                let expected = run(server, &format!("lexer-{case}-plain"), plain);
                // With two faults in a statement, the spelling decides which is reported.
                // On older servers a setting without a value is such a fault, of syntax.
                let is_older = server.version() < Version::V26_11;
                let both_fail = expected.is_err()
                    && matches!(outcome, Err(code) if code != SYNTAX_ERROR || is_older);
                assert!(
                    outcome == expected || both_fail,
                    "{text:?}: {outcome:?}, not {expected:?}"
                );
                compared += usize::from(from_client);
            }
            Scan::Insert(Insert { source: Source::Select { takes_data }, .. }) => {
                assert!(takes_data || !from_client, "{text:?}: {outcome:?}");
            }
            Scan::Unreadable => guarded += usize::from(from_client),
            Scan::Other | Scan::NeedMore => assert!(!from_client, "{text:?}: {outcome:?}"),
        }
    }
    // 24.8 has none of the prefixes that hide an INSERT from `scan`.
    let has_prefixes = server.version() > Version::V24_8;
    assert!(compared > 150, "{compared} compared");
    assert!(guarded > 30 || !has_prefixes, "{guarded} guarded");
}
