//! Plays the script into one table and reads the outcome back from each replica.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use weir_testbed::events::EventsTable;
use weir_testbed::traffic::{Group, PARTITIONS};
use weir_testbed::{Client, Shard, Sink, Weir, traffic, wait_until};

use super::script::Script;

/// What one replica holds.
#[derive(Debug, PartialEq, Eq)]
pub struct Contents {
    pub rows: u64,
    pub duplicates: u64,
    pub report_total: String,
}

pub struct Outcome {
    /// In the order of the shard's replicas.
    pub contents: [Contents; 3],
    /// The duplicates that came in by each of the script's entrances.
    pub duplicates_by_entrance: Vec<u64>,
    pub new_parts: u64,
    /// The replica whose connection to Keeper was cut.
    pub cut_replica: &'static str,
    /// Sorted.
    pub reply_times: Vec<Duration>,
}

/// Sends through `weir`, or straight to the shard's one address if there is none.
pub fn play(
    script: &Script,
    shard: &Shard,
    table: &EventsTable,
    weir: Option<&Weir>,
) -> Result<Outcome> {
    // Merges left by the other side would slow this one.
    wait_until("merges to end", || shard.on_each("SELECT count() FROM system.merges") == ["0"; 3]);
    let new_parts = || shard.replicas.iter().map(|replica| table.new_parts(replica)).sum::<u64>();
    let parts_before = new_parts();
    let port = weir.map_or(shard.http_front.port(), Weir::http_port);
    let sink = Sink::new(port, Client::V1).database(table.database());
    let bar =
        progress_bar(if weir.is_some() { "through weir" } else { "direct" }, script.inserts())?;

    let (halfway, is_halfway) = channel();
    let on_reply = || {
        bar.inc(1);
        if bar.position() >= script.steady.len() as u64 / 2 {
            // Only the first of these is heard.
            let _ = halfway.send(true);
        }
    };
    let mut reply_times = Vec::new();
    let mut duplicates = 0;
    let mut duplicates_added_by = |name: &'static str, groups: &[Group]| -> Result<u64> {
        bar.set_message(name);
        // The sink has at most one INSERT in flight for each partition.
        reply_times.extend(traffic::play(&sink, groups, PARTITIONS, on_reply).context(name)?);
        weir.inspect(|weir| weir.flush());
        shard.sync_database(table.database());
        let before = std::mem::replace(&mut duplicates, table.duplicates(&shard.replicas[0]));
        Ok(duplicates - before)
    };
    let cut_replica = thread::scope(|scope| {
        let cut =
            scope.spawn(move || (is_halfway.recv() == Ok(true)).then(|| cut_keeper(shard, table)));
        let played = duplicates_added_by("steady traffic", &script.steady);
        let _ = halfway.send(false);
        played.and(cut.join().ok().flatten().context("no Keeper connection was cut"))
    })?;
    let duplicates_by_entrance = (script.entrances.iter())
        .map(|entrance| duplicates_added_by(entrance.name, &entrance.groups))
        .collect::<Result<_>>()?;
    bar.finish_with_message("done");

    reply_times.sort();
    let contents = shard.replicas.each_ref().map(|replica| Contents {
        rows: table.rows(replica),
        duplicates: table.duplicates(replica),
        report_total: table.report_total(replica),
    });
    let new_parts = new_parts() - parts_before;
    Ok(Outcome { contents, duplicates_by_entrance, new_parts, cut_replica, reply_times })
}

/// Keeper commits the table's next part, and the replica that wrote it never hears so. Returns that
/// replica's name.
fn cut_keeper(shard: &Shard, table: &EventsTable) -> &'static str {
    let commit = shard.trap_commit(&table.name()).wait();
    let (replica, before) = (commit.replica, commit.replica.sessions_lost());
    commit.cut_after_keeper_has_it();
    wait_until("the replica to lose its session", || replica.sessions_lost() > before);
    replica.name
}

fn progress_bar(side: &'static str, inserts: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix:>12} {bar:28} {pos:>4}/{len} {msg}")?;
    let bar = ProgressBar::new(inserts as u64).with_style(style).with_prefix(side);
    if bar.is_hidden() {
        eprintln!("Playing {inserts} INSERTs: {side}");
    }
    Ok(bar)
}
