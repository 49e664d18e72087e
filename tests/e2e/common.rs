//! A ClickHouse with the events table, a weir in front of it, and the checks that tests share.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use weir_testbed::events::{Event, EventsTable, Format, Money};
use weir_testbed::traffic::Group;
use weir_testbed::{ClickHouse, ClickHouseBuilder, Client, Redis, Sink, Weir};

pub const WEIR: &str = env!("CARGO_BIN_EXE_weir");

/// Longer than any test, so that only a flush or a shutdown delivers.
pub const HOLD_BATCHES: &str = "[batch]\nmax_delay = \"10m\"\n";
/// As a managed service has it. Otherwise every user may read the system tables.
pub const GUARDED: &str = "<access_control_improvements><select_from_system_db_requires_grant>true\
    </select_from_system_db_requires_grant></access_control_improvements>";

static MACHINE: RwLock<()> = RwLock::new(());

/// A test's claim on the machine. A test takes one only, or it may wait for itself.
enum Claim {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Whole { _guard: RwLockWriteGuard<'static, ()> },
}

/// Where weir keeps its fingerprints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    InProcess,
    Redis,
}

/// Makes two tests of each function that takes a [`Filter`].
macro_rules! with_each_filter {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn in_process() {
                super::$name($crate::common::Filter::InProcess);
            }

            #[test]
            fn redis() {
                super::$name($crate::common::Filter::Redis);
            }
        }
    )*};
}
pub(crate) use with_each_filter;

/// The servers of one test. `default.events` is the table behind weir.
pub struct Bed {
    pub server: ClickHouse,
    pub events: EventsTable,
    pub redis: Option<Redis>,
    direct_tables: AtomicUsize,
    _claim: Claim,
}

impl Bed {
    pub fn new() -> Self {
        Self::on(ClickHouse::builder())
    }

    pub fn on(server: ClickHouseBuilder) -> Self {
        let _guard = MACHINE.read().unwrap_or_else(PoisonError::into_inner);
        Self::start(server, Claim::Shared { _guard })
    }

    /// Runs beside no other `Bed`, for a test that must keep a pace.
    pub fn alone() -> Self {
        let _guard = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
        Self::start(ClickHouse::builder(), Claim::Whole { _guard })
    }

    /// A bed whose server remembers one block, so that it catches no duplicate for weir.
    pub fn forgetful(filter: Filter) -> Self {
        let mut bed = Self::new();
        bed.events.set_dedup_window(&bed.server, 1);
        bed.redis = (filter == Filter::Redis).then(Redis::start);
        bed
    }

    fn start(server: ClickHouseBuilder, _claim: Claim) -> Self {
        let server = server.start();
        Self {
            events: EventsTable::create(&server, "default"),
            server,
            redis: None,
            direct_tables: AtomicUsize::new(0),
            _claim,
        }
    }

    /// Starts a weir that has the table's key, and `more_toml` as further sections.
    pub fn weir(&self, more_toml: &str) -> Weir {
        let redis = self.redis.as_ref().map(Redis::weir_config).unwrap_or_default();
        let (server, events) = (self.server.weir_config(), self.events.weir_config());
        Weir::start(WEIR, &format!("{server}{redis}{events}{more_toml}"))
    }

    /// A new events table in a database of its own, to be written past weir.
    pub fn direct_table(&self) -> EventsTable {
        let number = self.direct_tables.fetch_add(1, Ordering::Relaxed);
        EventsTable::create(&self.server, &format!("direct_{number}"))
    }

    /// Asserts that the table holds just these rows, and that the view has counted each once.
    #[track_caller]
    pub fn assert_holds(&self, format: Format, rows: &[Event]) {
        self.assert_table_holds(format, rows);
        let total = Money::total(rows).to_string();
        assert_eq!(self.events.report_total(&self.server), total, "the view's sum");
    }

    /// Asserts that the table holds just these rows, with the values that a direct insert in this
    /// format gives.
    #[track_caller]
    pub fn assert_table_holds(&self, format: Format, rows: &[Event]) {
        assert_eq!(self.events.duplicates(&self.server), 0, "duplicates");
        assert_eq!(self.events.rows(&self.server), rows.len() as u64, "rows");
        let direct = self.direct_table();
        direct.load(&self.server, format, rows);
        let [stored, expected] = [&self.events, &direct].map(|table| self.dump(table, format));
        for (stored, expected) in stored.lines().zip(expected.lines()) {
            assert_eq!(stored, expected, "a row differs from its direct insert");
        }
    }

    /// A `create_time` left to `now()` differs between two inserts, so it is reduced to whether it
    /// is recent.
    fn dump(&self, table: &EventsTable, format: Format) -> String {
        let create_time = match format {
            Format::RowBinary => "create_time",
            _ => "create_time BETWEEN now() - 600 AND now() AS is_fresh",
        };
        self.server.query(&format!(
            "SELECT * EXCEPT create_time, {create_time} FROM {} \
             ORDER BY settle_ms, id, rev FORMAT TSKV",
            table.name()
        ))
    }
}

/// The sink as it is deployed: its default client, writing JSON.
pub fn sink_to(weir: &Weir) -> Sink {
    Sink::new(weir.http_port(), Client::V1)
}

/// Inserts the groups one after another, as one task does.
#[track_caller]
pub fn insert_all(sink: &Sink, groups: &[Group]) {
    for group in groups {
        sink.insert(group).expect("an INSERT was not acknowledged");
    }
}

/// A counter of the events table.
pub fn counter(weir: &Weir, name: &str) -> u64 {
    weir.metric(name, &[("table", "default.events")])
}

/// `weir_rows_total` of the events table.
pub fn rows_counted(weir: &Weir, outcome: &str) -> u64 {
    weir.metric("weir_rows_total", &[("table", "default.events"), ("outcome", outcome)])
}
