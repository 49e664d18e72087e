//! What `/status` and `/metrics` report. Both show one snapshot.

mod advice;
mod history;
mod intake;
mod metrics;
pub mod model;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use weir_delivery::{Report, ShadowTally, Tally};
use weir_upstream::TableName;

pub use self::history::{History, keep_history};
pub use self::intake::IntakeCounts;
pub use self::metrics::open_metrics;
use self::model::{Backlog, Books, KafkaOffset, Mode, Shadow, Status, Table};
use crate::cache::lock;
use crate::data_dir::DataDir;
use crate::proxy::{Proxy, now_ms};
use crate::tables::Hosted;

/// Right after a start, a snapshot gives the count of the backlog this long to finish.
const COUNT_WAIT_MAX: Duration = Duration::from_secs(1);
const COUNT_POLL: Duration = Duration::from_millis(10);

/// The status, and the tables that it lists, in the same order.
pub async fn snapshot(proxy: &Proxy) -> (Status, Vec<Arc<Hosted>>) {
    let (hosted, deadline) = (proxy.tables.all(), Instant::now() + COUNT_WAIT_MAX);
    while hosted.iter().any(|of| of.table.is_counting()) && Instant::now() < deadline {
        sleep(COUNT_POLL).await;
    }
    let mut status = Status {
        version: env!("CARGO_PKG_VERSION").into(),
        now_ms: now_ms(),
        started_ms: proxy.started_ms,
        ready: proxy.is_ready(),
        discard: proxy.config.discard,
        paused: proxy.tables.all_are_paused(),
        troubles: Vec::new(),
        tables: block_in_place(|| hosted.iter().map(|hosted| table(proxy, hosted)).collect()),
        replicas: proxy.vitals.replicas(),
        redis: proxy.config.redis.as_ref().map(|redis| proxy.vitals.redis(&redis.namespace)),
        unbatched: proxy.intake.unbatched_beside(|name| proxy.tables.get(name).is_some()),
        dead_letters: block_in_place(|| letters_left_behind(proxy)),
    };
    status.troubles = advice::for_process(proxy, &status);
    (status, hosted)
}

/// A dropped table is let go, and its dead letters stay.
fn letters_left_behind(proxy: &Proxy) -> BTreeMap<String, u64> {
    let data = DataDir::new(&proxy.config.data_dir);
    let count = |table: TableName| {
        let letters = data.letters(&table).ok()??.ids().ok()?.len() as u64;
        (letters > 0).then(|| (table.to_string(), letters))
    };
    let tables = data.scan(|_| ()).unwrap_or_default().into_iter();
    tables.filter(|table| proxy.tables.get(table).is_none()).filter_map(count).collect()
}

/// It reads directories.
fn table(proxy: &Proxy, hosted: &Hosted) -> Table {
    let table = &hosted.table;
    let (policy, metrics, intake) =
        (table.policy(), table.metrics(), proxy.intake.of(table.name()));
    let Report { tally, shadow, reach, counting, journal_bytes } = table.report();
    let Tally { received, recovered, stored, duplicate, stale, dead_lettered } = tally;
    let pending = tally.pending();
    let age = |since: u64| now_ms().saturating_sub(since) as f64 / 1000.;
    let offset = |weir_delivery::KafkaOffset { topic, partition, offset, pending }| KafkaOffset {
        topic,
        partition,
        offset,
        pending,
    };
    let mut status = Table {
        name: table.name().to_string(),
        mode: match (&policy.key, policy.shadow) {
            (None, _) => Mode::Unkeyed,
            (Some(_), false) => Mode::Enforce,
            (Some(_), true) => Mode::Shadow,
        },
        key: policy.key.as_ref().map(|key| key.columns.clone()).unwrap_or_default(),
        paused: table.is_paused(),
        pin: table.pin().map(|server| server.name),
        troubles: Vec::new(),
        books: Books { received, stored, duplicate, stale, dead_lettered, pending, recovered },
        shadow: policy.shadow.then(|| {
            let ShadowTally { duplicate, stale, conflict, unchecked } = shadow;
            Shadow { duplicate, stale, conflict, unchecked }
        }),
        backlog: Backlog {
            bytes: journal_bytes,
            quota_bytes: policy.quota_bytes,
            oldest_seconds: reach.oldest_ms.map(age),
            counting,
        },
        inserts: metrics.inserts.get(),
        parts: metrics.blocks.get(),
        suspects: metrics.suspects.get(),
        lookups: metrics.lookups.get(),
        view_gaps: table.view_gaps().unwrap_or_default(),
        dead_letters: table.letters().ids().map_or(0, |ids| ids.len() as u64),
        unknown_fields: intake.unknown_fields,
        unbatched: intake.unbatched,
        server_parsed: intake.server_parsed,
        kafka: reach.offsets.into_iter().map(offset).collect(),
        history: lock(&hosted.history).samples(),
    };
    status.troubles = advice::for_table(&status, table.trouble());
    status
}
