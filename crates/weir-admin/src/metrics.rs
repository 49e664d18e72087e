//! `/metrics`. Each scrape builds its series anew from a snapshot, so the row counts add up in it,
//! and what has gone leaves no series behind. `docs/monitoring.md` lists them.

use std::collections::BTreeMap;
use std::fmt;

use Value::{Count, Level, Measure, Spread};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use weir_status::{Books, Replica, Shadow, Status, Table};

use crate::reporter::Reporter;

type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Debug)]
enum Value {
    Count(u64),
    Level(u64),
    Measure(f64),
    Spread(Histogram),
}

impl Value {
    fn with<T>(&self, work: impl FnOnce(&dyn EncodeMetric) -> T) -> T {
        match self {
            Count(count) => work(&ConstCounter::new(*count)),
            Level(level) => work(&ConstGauge::new(i64::try_from(*level).unwrap_or(i64::MAX))),
            Measure(measure) => work(&ConstGauge::new(*measure)),
            Spread(histogram) => work(histogram),
        }
    }
}

#[derive(Debug)]
struct Family {
    help: &'static str,
    kind: MetricType,
    series: Vec<(Vec<(&'static str, String)>, Value)>,
}

#[derive(Debug, Default)]
struct Families {
    all: BTreeMap<&'static str, Family>,
    /// A further label of the series that are put now.
    shard: Option<String>,
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, Family { help, kind, series }) in &self.all {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            match &series[..] {
                [(labels, value)] if labels.is_empty() => {
                    value.with(|metric| metric.encode(family))?
                }
                _ => series.iter().try_for_each(|(labels, value)| {
                    value.with(|metric| metric.encode(family.encode_family(labels)?))
                })?,
            }
        }
        Ok(())
    }
}

pub async fn open_metrics(reporter: &Reporter) -> Result<String, fmt::Error> {
    let ((status, handles), mut families) = (reporter.snapshot().await, Families::default());
    families.process(reporter, &status);
    families.ingest(reporter);
    for (table, handle) in status.tables.iter().zip(handles) {
        families.shard.clone_from(&table.shard);
        families.books(table);
        families.backlog(table);
        families.delivery(table, &handle.table);
    }
    families.shard = None;
    status.replicas.iter().for_each(|replica| families.replica(replica));
    let (mut registry, mut out) = (Registry::with_prefix("weir"), String::new());
    registry.register_collector(Box::new(families));
    text::encode(&mut out, &registry).map(|()| out)
}

impl Families {
    fn put(&mut self, name: &'static str, labels: Labels<'_>, value: Value, help: &'static str) {
        let kind = value.with(|metric| metric.metric_type());
        let family = self.all.entry(name).or_insert(Family { help, kind, series: Vec::new() });
        let labels = labels.iter().map(|(key, text)| (*key, (*text).into()));
        family.series.push((
            labels.chain(self.shard.clone().map(|shard| ("shard", shard))).collect(),
            value,
        ));
    }

    /// Leaves out the figures that are `None`.
    fn put_all<const N: usize>(
        &mut self,
        labels: Labels<'_>,
        figures: [(&'static str, Option<Value>, &'static str); N],
    ) {
        for (name, value, help) in figures {
            value.into_iter().for_each(|value| self.put(name, labels, value, help));
        }
    }

