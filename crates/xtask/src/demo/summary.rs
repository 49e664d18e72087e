//! The two outcomes side by side.

use std::fmt::Display;

use weir_testbed::Shard;
use weir_testbed::events::{Event, Money};

use super::corrections;
use super::script::Script;
use super::side::{Contents, Outcome};

pub fn print(
    shard: &Shard,
    script: &Script,
    true_rows: &[Event],
    direct: &Outcome,
    weir: &Outcome,
) {
    let on_each_replica = |name: &str, correct: &dyn Display, figure: fn(&Contents) -> String| {
        for (index, replica) in shard.replicas.iter().enumerate() {
            let [direct, weir] = [direct, weir].map(|side| figure(&side.contents[index]));
            line(&format!("  {name} on {}", replica.name), correct, direct, weir);
        }
    };
    println!();
    let source = format!("Read back from ClickHouse {}", shard.replicas[0].version());
    line(&source, "correct", "direct", "through weir");
    on_each_replica("rows", &true_rows.len(), |contents| contents.rows.to_string());
    on_each_replica("the report's total", &Money::total(true_rows), |contents| {
        contents.report_total.clone()
    });
    line("  duplicates", 0, direct.contents[0].duplicates, weir.contents[0].duplicates);
    for (index, entrance) in script.entrances.iter().enumerate() {
        let [direct, weir] = [direct, weir].map(|side| side.duplicates_by_entrance[index]);
        line(&format!("    {}", entrance.name), 0, direct, weir);
    }
    let parts = format!("  parts made by {} INSERTs", script.inserts());
    line(&parts, "", direct.new_parts, weir.new_parts);
    println!("Measured at the sink");
    for (name, percent) in [("median", 50), ("99th percentile", 99)] {
        let [direct, weir] = [direct, weir].map(|side| reply_time(side, percent));
        line(&format!("  reply time, {name}"), "", direct, weir);
    }
    println!(
        "\nHalfway through the steady traffic, a replica lost its connection to Keeper just after\n\
         Keeper had committed a part: {} on the direct side, and {} behind weir.",
        direct.cut_replica, weir.cut_replica
    );
    println!("\n{}", script.window_note());
}

/// The direct side comes first.
pub fn print_corrections(shard: &Shard, sides: &[corrections::Outcome; 2]) {
    let (payments, corrected) = (corrections::PAYMENTS, corrections::CORRECTIONS);
    println!("\nIn a ReplacingMergeTree, {corrected} of {payments} payments were corrected.");
    line("", "correct", "direct", "through weir");
    for (index, replica) in shard.replicas.iter().enumerate() {
        let [direct, weir] = sides.each_ref().map(|side| &side[index].0);
        line(
            &format!("  the report's total on {}", replica.name),
            corrections::true_total(),
            direct,
            weir,
        );
    }
    let [direct, weir] = sides
        .each_ref()
        .map(|side| if side.iter().all(|(_, is_exact)| *is_exact) { "exact" } else { "wrong" });
    line("  min, max, avg, uniq, cascade", "exact", direct, weir);
}

fn line(name: &str, correct: impl Display, direct: impl Display, weir: impl Display) {
    println!("{name:<34}{correct:>14}{direct:>14}{weir:>14}");
}

fn reply_time(outcome: &Outcome, percent: usize) -> String {
    let time = outcome.reply_times[(outcome.reply_times.len() - 1) * percent / 100];
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}
