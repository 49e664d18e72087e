//! What delivery measures of one table, beside its row counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

const DELIVERY_SECONDS: [f64; 11] = [0.1, 0.25, 0.5, 1., 2., 5., 10., 30., 120., 600., 3600.];
const BLOCK_ROWS: [f64; 8] = [1., 10., 100., 1e3, 1e4, 5e4, 2e5, 1e6];

#[derive(Clone, Debug)]
pub struct Metrics {
    /// Client INSERTs that were journaled.
    pub inserts: Counter,
    /// INSERTs of weir's own that ClickHouse accepted, and their sizes.
    pub blocks: Counter,
    pub block_rows: Histogram,
    /// From the acknowledgement of a client's INSERT until all its rows are settled.
    pub delivery_seconds: Histogram,
    pub suspects: Counter,
    pub lookups: Counter,
    pub warmed: Counter,
    /// Under `on_conflict`: the keys whose stored row was deleted, and the statements that did it.
    pub replaced: Counter,
    pub deletes: Counter,
    /// Rounds that failed.
    pub failures: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let [inserts, blocks, suspects, lookups, warmed, replaced, deletes, failures] =
            Default::default();
        let block_rows = Histogram::new(BLOCK_ROWS);
        let delivery_seconds = Histogram::new(DELIVERY_SECONDS);
        Self {
            inserts,
            blocks,
            block_rows,
            delivery_seconds,
            suspects,
            lookups,
            warmed,
            replaced,
            deletes,
            failures,
        }
    }
}

impl Metrics {
    pub(crate) fn note_block(&self, rows: usize) {
        if rows > 0 {
            self.blocks.inc();
            self.block_rows.observe(rows as f64);
        }
    }

    pub(crate) fn note_settled(&self, accepted_ms: impl IntoIterator<Item = u64>, now_ms: u64) {
        for accepted_ms in accepted_ms {
            self.delivery_seconds.observe(now_ms.saturating_sub(accepted_ms) as f64 / 1000.);
        }
    }
}
