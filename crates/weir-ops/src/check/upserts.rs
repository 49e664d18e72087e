//! What `on_conflict` needs of weir's account, and what its deletes will cost.

use weir_upstream::{DeleteMethod, TableInfo, TableName, change_log};
use weir_views::Grant;

use super::report::{Findings, Promise};
use super::reports::missing;
use crate::shard::Shard;

const TOPIC: &str = "on_conflict";

pub async fn check(
    shard: &Shard,
    table: &TableName,
    info: &TableInfo,
    user: &str,
    findings: &mut Findings,
) {
    let method = DeleteMethod::of(info);
    let needed = [
        Grant { privileges: method.privileges(), table: table.clone() },
        Grant { privileges: "SELECT, INSERT, CREATE TABLE", table: change_log::name(table) },
        Grant { privileges: "SELECT", table: TableName::new("system", "mutations") },
    ];
    let statements = |grants: &[Grant]| {
        Vec::from_iter(grants.iter().map(|grant| grant.statement(user) + ";")).join(" ")
    };
    match missing(shard, &needed).await {
        Some(missing) if missing.is_empty() => {}
        Some(missing) => findings
            .fault(TOPIC, format!("changes of stored keys wait until {user} has further grants"))
            .fix(statements(&missing))
            .affects(&[Promise::Kept]),
        None => drop(
            findings
                .note(TOPIC, "this server cannot say whether the grants are there")
                .fix(statements(&needed)),
        ),
    }
    match method {
        DeleteMethod::Mask => findings.ok(TOPIC, "old rows are deleted by lightweight mutations"),
        DeleteMethod::Rewrite if !info.has_projections => drop(
            findings.warning(TOPIC, "a MATERIALIZED column reads an EPHEMERAL one, so a delete rewrites whole parts")
                .fix("make it a DEFAULT, unless the table is small or seldom changed")),
        DeleteMethod::Rewrite => drop(
            findings
                .warning(TOPIC, "the table has a projection, so a delete rewrites whole parts")
                .fix("drop the projection, unless the table is small or seldom changed"),
        ),
    }
}
