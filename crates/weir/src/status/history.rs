//! The last few minutes of each table, for the status page's charts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use weir_delivery::Table;

use super::model::Sample;
use crate::cache::lock;
use crate::proxy::{Proxy, now_ms};

const STEP: Duration = Duration::from_secs(2);
const SAMPLES_MAX: usize = 150;

pub struct History {
    /// The totals at the last step.
    last: Sample,
    samples: VecDeque<Sample>,
}

impl Default for History {
    fn default() -> Self {
        Self { last: Sample { at_ms: now_ms(), ..Sample::default() }, samples: VecDeque::new() }
    }
}

impl History {
    pub fn samples(&self) -> Vec<Sample> {
        self.samples.iter().copied().collect()
    }

    fn step(&mut self, table: &Table) {
        let (tally, metrics) = (table.tally(), table.metrics());
        let now = Sample {
            at_ms: now_ms(),
            seconds: 0.,
            rows_in: tally.received - tally.recovered,
            inserts_in: metrics.inserts.get(),
            rows_out: tally.stored,
            parts_out: metrics.blocks.get(),
            pending: tally.pending(),
        };
        let last = std::mem::replace(&mut self.last, now);
        if self.samples.len() == SAMPLES_MAX {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            seconds: now.at_ms.saturating_sub(last.at_ms).max(1) as f64 / 1000.,
            rows_in: now.rows_in - last.rows_in,
            inserts_in: now.inserts_in - last.inserts_in,
            rows_out: now.rows_out - last.rows_out,
            parts_out: now.parts_out - last.parts_out,
            ..now
        });
    }
}

pub async fn keep_history(proxy: Arc<Proxy>) {
    loop {
        tokio::time::sleep(STEP).await;
        proxy.tables.all().iter().for_each(|hosted| lock(&hosted.history).step(&hosted.table));
    }
}