    fn process(&mut self, reporter: &Reporter, status: &Status) {
        self.put("build_info", &[("version", &status.version)], Level(1), "The version");
        for (table, letters) in &status.dead_letters {
            self.put("dead_letters", &[("table", table)], Level(*letters), "Dead letters on disk");
        }
        let (started, reloaded) =
            (status.started_ms / 1000, reporter.reloaded.lock().error.is_none());
        let (delivery, mirrors) = reporter.tables.memory();
        let redis = status.redis.as_ref().and_then(|redis| flag(redis.up));
        let of_fleet = |count: u64| level(count).filter(|_| !status.instances.is_empty());
        let (silent, live): (Vec<_>, Vec<_>) = status.instances.iter().partition(|it| it.silent);
        let own = status.instances.iter().take(1).flat_map(|own| &own.tables);
        let adopted = own.filter(|table| table.adopted).map(|table| table.books.pending).sum();
        let (silent, live) =
            (silent.iter().filter(|it| it.has_sole_copy()).count() as u64, live.len() as u64);
        self.put_all(
            &[],
            [
                ("start_time_seconds", level(started), "When the process started"),
                ("discard", flag(status.discard), "1 if every row is thrown away"),
                ("config_reload_ok", flag(reloaded), "0 if the last reload failed"),
                ("redis_up", redis, "1 if Redis is usable"),
                ("instances", of_fleet(live), "Live instances that share this Redis"),
                (
                    "instances_silent",
                    of_fleet(silent),
                    "Silent ones whose disk alone has rows or letters",
                ),
                (
                    "adopted_rows_pending",
                    of_fleet(adopted),
                    "Rows in journals that this one adopted",
                ),
                ("delivery_memory_bytes", level(delivery as u64), "Memory granted to batches"),
                ("filter_mirror_bytes", level(mirrors as u64), "Memory in copies of filter slices"),
            ],
        );
    }

    fn ingest(&mut self, reporter: &Reporter) {
        for (table, counts) in reporter.counts.all() {
            let table = table.map(|table| table.to_string()).unwrap_or_default();
            for (name, label, counts, help) in [
                ("unbatched_inserts", "reason", counts.unbatched, "INSERTs that passed through"),
                (
                    "server_parsed_inserts",
                    "reason",
                    counts.server_parsed,
                    "INSERTs parsed for weir",
                ),
                ("unknown_fields", "field", counts.unknown_fields, "INSERTs with a skipped field"),
            ] {
                for (value, count) in counts {
                    self.put(name, &[("table", &table), (label, &value)], Count(count), help);
                }
            }
            let (replies, help) = (counts.reply_seconds.map(Spread), "Time to acknowledge");
            self.put_all(&[("table", &table)], [("reply_seconds", replies, help)]);
        }
    }

    fn books(&mut self, table: &Table) {
        let Books {
            received,
            stored,
            duplicate,
            stale,
            dead_lettered,
            rerouted,
            pending,
            recovered,
        } = table.books;
        let own = ("table", &*table.name);
        let outcomes = ["received", "stored", "duplicate", "stale", "dead_lettered", "rerouted"];
        for (text, rows) in
            outcomes.into_iter().zip([received, stored, duplicate, stale, dead_lettered, rerouted])
        {
            self.put("rows", &[own, ("outcome", text)], Count(rows), "Rows by what became of them");
        }
        self.put("rows_pending", &[own], Level(pending), "Rows that are not settled yet");
        self.put("rows_recovered", &[own], Count(recovered), "Rows received before this start");
        if let Some(Shadow { duplicate, stale, conflict, unchecked }) = table.shadow {
            let verdicts = ["duplicate", "stale", "conflict", "unchecked"];
            for (verdict, rows) in verdicts.into_iter().zip([duplicate, stale, conflict, unchecked])
            {
                let help = "Forwarded rows, by what enforcing the key would have made of them";
                self.put("shadow_rows", &[own, ("verdict", verdict)], Count(rows), help);
            }
        }
    }

    fn backlog(&mut self, table: &Table) {
        let (own, backlog) = (("table", &*table.name), table.backlog);
        let age = Some(Measure(backlog.oldest_seconds.unwrap_or(0.)));
        self.put_all(
            &[own],
            [
                ("journal_bytes", level(backlog.bytes), "Bytes of undelivered INSERTs on disk"),
                (
                    "journal_quota_bytes",
                    level(backlog.quota_bytes),
                    "The most that the journal holds",
                ),
                ("oldest_row_age_seconds", age, "The age of the oldest undelivered row"),
                ("paused", flag(table.paused), "1 while delivery is paused"),
                (
                    "view_gaps",
                    level(table.view_gaps.len() as u64),
                    "Partitions with doubtful views",
                ),
                (
                    "view_groups_waiting",
                    level(table.views.groups_waiting),
                    "Groups of reports that are wrong or unchecked",
                ),
                (
                    "view_oldest_group_age_seconds",
                    Some(Measure(table.views.oldest_seconds.unwrap_or(0.))),
                    "How long the oldest of them has waited",
                ),
                ("dead_letters", level(table.dead_letters), "Dead letters on disk"),
            ],
        );
        for offset in &table.kafka {
            let labels =
                [own, ("topic", &offset.topic), ("partition", &offset.partition.to_string())];
            let help = "Where to rewind to if the journal is lost";
            self.put("kafka_undelivered_offset", &labels, Level(offset.offset), help);
        }
    }

