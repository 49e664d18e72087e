//! What a replica answers to weir's reads.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use weir_columns::{Block, Column, Field};
use weir_upstream::{
    ColumnDefault, ColumnInfo, Error, KeyRange, Lookup, Part, PartName, ReplicaStatus, TableInfo,
    TableName, Target, View,
};
use weir_wire::Code;

use super::errors::refusal;
use super::merges::Listed;
use super::server_name;
use crate::row::{FIELDS, UPSERT_FIELDS, block, cells, field};
use crate::scenario::Engine;
use crate::world::World;

const SERVER_VERSION: [u64; 2] = [25, 5];
pub(super) const TARGET: &str = "report";

static WIDE_EXTRA: LazyLock<Field> = LazyLock::new(|| field("extra", "UInt64"));
static PART: LazyLock<Field> = LazyLock::new(|| field("_part", "LowCardinality(String)"));
static PARTITION: LazyLock<Field> = LazyLock::new(|| field("_partition_id", "String"));
static STAMP: LazyLock<Field> = LazyLock::new(|| field("stamp", "DateTime"));

impl World {
    fn columns(&self) -> Result<Vec<&'static Field>, Error> {
        if self.now < self.servers.missing_until {
            return Err(Error::NoTable);
        }
        let mut columns: Vec<&Field> = FIELDS.iter().collect();
        let extra = columns.pop().filter(|_| self.now >= self.servers.extra_dropped_until);
        columns.extend(self.servers.stamp_added.then(|| &*STAMP));
        columns.extend(
            extra.map(|field| if self.servers.extra_widened { &*WIDE_EXTRA } else { field }),
        );
        columns.extend(UPSERT_FIELDS.iter().filter(|_| self.scenario.upserts.is_some()));
        Ok(columns)
    }

    /// The named columns, with the types that they have now.
    pub(super) fn fields<'a>(
        &self,
        names: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<Field>, Error> {
        let columns = self.columns().map_err(|_| refusal(Code::UNKNOWN_TABLE, "Unknown table"))?;
        let find = |name: &String| columns.iter().find(|field| field.name == *name);
        names
            .map(|name| {
                Ok((*find(name)
                    .ok_or_else(|| refusal(Code::NO_SUCH_COLUMN_IN_TABLE, "No such column"))?)
                .clone())
            })
            .collect()
    }

    pub(super) fn describe(&self, replica: usize) -> Result<TableInfo, Error> {
        let column = |field: &Field| ColumnInfo {
            name: field.name.clone(),
            type_name: field.type_name.clone(),
            default: match field.name.as_str() {
                "extra" => ColumnDefault::Expression("length('default')".into()),
                "stamp" => ColumnDefault::Expression("now()".into()),
                _ => ColumnDefault::None,
            },
        };
        let family = match self.scenario.engine {
            Engine::Plain => "",
            Engine::Summing => "Summing",
            Engine::Replacing | Engine::Versioned => "Replacing",
        };
        let replicated = if self.scenario.replicas > 1 { "Replicated" } else { "" };
        Ok(TableInfo {
            uuid: self.uuid(replica),
            engine: [replicated, family, "MergeTree"].concat(),
            partition_key: self.scenario.partition_key.into(),
            sorting_key: self.scenario.sorting_key.into(),
            time_zone: "UTC".into(),
            columns: self.columns()?.into_iter().map(column).collect(),
            has_views: self.scenario.has_views,
            deduplication_window: self.scenario.window as u64,
            constraints: vec![("valid".into(), "account < 3".into())],
            server_version: SERVER_VERSION,
            ..TableInfo::default()
        })
    }

    pub(super) fn views(&self, replica: usize) -> Result<Vec<View>, Error> {
        let source = self.describe(replica)?;
        let table = TableInfo {
            uuid: format!("target-{}", source.uuid),
            engine: if source.is_replicated() { "Replicated" } else { "" }.to_owned()
                + "SummingMergeTree",
            sorting_key: "account".into(),
            columns: ["account", "serial"]
                .into_iter()
                .filter_map(|name| source.column(name).cloned())
                .collect(),
            deduplication_window: self.scenario.view_window as u64,
            server_version: SERVER_VERSION,
            ..TableInfo::default()
        };
        let view = View {
            uuid: format!("view-{}", self.servers.current()),
            select: "SELECT account, sum(serial) AS serial FROM db.t GROUP BY account".into(),
            columns: vec!["account".into(), "serial".into()],
            target: Some(Target { name: TableName::new("db", TARGET), table, views: Vec::new() }),
        };
        Ok(Vec::from_iter(self.scenario.has_views.then_some(view)))
    }

    pub(super) fn list_parts(&self, replica: usize, name: &TableName) -> Vec<Part> {
        let table = if name.name == TARGET { self.servers.view() } else { self.servers.table() };
        let part = |Listed { name, rows, active }| Part {
            name: PartName::parse(name.to_string().as_bytes()).expect("a name like the server's"),
            rows: rows as u64,
            active,
        };
        table.list(replica, self.now).into_iter().map(part).collect()
    }

    /// The replicas of one table need not agree on it, and here they do not.
    fn uuid(&self, replica: usize) -> String {
        format!("{}-{replica}", self.servers.current())
    }

    fn keeper_path(&self) -> String {
        format!("/tables/{}", self.servers.current())
    }

    pub(super) fn identity(&self, replica: usize, replicated: bool) -> Result<String, Error> {
        self.columns()?;
        Ok(self.uuid(replica) + &if replicated { self.keeper_path() } else { String::new() })
    }

    pub(super) fn status(&self, number: usize) -> Result<ReplicaStatus, Error> {
        self.columns()?;
        let replica = &self.servers.replicas[number];
        let parts = self.servers.table().parts.iter();
        let lacking = || parts.clone().filter(|part| part.is_committed() && !part.is_on(number));
        let (to_fetch, has_keeper) = (lacking().count() as u64, replica.has_keeper(self.now));
        let delay = lacking().map(|part| self.now.saturating_sub(part.fetch_at[number])).max();
        Ok(ReplicaStatus {
            name: server_name(number),
            keeper_path: self.keeper_path(),
            read_only: !has_keeper,
            delay: delay.unwrap_or(0) / 1000,
            queue: to_fetch,
            to_fetch: if has_keeper { to_fetch } else { 0 },
            total: if has_keeper { self.scenario.replicas } else { 0 },
            active: if has_keeper { self.servers.active(self.now) } else { 0 },
        })
    }

    /// `replicas` has a bit for each replica whose rows count.
    pub fn look_up(&self, replicas: u8, lookup: &Lookup) -> Result<Block, Error> {
        let names = || lookup.columns.iter().map(|field| &field.name);
        let fields = self.fields(names().filter(|name| !name.starts_with('_')))?;
        let ids = cells(&lookup.keys, "id");
        let table = self.servers.table();
        let found = table.look_up(replicas, &ids, &lookup.current);
        let (mut parts, mut rows) = (Column::new(&PART.data_type), Vec::new());
        let mut stamps = Column::new(&STAMP.data_type);
        for (row, part) in found {
            let stamp = self.servers.stamps.get(&(part.query_id.clone(), row.serial));
            stamps.push_scalar(&stamp.unwrap_or(&0).to_le_bytes()[..4]);
            let replica = (part.holders & replicas).trailing_zeros() as usize;
            parts.push_scalar(table.active_name(part, replica).to_string().as_bytes());
            rows.push(row);
        }
        let mut stored = block(fields, &rows);
        if let Some(at) = stored.position(&STAMP.name) {
            stored.columns[at] = stamps;
        }
        let mut partitions = Column::new(&PARTITION.data_type);
        rows.iter()
            .for_each(|row| partitions.push_scalar(self.scenario.partition_id(row).as_bytes()));
        let virtuals = [(PART.clone(), parts), (PARTITION.clone(), partitions)];
        let virtuals =
            virtuals.into_iter().filter(|(field, _)| names().any(|name| *name == field.name));
        Ok(stored.fields.iter().cloned().zip(stored.columns).chain(virtuals).collect())
    }

    /// The active parts of the fullest partition.
    pub(super) fn count_parts(&self, replica: usize) -> u64 {
        let mut counts = BTreeMap::<_, u64>::new();
        for part in self.servers.table().list(replica, self.now) {
            *counts.entry(part.name.partition).or_default() += u64::from(part.active);
        }
        counts.into_values().max().unwrap_or(0)
    }

    pub(super) fn scan(&self, replica: usize, range: &KeyRange) -> Result<Block, Error> {
        let fields = self.fields(range.key.iter().map(|field| &field.name))?;
        let within = |time| range.within.as_ref().is_none_or(|(_, times)| times.contains(&time));
        let rows = self
            .servers
            .table()
            .visible(1 << replica)
            .map(|(row, _)| row)
            .filter(|row| within(row.time.into()));
        Ok(block(fields, &rows.take(range.rows_max).collect::<Vec<_>>()))
    }
}
