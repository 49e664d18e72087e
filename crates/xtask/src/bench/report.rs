//! The results, as Markdown tables or as JSON.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::measured::Measured;
use super::number::number;
use super::process;
use super::server::Server;
use super::targets::Target;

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
pub struct Reading {
    name: String,
    value: f64,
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
        let head = "Scenario|Replicas|Rows/s|Range|CPU µs/row|ClickHouse|Proxy|Redis|p50 ms|p99 ms|Stolen %";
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
