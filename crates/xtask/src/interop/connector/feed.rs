//! A topic, its table on both servers, and what that table should come to hold.

use std::cell::RefCell;
use std::time::SystemTime;

use anyhow::Result;
use weir_testbed::events::{EventsTable, Generator};
use weir_testbed::traffic::PARTITIONS;
use weir_testbed::{ClickHouse, Weir};

use super::case::{Case, dead_letter_topic};
use super::records;
use super::records::{Layout, Row};
use super::rig::Rig;

pub struct Feed<'a> {
    pub rig: &'a Rig,
    /// Of the topic and of the database.
    pub name: String,
    pub case: Case,
    pub table: EventsTable,
    /// On the direct server. It gets each row once, by a plain INSERT.
    reference: EventsTable,
    layout: RefCell<Layout>,
    generator: RefCell<Generator>,
}

/// A table and its view, in a form that can be compared across servers.
#[derive(Debug, PartialEq)]
pub struct Contents {
    pub rows: u64,
    /// Over every value but `create_time`, which is the time of the INSERT.
    checksum: u64,
    pub view_total: String,
}

impl Contents {
    pub fn of(server: &ClickHouse, table: &EventsTable) -> Self {
        let name = table.name();
        let sum =
            format!("SELECT sum(cityHash64(toString(tuple(* EXCEPT create_time)))) FROM {name}");
        let (rows, view_total) = (table.rows(server), table.report_total(server));
        Self { rows, checksum: server.query_u64(&sum), view_total }
    }
}

impl<'a> Feed<'a> {
    /// A feed for each case, called `<prefix>_<number>`.
    pub fn each(
        rig: &'a Rig,
        prefix: &str,
        cases: impl IntoIterator<Item = Case>,
    ) -> Result<Vec<Self>> {
        let create = |(index, case)| Self::create(rig, format!("{prefix}_{index}"), case);
        cases.into_iter().enumerate().map(create).collect()
    }

    fn create(rig: &'a Rig, name: String, case: Case) -> Result<Self> {
        rig.broker.create_topic(&name, PARTITIONS)?;
        rig.broker.create_topic(&dead_letter_topic(&name), 1)?;
        EventsTable::create(&rig.direct, &name);
        let table = EventsTable::create(&rig.behind_weir, &name);
        let reference = EventsTable::create(&rig.direct, &format!("{name}_reference"));
        let layout = RefCell::new(Layout::of(&rig.direct, &reference.name())?);
        let generator = RefCell::new(Generator::new(1));
        Ok(Self { rig, name, case, table, reference, layout, generator })
    }

    /// Produces new rows and expects them.
    pub fn add(&self, count: usize) -> Result<Vec<Row>> {
        let rows = self.invent(count)?;
        self.expect(&rows)?;
        self.produce(&rows)?;
        Ok(rows)
    }

    /// New rows that settled just now.
    pub fn invent(&self, count: usize) -> Result<Vec<Row>> {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        self.generator.borrow_mut().rows(count, now_ms).iter().map(records::row).collect()
    }

    /// Row `n` goes to partition `n` modulo 8.
    pub fn produce(&self, rows: &[Row]) -> Result<()> {
        let records: Result<Vec<_>> = rows.iter().map(|row| self.encode(row)).collect();
        self.rig.broker.produce(&self.name, &records?)
    }

    pub fn encode(&self, row: &Row) -> Result<String> {
        self.case.encoding.encode(&self.layout.borrow(), row)
    }

    pub fn expect(&self, rows: &[Row]) -> Result<()> {
        let sql = format!("INSERT INTO {} FORMAT JSONEachRow", self.reference.name());
        Ok(self.rig.direct.insert(&sql, &[], &serde_json::to_vec(rows)?)?)
    }

    /// Adds a column to what is expected, and to the schema of later records.
    pub fn widen(&self, column: &str) -> Result<()> {
        let name = self.reference.name();
        self.rig.direct.query(&format!("ALTER TABLE {name} ADD COLUMN {column}"));
        self.layout.replace(Layout::of(&self.rig.direct, &name)?);
        Ok(())
    }

    pub fn expected(&self) -> Contents {
        Contents::of(&self.rig.direct, &self.reference)
    }

    pub fn expected_rows(&self) -> u64 {
        self.reference.rows(&self.rig.direct)
    }
}

impl Rig {
    /// Starts a weir that knows the key of each feed's table. `toml` adds sections.
    pub fn weir(&self, feeds: &[Feed], toml: &str) -> Weir {
        self.weir_before(&self.behind_weir, feeds, toml)
    }

    /// As [`weir`](Self::weir), in front of either server.
    pub fn weir_before(&self, server: &ClickHouse, feeds: &[Feed], toml: &str) -> Weir {
        let tables: String = feeds.iter().map(|feed| feed.table.weir_config()).collect();
        let servers = server.weir_config() + &self.redis.weir_config();
        Weir::start(&self.weir_binary, &(servers + &tables + toml))
    }
}
