//! The two outcomes side by side.

use std::fmt::Display;

use weir_testbed::events::{Event, Money};

use super::script::Script;
use super::side::Outcome;

pub fn print(script: &Script, true_rows: &[Event], direct: &Outcome, weir: &Outcome) {
    println!();
    line("Read back from ClickHouse", "correct", "direct", "through weir");
    line("  rows", true_rows.len(), direct.rows, weir.rows);
    line("  duplicates", 0, direct.duplicates, weir.duplicates);
    for (index, entrance) in script.entrances.iter().enumerate() {
        let [direct, weir] = [direct, weir].map(|side| side.duplicates_by_entrance[index]);
        line(&format!("    {}", entrance.name), 0, direct, weir);
    }
    let total = Money::total(true_rows);
    line("  the report's total", total, &direct.report_total, &weir.report_total);
    let parts = format!("  parts made by {} INSERTs", script.inserts());
    line(&parts, "", direct.new_parts, weir.new_parts);
    println!("Measured at the sink");
    for (name, percent) in [("median", 50), ("99th percentile", 99)] {
        let [direct, weir] = [direct, weir].map(|side| reply_time(side, percent));
        line(&format!("  reply time, {name}"), "", direct, weir);
    }
    println!("\n{}", script.window_note());
}

fn line(name: &str, correct: impl Display, direct: impl Display, weir: impl Display) {
    println!("{name:<34}{correct:>14}{direct:>14}{weir:>14}");
}

fn reply_time(outcome: &Outcome, percent: usize) -> String {
    let time = outcome.reply_times[(outcome.reply_times.len() - 1) * percent / 100];
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}
