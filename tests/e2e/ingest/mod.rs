//! What weir acknowledges is what ClickHouse would have stored for that client, at that moment.

mod account;
mod computed;
mod key_fields;
mod migrations;
mod statements;
mod wide;

use weir_testbed::http::Request;
use weir_testbed::{ClickHouseBuilder, Weir};

use crate::access::wire::Login;
use crate::common::{Bed, HOLD_BATCHES, WEIR};
use crate::twins::{Twins, keyed, sql};

/// `t` has a key, and `u` has none.
const TABLES: [&str; 2] = ["t", "u"];

/// `account` holds further keys of `[clickhouse]`.
fn twins_on(server: ClickHouseBuilder, account: &str) -> Twins {
    let bed = Bed::on(server);
    bed.server.query("CREATE DATABASE direct");
    bed.server.query("CREATE DATABASE behind");
    let toml = [&bed.server.weir_config(), account, HOLD_BATCHES, &keyed("t", &["id"])].concat();
    Twins { weir: Weir::start(WEIR, &toml), bed }
}

/// Runs a statement past weir, once in each database. `DB` stands for it.
#[track_caller]
fn on_server(twins: &Twins, statement: &str) {
    for database in ["direct", "behind"] {
        let request = sql(statement.replace("DB", database)).param("database", database);
        twins.bed.server.send(&request).into_result().expect(statement);
    }
}

/// An INSERT whose `head` is all that stands between `INTO` and the data.
fn insert_into(head: &str, data: impl Into<Vec<u8>>) -> Request {
    Request::post("/").param("query", &format!("INSERT INTO {head}")).body(data)
}

/// Sends one block to both native ports, with `id` in each of its integer columns.
#[track_caller]
fn send_block(twins: &Twins, login: Login<'_>, statement: &str, id: u32) {
    let ports = [(twins.bed.server.native_port(), "direct"), (twins.weir.native_port(), "behind")];
    for to in ports {
        login.connect(to.0, to.1).unwrap().send_row(statement, id, "text").expect(statement);
    }
}

/// Asserts that both tables hold the same rows, MATERIALIZED columns included, and counts them.
#[track_caller]
fn same_stored(twins: &Twins, table: &str) -> usize {
    twins.weir.flush();
    let [direct, behind] = ["direct", "behind"].map(|database| {
        twins.bed.server.query(&format!(
            "SELECT * FROM {database}.{table} ORDER BY ALL \
             SETTINGS asterisk_include_materialized_columns = 1 FORMAT TSKV"
        ))
    });
    assert_eq!(behind, direct, "the rows of {table}");
    direct.lines().count()
}
