//! Payments that are corrected later, and the reports that views make of them.

use anyhow::Result;
use weir_testbed::http::Request;
use weir_testbed::payments::Payments;
use weir_testbed::{Shard, Weir};

pub const PAYMENTS: u64 = 1000;
pub const CORRECTIONS: u64 = 100;
const ROWS_PER_INSERT: usize = 20;

/// On each replica: the daily report's total, and whether every report equals the table.
pub type Outcome = [(String, bool); 3];

pub fn create(shard: &Shard, database: &str) -> Payments {
    Payments::create(&shard.replicas[0], database, "ReplicatedReplacingMergeTree", "@.pay FINAL")
}

fn first_amount(id: u64) -> u64 {
    100 + id % 37
}

/// Each tenth payment is halved, and moves to another account.
fn corrected_amount(id: u64) -> Option<u64> {
    id.is_multiple_of(PAYMENTS / CORRECTIONS).then(|| first_amount(id) / 2)
}

pub fn true_total() -> u64 {
    (0..PAYMENTS).map(|id| corrected_amount(id).unwrap_or(first_amount(id))).sum()
}

pub fn play(shard: &Shard, pay: &Payments, weir: Option<&Weir>) -> Result<Outcome> {
    let (port, day) =
        (weir.map_or(shard.http_front.port(), Weir::http_port), shard.query("SELECT today()"));
    let row = |id, account, amount| format!("('{day}', {id}, {account}, {amount})");
    let firsts = Vec::from_iter((0..PAYMENTS).map(|id| row(id, id % 5, first_amount(id))));
    let corrections =
        Vec::from_iter((0..PAYMENTS).filter_map(|id| Some(row(id, 9, corrected_amount(id)?))));
    for rows in [firsts, corrections] {
        for rows in rows.chunks(ROWS_PER_INSERT) {
            Request::post("/").body(pay.insert(&rows.join(", "))).send(port)?.into_result()?;
        }
        weir.inspect(|weir| weir.flush());
    }
    shard.sync_database(&pay.sql("@"));
    Ok(shard.replicas.each_ref().map(|replica| {
        (
            replica.query(&pay.sql("SELECT sum(total) FROM @.daily")),
            pay.reports(replica) == pay.expected(replica),
        )
    }))
}