    fn delivery(&mut self, table: &Table, delivery: &weir_delivery::Table) {
        let (own, metrics) = (("table", &*table.name), delivery.metrics());
        let trouble = delivery.delivery_error().map_or(0, |trouble| 1 + u64::from(trouble.held));
        let (count, spread) =
            (|n| Some(Count(n)), |histogram: &Histogram| Some(Spread(histogram.clone())));
        let saved = level(table.inserts.saturating_sub(table.parts));
        self.put_all(
            &[own],
            [
                ("inserts", count(table.inserts), "Client INSERTs that were journaled"),
                ("blocks", count(table.parts), "INSERTs of weir's own that ClickHouse accepted"),
                ("parts_saved", saved, "Client INSERTs less weir's own"),
                ("suspects", count(table.suspects), "Keys that the filter could not call new"),
                ("lookups", count(table.lookups), "Times that suspects were looked up"),
                (
                    "slices_warmed",
                    count(metrics.warmed.get()),
                    "Filter slices loaded from the table",
                ),
                (
                    "keys_replaced",
                    count(metrics.replaced.get()),
                    "Keys whose stored row was deleted",
                ),
                ("deletes", count(metrics.deletes.get()), "DELETE statements sent"),
                ("delivery_failures", count(metrics.failures.get()), "Rounds that met trouble"),
                ("delivery_trouble", level(trouble), "1 while delivery fails, 2 if rows are held"),
                ("block_rows", spread(&metrics.block_rows), "Rows in each INSERT of weir's own"),
                ("delivery_seconds", spread(&metrics.delivery_seconds), "Time until settled"),
            ],
        );
        if let Some(pin) = &table.pin {
            let help = "The replica that takes the table's INSERTs";
            self.put("pinned_replica", &[own, ("replica", pin)], Level(1), help);
        }
    }

    fn replica(&mut self, replica: &Replica) {
        let (own, episodes) = (("replica", &*replica.name), Count(replica.read_only_episodes));
        self.put_all(
            &[own],
            [
                ("replica_up", flag(replica.up), "1 if it answered the last poll"),
                (
                    "replica_keeper_requests",
                    replica.keeper_requests.map(Level),
                    "Requests in flight",
                ),
                ("replica_read_only_episodes", Some(episodes), "Times that it was read-only"),
            ],
        );
        for table in &replica.tables {
            self.put_all(
                &[own, ("table", &table.name)],
                [
                    (
                        "replica_partition_parts",
                        table.parts.map(Level),
                        "Parts of the fullest partition",
                    ),
                    (
                        "replica_read_only",
                        table.read_only.and_then(flag),
                        "1 while it is read-only",
                    ),
                    ("replica_queue", table.queue.map(Level), "Entries in the replication queue"),
                    (
                        "replica_delay_seconds",
                        table.delay_seconds.map(Level),
                        "How far it is behind",
                    ),
                    (
                        "replica_log_used_ratio",
                        table.log_used.map(Measure),
                        "Used of 2^31 log numbers",
                    ),
                    (
                        "replica_log_days_left",
                        table.log_days_left.map(Measure),
                        "Until they run out",
                    ),
                ],
            );
        }
    }
}

fn level(value: u64) -> Option<Value> {
    Some(Level(value))
}

fn flag(value: bool) -> Option<Value> {
    level(value.into())
}
