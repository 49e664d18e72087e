//! The results, as Markdown tables or as JSON.

use std::fmt;

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;

use super::process;
use super::scenario::Scenario;
use super::server::Server;
use super::targets::Target;
use super::trial::Figures;

#[derive(Serialize)]
pub struct Report {
    pub machine: String,
    pub clickhouse: String,
    pub notes: Vec<String>,
    pub scenarios: Vec<Measured>,
    /// Figures that belong to no scenario.
    pub readings: Vec<Reading>,
    pub targets: Vec<Target>,
}

#[derive(Serialize)]
pub struct Measured {
    pub name: String,
    /// What `weir bench` was given.
    flags: String,
    #[serde(skip)]
    pub is_charted: bool,
    pub median: Figures,
    runs: Vec<Figures>,
}

#[derive(Serialize)]
pub struct Reading {
    name: String,
    value: f64,
}

impl Measured {
    pub fn new(scenario: &Scenario, runs: Vec<Figures>) -> Self {
        let (name, flags) = (scenario.name.clone(), scenario.flags.clone());
        Self { name, flags, is_charted: scenario.is_charted, median: Figures::median(&runs), runs }
    }

    fn cells(&self) -> Vec<String> {
        let figures = &self.median;
        let rates = || self.runs.iter().map(|run| run.rows_per_second);
        let (slowest, fastest) = (rates().fold(f64::MAX, f64::min), rates().fold(0.0, f64::max));
        let numbers = [
            figures.cpu_us,
            Some(figures.clickhouse_cpu_us),
            figures.proxy_cpu_us,
            figures.redis_cpu_us,
            Some(figures.p50_ms),
            Some(figures.p99_ms),
            Some(figures.stolen_percent),
        ];
        let range = format!("{} to {}", number(slowest), number(fastest));
        let first = [self.name.clone(), number(figures.rows_per_second), range];
        first
            .into_iter()
            .chain(numbers.map(|value| value.map(number).unwrap_or_default()))
            .collect()
    }
}

impl Report {
    pub fn new(server: &Server) -> Result<Self> {
        Ok(Self {
            machine: process::machine()?,
            clickhouse: server.query("SELECT version()")?,
            notes: Vec::new(),
            scenarios: Vec::new(),
            readings: Vec::new(),
            targets: Vec::new(),
        })
    }

    pub fn read(&mut self, name: impl Into<String>, value: f64) {
        self.readings.push(Reading { name: name.into(), value });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}; ClickHouse {}", self.machine, self.clickhouse)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let head = "Scenario|Rows/s|Range|CPU µs/row|ClickHouse|Proxy|Redis|p50 ms|p99 ms|Stolen %";
        table(f, head, self.scenarios.iter().map(Measured::cells))?;
        let reading = |reading: &Reading| vec![reading.name.clone(), number(reading.value)];
        table(f, "Reading|Value", self.readings.iter().map(reading))?;
        let target = |target: &Target| {
            let verdict = if target.met { "met" } else { "MISSED" }.to_owned();
            vec![target.name.clone(), target.bound.to_string(), number(target.measured), verdict]
        };
        table(f, "Target|Wanted|Measured|", self.targets.iter().map(target))
    }
}

/// `head` has a bar between its cells. A table without rows is left out.
fn table(
    f: &mut fmt::Formatter<'_>,
    head: &str,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows: Vec<_> =
        [head.split('|').map(String::from).collect()].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, Ord::max);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    writeln!(f)?;
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
        writeln!(f, "{}|", cells.collect::<String>())
    })
}

/// Three significant digits, which is more than two runs agree on.
pub fn number(value: f64) -> String {
    let digits = if value == 0.0 { 3 } else { value.abs().log10().floor() as i32 + 1 };
    if digits < 3 || value < 0.0 {
        return format!("{value:.*}", (3 - digits).clamp(0, 4) as usize);
    }
    let unit = 10_f64.powi(digits - 3);
    HumanCount(((value / unit).round() * unit) as u64).to_string()
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn a_number_keeps_three_digits() {
        let values = [0.0, 0.01234, 1.0, -2.5, 41.27, 512.6, 312_456.0];
        assert_eq!(values.map(number), ["0", "0.0123", "1.00", "-2.50", "41.3", "513", "312,000"]);
    }
}
