//! One scenario's figures, over its runs.

use serde::Serialize;

use super::number::number;
use super::scenario::Scenario;
use super::trial::Figures;

#[derive(Serialize)]
pub struct Measured {
    pub name: String,
    pub replicas: usize,
    /// What `weir bench` was given.
    flags: String,
    #[serde(skip)]
    pub is_charted: bool,
    pub median: Figures,
    runs: Vec<Figures>,
}

impl Measured {
    pub fn new(scenario: &Scenario, replicas: usize, runs: Vec<Figures>) -> Self {
        let (name, flags) = (scenario.name.clone(), scenario.flags.clone());
        Self {
            name,
            replicas,
            flags,
            is_charted: scenario.is_charted,
            median: Figures::median(&runs),
            runs,
        }
    }

    pub fn cells(&self) -> Vec<String> {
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
        let first =
            [self.name.clone(), self.replicas.to_string(), number(figures.rows_per_second), range];
        first
            .into_iter()
            .chain(numbers.map(|value| value.map(number).unwrap_or_default()))
            .collect()
    }
}
