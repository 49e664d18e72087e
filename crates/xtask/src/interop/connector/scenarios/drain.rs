//! How fast eight tasks drain a backlog. It fails on a wrong table, and never on a speed.

use std::time::Instant;

use anyhow::Result;
use weir_testbed::Client::{V1, V2};
use weir_testbed::traffic::{PARTITIONS, ROWS_PER_INSERT};

use crate::interop::connector::case::Case;
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pair;
use crate::interop::connector::pair::Pair;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::Encoding;
use crate::interop::connector::rig::Rig;
use crate::interop::connector::wait::wait_for;

/// Kafka's default.
const FULL_POLL: usize = 500;
const BACKLOG: usize = 50_000;
const BACKLOG_OF_SMALL_INSERTS: usize = 10_000;
/// This share of the backlog passes first, to warm the JVM.
const WARM_UP_DIVISOR: usize = 10;

/// The small INSERTs show the cost of a request, which for V1 includes a new connection.
/// `exactlyOnce` shows the cost of passing three more requests through for each INSERT.
pub fn run(rig: &Rig) -> Result<()> {
    let case = |client, poll| {
        Case::new(client, Encoding::Schemaless).tasks(PARTITIONS as u64).records_per_poll(poll)
    };
    let runs = [
        (case(V1, FULL_POLL), BACKLOG),
        (case(V2, FULL_POLL), BACKLOG),
        (case(V1, FULL_POLL).exactly_once(), BACKLOG),
        (case(V1, ROWS_PER_INSERT), BACKLOG_OF_SMALL_INSERTS),
        (case(V2, ROWS_PER_INSERT), BACKLOG_OF_SMALL_INSERTS),
    ];
    for (index, (case, backlog)) in runs.into_iter().enumerate() {
        compare(rig, &Feed::each(rig, &format!("drain_{index}"), [case])?, backlog)?;
    }
    Ok(())
}

fn compare(rig: &Rig, feeds: &[Feed], backlog: usize) -> Result<()> {
    let weir = rig.weir(feeds, "");
    let pairs = Pair::each(feeds, &weir);
    pair::start(&pairs)?;
    pair::add(&pairs, backlog / WARM_UP_DIVISOR)?;
    pair::catch_up(&pairs)?;
    pair::sides(&pairs).try_for_each(Pipeline::pause)?;
    pair::add(&pairs, backlog)?;
    for pair in &pairs {
        println!("  {}: a backlog of {backlog} rows", pair.feed.case);
        measure("direct", &pair.direct, backlog)?;
        measure("through weir", &pair.proxied, backlog)?;
        pair.direct.ensure_exact()?;
        pair.ensure_weir_exact()?;
    }
    Ok(())
}

/// Times one paused side from its resumption until ClickHouse shows the last row.
fn measure(name: &str, side: &Pipeline, backlog: usize) -> Result<()> {
    let (rig, table) = (side.feed.rig, &side.feed.table);
    let merges = "SELECT count() FROM system.merges";
    wait_for("merges to end", || {
        Ok(rig.direct.query_u64(merges) + rig.behind_weir.query_u64(merges) == 0)
    })?;
    let parts_before = table.new_parts(side.server);
    let start = Instant::now();
    side.resume()?;
    side.await_rows()?;
    let seconds = start.elapsed().as_secs_f64();
    side.catch_up()?;
    let parts = table.new_parts(side.server) - parts_before;
    println!(
        "    {name:<13}{seconds:>6.1} s{:>8.0} rows/s{parts:>6} parts{:>7.1} parts/s",
        backlog as f64 / seconds,
        parts as f64 / seconds
    );
    Ok(())
}
