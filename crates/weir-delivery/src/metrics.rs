//! Delivery's metrics. Their only free label is the table.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

type ByTable<M> = Family<[(&'static str, String); 1], M>;

#[derive(Clone, Default)]
pub struct Metrics {
    rows: Family<[(&'static str, String); 2], Counter>,
    inserts: ByTable<Counter>,
    blocks: ByTable<Counter>,
    suspects: ByTable<Counter>,
    lookups: ByTable<Counter>,
    warmed: ByTable<Counter>,
    failures: ByTable<Counter>,
    journal_bytes: ByTable<Gauge>,
    trouble: ByTable<Gauge>,
    view_gaps: ByTable<Gauge>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        Self {
            rows: add(registry, "rows", "Rows by what became of them"),
            inserts: add(registry, "inserts", "Client INSERTs that were journaled"),
            blocks: add(registry, "blocks", "INSERTs of weir's own that ClickHouse accepted"),
            suspects: add(registry, "suspects", "Keys that the filter could not call new"),
            lookups: add(registry, "lookups", "Times that suspects were looked up in the table"),
            warmed: add(registry, "slices_warmed", "Filter slices loaded from the table"),
            failures: add(registry, "delivery_failures", "Rounds of delivery that met trouble"),
            journal_bytes: add(registry, "journal_bytes", "Bytes of undelivered INSERTs on disk"),
            trouble: add(
                registry,
                "delivery_trouble",
                "1 while delivery fails, 2 if rows are held",
            ),
            view_gaps: add(registry, "view_gaps", "Partitions whose views may have missed rows"),
        }
    }

    pub(crate) fn table(&self, table: &str) -> TableMetrics {
        let labels = [("table", table.to_owned())];
        let rows = |outcome: &str| {
            self.rows.get_or_create(&[labels[0].clone(), ("outcome", outcome.to_owned())]).clone()
        };
        TableMetrics {
            received: rows("received"),
            stored: rows("stored"),
            duplicate: rows("duplicate"),
            stale: rows("stale"),
            dead_lettered: rows("dead_lettered"),
            inserts: self.inserts.get_or_create(&labels).clone(),
            blocks: self.blocks.get_or_create(&labels).clone(),
            suspects: self.suspects.get_or_create(&labels).clone(),
            lookups: self.lookups.get_or_create(&labels).clone(),
            warmed: self.warmed.get_or_create(&labels).clone(),
            failures: self.failures.get_or_create(&labels).clone(),
            journal_bytes: self.journal_bytes.get_or_create(&labels).clone(),
            trouble: self.trouble.get_or_create(&labels).clone(),
            view_gaps: self.view_gaps.get_or_create(&labels).clone(),
        }
    }
}

pub(crate) struct TableMetrics {
    pub received: Counter,
    pub stored: Counter,
    pub duplicate: Counter,
    pub stale: Counter,
    pub dead_lettered: Counter,
    pub inserts: Counter,
    pub blocks: Counter,
    pub suspects: Counter,
    pub lookups: Counter,
    pub warmed: Counter,
    pub failures: Counter,
    pub journal_bytes: Gauge,
    pub trouble: Gauge,
    pub view_gaps: Gauge,
}
