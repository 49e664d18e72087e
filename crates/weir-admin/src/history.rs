//! The last few minutes of each table, for the status page's charts.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use weir_catalog::{TableHandle, Tables, now_ms};
use weir_delivery::Table;
use weir_status::Sample;
use weir_upstream::TableName;

const STEP: Duration = Duration::from_secs(2);
const SAMPLES_MAX: usize = 150;

/// By table and shard, and by the time at which it was opened: a table that comes back starts afresh.
#[derive(Default)]
pub struct Histories(Mutex<HashMap<Id, History>>);

impl Histories {
    pub fn samples(&self, handle: &TableHandle) -> Vec<Sample> {
        let histories = self.0.lock();
        histories
            .get(&id(handle))
            .into_iter()
            .flat_map(|history| &history.samples)
            .copied()
            .collect()
    }

    pub async fn keep(&self, tables: &Tables) {
        loop {
            tokio::time::sleep(STEP).await;
            let mut histories = self.0.lock();
            let mut earlier = std::mem::take(&mut *histories);
            for handle in tables.all().into_iter().chain(tables.on_shards()) {
                let known = earlier.remove(&id(&handle));
                let mut history = known.unwrap_or_else(|| History::since(handle.opened_ms));
                history.step(&handle.table);
                histories.insert(id(&handle), history);
            }
        }
    }
}

type Id = (TableName, Option<u64>, u64);

fn id(handle: &TableHandle) -> Id {
    (handle.table.name().clone(), handle.shard.as_ref().map(|shard| shard.id), handle.opened_ms)
}

struct History {
    /// The totals at the last step.
    last: Sample,
    samples: VecDeque<Sample>,
}

impl History {
    fn since(at_ms: u64) -> Self {
        Self { last: Sample { at_ms, ..Sample::default() }, samples: VecDeque::new() }
    }

    fn step(&mut self, table: &Table) {
        let (row_counts, metrics) = (table.row_counts(), table.metrics());
        let now = Sample {
            at_ms: now_ms(),
            seconds: 0.,
            rows_in: row_counts.received - row_counts.recovered,
            inserts_in: metrics.inserts.get(),
            rows_out: row_counts.stored,
            parts_out: metrics.blocks.get(),
            pending: row_counts.pending(),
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
