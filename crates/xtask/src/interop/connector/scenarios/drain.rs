//! How fast eight tasks drain a backlog. It fails on a wrong table, and never on a speed.

use std::time::Instant;

use anyhow::Result;
use weir_testbed::traffic::{PARTITIONS, ROWS_PER_INSERT};

use crate::interop::connector::case::{CLIENTS, Case};
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pair::{self, Pair};
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::Encoding;
use crate::interop::connector::rig::Rig;
use crate::interop::connector::wait::wait_for;

/// Records a poll, and rows in the backlog. 500 is Kafka's default. The small INSERTs show the
/// cost of a request, which for V1 includes a new connection.
const SHAPES: [(usize, usize); 2] = [(500, 100_000), (ROWS_PER_INSERT, 20_000)];
/// This share of the backlog passes first, to warm the JVM.
const WARM_UP_DIVISOR: usize = 10;

pub fn run(rig: &Rig) -> Result<()> {
    for (poll, backlog) in SHAPES {
        let cases = CLIENTS.map(|client| {
            let case = Case::new(client, Encoding::Schemaless).tasks(PARTITIONS as u64);
            case.set("consumer.override.max.poll.records", poll)
        });
        for feed in Feed::each(rig, &format!("drain_{poll}"), cases)? {
            compare(&[feed], backlog)?;
        }
    }
    Ok(())
}

fn compare(feeds: &[Feed; 1], backlog: usize) -> Result<()> {
    let weir = feeds[0].rig.weir(feeds, "");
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
