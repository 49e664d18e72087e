//! Takes the one snapshot that `/status` and `/metrics` both show.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use weir_catalog::{DataDir, TableHandle, now_ms};
use weir_delivery::{Cause, DeliveryError, DeliveryMode, Report, RowCounts, ShadowCounts};
use weir_status::{Backlog, Books, KafkaOffset, Mode, Shadow, Status, Table, Views};
use weir_upstream::TableName;

use crate::advice;
use crate::reporter::Reporter;

/// Right after a start, a snapshot gives the count of the backlog this long to finish.
const COUNT_WAIT_MAX: Duration = Duration::from_secs(1);

const COUNT_POLL: Duration = Duration::from_millis(10);

impl Reporter {
    /// The status, and the tables that it lists, in the same order.
    pub(crate) async fn snapshot(&self) -> (Status, Vec<Arc<TableHandle>>) {
        let (mut handles, deadline) = (
            [self.tables.all(), self.tables.on_shards()].concat(),
            Instant::now() + COUNT_WAIT_MAX,
        );
        handles.sort_by(|a, b| a.table.name().cmp(b.table.name()));
        while handles.iter().any(|handle| handle.table.is_counting()) && Instant::now() < deadline {
            sleep(COUNT_POLL).await;
        }
        let with_history = |handle: &Arc<TableHandle>| Table {
            history: self.histories.samples(handle),
            ..table(self, handle)
        };
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            now_ms: now_ms(),
            started_ms: self.started_ms,
            ready: self.is_ready(),
            discard: self.config.discard,
            paused: self.tables.all_are_paused(),
            troubles: Vec::new(),
            tables: block_in_place(|| handles.iter().map(with_history).collect()),
            replicas: self.health.replicas_with_shards(&self.tables),
            redis: self.config.redis.as_ref().map(|redis| self.health.redis(&redis.namespace)),
            unbatched: self.counts.unbatched_beside(|name| self.tables.get(name).is_some()),
            dead_letters: block_in_place(|| letters_left_behind(self)),
            instances: block_in_place(|| self.instances()),
        };
        status.troubles = advice::for_process(self, &status);
        (status, handles)
    }
}

/// A dropped table is let go, and its dead letters stay.
fn letters_left_behind(reporter: &Reporter) -> BTreeMap<String, u64> {
    let data = DataDir::new(&reporter.config.data_dir);
    let count = |table: TableName| {
        let letters = data.dead_letters(&table).ok()??.ids().ok()?.len() as u64;
        (letters > 0).then(|| (table.to_string(), letters))
    };
    let tables = data.scan(|_| ()).unwrap_or_default().into_iter();
    tables.filter(|table| reporter.tables.get(table).is_none()).filter_map(count).collect()
}

/// All but the history. It reads directories.
pub(crate) fn table(reporter: &Reporter, handle: &TableHandle) -> Table {
    let table = &handle.table;
    let (policy, metrics) = (table.policy(), table.metrics());
    let counts = if handle.shard.is_none() {
        reporter.counts.for_table(table.name())
    } else {
        Default::default()
    };
    let Report { row_counts, shadow, backlog_start, counting, journal_bytes } = table.report();
    let RowCounts { received, recovered, stored, duplicate, stale, dead_lettered, rerouted } =
        row_counts;
    let (pending, views) = (row_counts.pending(), table.view_status());
    let age = |since: u64| now_ms().saturating_sub(since) as f64 / 1000.;
    let offset = |weir_delivery::KafkaOffset { topic, partition, offset, pending }| KafkaOffset {
        topic,
        partition,
        offset,
        pending,
    };
    let mut status = Table {
        name: table.name().to_string(),
        shard: handle.shard.as_ref().map(|shard| shard.label()),
        mode: match policy.mode {
            DeliveryMode::Unkeyed => Mode::Unkeyed,
            DeliveryMode::Enforce(_) => Mode::Enforce,
            DeliveryMode::Shadow(_) => Mode::Shadow,
        },
        key: policy.key().map(|key| key.columns.clone()).unwrap_or_default(),
        paused: table.is_paused(),
        pin: table.pin().map(|server| server.name),
        troubles: Vec::new(),
        books: Books {
            received,
            stored,
            duplicate,
            stale,
            dead_lettered,
            rerouted,
            pending,
            recovered,
        },
        shadow: matches!(policy.mode, DeliveryMode::Shadow(_)).then(|| {
            let ShadowCounts { duplicate, stale, conflict, unchecked } = shadow;
            Shadow { duplicate, stale, conflict, unchecked }
        }),
        backlog: Backlog {
            bytes: journal_bytes,
            quota_bytes: policy.quota_bytes,
            oldest_seconds: backlog_start.oldest_ms.map(age),
            counting,
        },
        inserts: metrics.inserts.get(),
        parts: metrics.blocks.get(),
        suspects: metrics.suspects.get(),
        lookups: metrics.lookups.get(),
        view_gaps: views.partitions.clone(),
        views: Views { groups_waiting: views.groups, oldest_seconds: views.oldest_ms.map(age) },
        dead_letters: table.dead_letters().count().unwrap_or(0) as u64,
        unknown_fields: counts.unknown_fields,
        unbatched: counts.unbatched,
        server_parsed: counts.server_parsed,
        kafka: backlog_start.offsets.into_iter().map(offset).collect(),
        history: Vec::new(),
    };
    let disagreement =
        reporter.membership.as_ref().and_then(|it| it.fleet.view().disagreement(table.name()));
    let disagreement = disagreement.map(|message| DeliveryError {
        message,
        held: true,
        cause: Cause::Disagreement,
    });
    let delivery = disagreement.or(table.delivery_error());
    let obstacle = table.copy_obstacle().filter(|_| !handle.is_adopted);
    status.troubles = advice::for_table(&status, delivery, obstacle, &views);
    status
}
