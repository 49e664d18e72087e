//! Plays the script into one table and reads the outcome back from the server.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use weir_testbed::events::EventsTable;
use weir_testbed::traffic::{self, Group, PARTITIONS};
use weir_testbed::{ClickHouse, Client, Sink, Weir, wait_until};

use super::script::Script;

pub struct Outcome {
    pub rows: u64,
    /// The duplicates that came in by each of the script's entrances.
    pub duplicates_by_entrance: Vec<u64>,
    pub duplicates: u64,
    pub new_parts: u64,
    pub report_total: String,
    /// Sorted.
    pub reply_times: Vec<Duration>,
}

/// Sends through `weir`, or straight to the server if there is none.
pub fn play(
    script: &Script,
    server: &ClickHouse,
    table: &EventsTable,
    weir: Option<&Weir>,
) -> Result<Outcome> {
    // Merges left by the other side would slow this one.
    wait_until("merges to end", || server.query_u64("SELECT count() FROM system.merges") == 0);
    let parts_before = table.new_parts(server);
    let port = weir.map_or(server.http_port(), Weir::http_port);
    let sink = Sink::new(port, Client::V1).database(table.database());
    let bar =
        progress_bar(if weir.is_some() { "through weir" } else { "direct" }, script.inserts())?;

    let mut reply_times = Vec::new();
    let mut duplicates = 0;
    let mut duplicates_added_by = |name: &'static str, groups: &[Group]| -> Result<u64> {
        bar.set_message(name);
        // The sink has at most one INSERT in flight for each partition.
        reply_times.extend(traffic::play(&sink, groups, PARTITIONS, || bar.inc(1)).context(name)?);
        weir.inspect(|weir| weir.flush());
        let before = std::mem::replace(&mut duplicates, table.duplicates(server));
        Ok(duplicates - before)
    };
    duplicates_added_by("steady traffic", &script.steady)?;
    let duplicates_by_entrance = (script.entrances.iter())
        .map(|entrance| duplicates_added_by(entrance.name, &entrance.groups))
        .collect::<Result<_>>()?;
    bar.finish_with_message("done");

    reply_times.sort();
    Ok(Outcome {
        rows: table.rows(server),
        duplicates_by_entrance,
        duplicates,
        new_parts: table.new_parts(server) - parts_before,
        report_total: table.report_total(server),
        reply_times,
    })
}

fn progress_bar(side: &'static str, inserts: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix:>12} {bar:28} {pos:>4}/{len} {msg}")?;
    let bar = ProgressBar::new(inserts as u64).with_style(style).with_prefix(side);
    if bar.is_hidden() {
        eprintln!("Playing {inserts} INSERTs: {side}");
    }
    Ok(bar)
}
