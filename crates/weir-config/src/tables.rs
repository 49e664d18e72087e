//! The settings of each table, from `[batch]` and `[tables]`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use weir_delivery::{DeliveryMode, KeyPolicy, Policy, Upsert};
use weir_upstream::{TableName, Topology};

use crate::file::File;
use crate::limits::{INSERT_BYTES_CEILING, Limits};
use crate::problem::Problem;
use crate::table_sections::{Ack, Dedup, OnConflict, Table, Verify, Views};
use crate::values::{Text, size, span, suggestion, table_name};

#[derive(Clone)]
pub struct TableConfig {
    pub ack: Ack,
    pub policy: Policy,
}

/// The settings of every table, listed or not.
pub struct TableSettings(RwLock<Arc<Snapshot>>);

struct Snapshot {
    listed: BTreeMap<TableName, Arc<TableConfig>>,
    /// Each `Distributed` or `Buffer` table, with the table that stores its rows.
    aliases: BTreeMap<TableName, TableName>,
    /// `listed`, with each section under all names of its table.
    effective: BTreeMap<TableName, Arc<TableConfig>>,
    keyed: Arc<[TableName]>,
    unlisted: Arc<TableConfig>,
}

/// The table that `lookup` names has the key too, so that INSERTs straight into it are checked.
fn mode_of_lookup(mode: &DeliveryMode) -> Option<(TableName, DeliveryMode)> {
    let mut mode = mode.clone();
    let (DeliveryMode::Enforce(key) | DeliveryMode::Shadow(key)) = &mut mode else { return None };
    Some((key.lookup.take()?, mode))
}

impl Snapshot {
    /// Of several sections for one table, the first with a key counts, and its own before any alias's.
    fn new(
        listed: BTreeMap<TableName, Arc<TableConfig>>,
        aliases: BTreeMap<TableName, TableName>,
        unlisted: Arc<TableConfig>,
    ) -> Arc<Self> {
        let mut effective = listed.clone();
        for section in listed.values() {
            let Some((name, mode)) = mode_of_lookup(&section.policy.mode) else { continue };
            let name = aliases.get(&name).unwrap_or(&name);
            let own = effective.get(name).unwrap_or(&unlisted);
            let is_keyed = |(other, section): (&TableName, &Arc<TableConfig>)| {
                aliases.get(other).unwrap_or(other) == name && section.policy.key().is_some()
            };
            if !listed.iter().any(is_keyed) {
                let inherited =
                    TableConfig { ack: own.ack, policy: Policy { mode, ..own.policy.clone() } };
                effective.insert(name.clone(), Arc::new(inherited));
            }
        }
        let sections = effective.clone();
        for (alias, table) in &aliases {
            let names =
                [table].into_iter().chain(aliases.keys().filter(|other| aliases[*other] == *table));
            let sections = names.filter_map(|name| sections.get(name));
            if let Some(section) = sections.min_by_key(|section| section.policy.key().is_none()) {
                effective.extend([alias, table].map(|name| (name.clone(), section.clone())));
            }
        }
        let keyed = effective.iter().filter(|(_, table)| table.policy.key().is_some());
        let keyed = keyed.map(|(name, _)| name.clone()).collect();
        Arc::new(Self { listed, aliases, effective, keyed, unlisted })
    }
}

impl TableSettings {
    pub(super) fn new(file: &File, limits: &Limits) -> Result<Self, Problem> {
        let (unlisted, mut tables) = (Arc::new(unlisted(file)?), BTreeMap::new());
        for (name, table) in &file.tables {
            let problem = |message| Problem::at(name, format!("table {name}: {message}"));
            let parsed =
                table_name(name.get_ref()).map_err(|message| Problem::at(name, message))?;
            let config = listed(table, &unlisted, limits.filter_memory).map_err(problem)?;
            if tables.insert(parsed, Arc::new(config)).is_some() {
                return Err(problem("it is listed twice".into()));
            }
        }
        Ok(Self(RwLock::new(Snapshot::new(tables, BTreeMap::new(), unlisted))))
    }

    pub fn get(&self, name: &TableName) -> Arc<TableConfig> {
        let now = self.now();
        now.effective.get(name).unwrap_or(&now.unlisted).clone()
    }

    pub fn listed(&self) -> BTreeMap<TableName, Arc<TableConfig>> {
        self.now().listed.clone()
    }

    /// The tables that have a business key.
    pub fn keyed(&self) -> Arc<[TableName]> {
        self.now().keyed.clone()
    }

    /// Whether any table has `ack = "redis"`.
    pub fn need_redis(&self) -> bool {
        let now = self.now();
        now.listed.values().chain([&now.unlisted]).any(|table| table.ack == Ack::Redis)
    }

    pub fn replace(&self, new: &Self) {
        let (new, mut now) = (new.now(), self.0.write());
        *now = Snapshot::new(new.listed.clone(), now.aliases.clone(), new.unlisted.clone());
    }

    /// Makes a section for a `Distributed` or `Buffer` table count for the table that stores its
    /// rows, and the reverse.
    pub fn follow(&self, topology: &Topology) {
        let aliases =
            topology.routes.iter().map(|(name, route)| (name.clone(), route.table.clone()));
        let mut now = self.0.write();
        *now = Snapshot::new(now.listed.clone(), aliases.collect(), now.unlisted.clone());
    }

    /// Says so if two sections give this table different keys.
    pub fn contradiction(&self, name: &TableName) -> Option<String> {
        let (now, own) = (self.now(), self.get(name));
        let stored = |name| now.aliases.get(name).unwrap_or(name);
        let differs = |section: &TableConfig| {
            section.policy.key().is_some() && section.policy.mode != own.policy.mode
        };
        let (other, _) = now
            .listed
            .iter()
            .find(|(other, section)| stored(*other) == stored(name) && differs(section))?;
        Some(format!(
            "{other} has another key in the configuration, and both names stand for one table: keep one section"
        ))
    }

    fn now(&self) -> Arc<Snapshot> {
        self.0.read().clone()
    }
}

fn unlisted(file: &File) -> Result<TableConfig, Problem> {
    let insert_life = match &file.clickhouse.insert_timeout {
        None => Duration::from_secs(60),
        Some(life) if life.get_ref().0.0 < Duration::from_secs(2) => {
            return Err(Problem::at(life, "`insert_timeout` must be at least \"2s\""));
        }
        Some(life) => life.get_ref().0.0,
    };
    let batch = &file.batch;
    let ack = batch.ack.as_ref().map_or(Ack::Journal, |ack| ack.0);
    let policy = Policy {
        max_delay: span(&batch.max_delay).unwrap_or(Duration::from_secs(1)),
        max_rows: batch.max_rows.map_or(200_000, Into::into),
        max_bytes: size(&batch.max_bytes).unwrap_or(96 << 20).min(INSERT_BYTES_CEILING) as usize,
        quota_bytes: size(&batch.journal_quota).unwrap_or(4 << 30),
        insert_life,
        mode: DeliveryMode::Unkeyed,
        in_redis: ack == Ack::Redis,
    };
    Ok(TableConfig { ack, policy })
}

fn listed(table: &Table, base: &TableConfig, memory: usize) -> Result<TableConfig, String> {
    let max_bytes = size(&table.max_bytes).map(|bytes| bytes.min(INSERT_BYTES_CEILING) as usize);
    let ack = table.ack.as_ref().map_or(base.ack, |ack| ack.0);
    let policy = Policy {
        in_redis: ack == Ack::Redis,
        max_delay: span(&table.max_delay).unwrap_or(base.policy.max_delay),
        max_rows: table.max_rows.map_or(base.policy.max_rows, Into::into),
        max_bytes: max_bytes.unwrap_or(base.policy.max_bytes),
        quota_bytes: size(&table.journal_quota).unwrap_or(base.policy.quota_bytes),
        insert_life: base.policy.insert_life,
        mode: match (key(table, memory)?, &table.dedup) {
            (None, _) => DeliveryMode::Unkeyed,
            (Some(key), Some(Text(Dedup::Shadow))) => DeliveryMode::Shadow(key),
            (Some(key), _) => DeliveryMode::Enforce(key),
        },
    };
    Ok(TableConfig { ack, policy })
}

fn key(table: &Table, mirror_bytes: usize) -> Result<Option<KeyPolicy>, String> {
    let names =
        |list: &Vec<Text<String>>| list.iter().map(|name| name.0.clone()).collect::<Vec<_>>();
    let name = |given: &Option<Text<String>>| given.as_ref().map(|name| name.0.clone());
    let Some(columns) = table.key.as_ref().map(names) else {
        let of_a_key = [
            ("lookup", table.lookup.is_some()),
            ("time", table.time.is_some()),
            ("time_unit", table.time_unit.is_some()),
            ("horizon", table.horizon.is_some()),
            ("verify", table.verify.is_some()),
            ("dedup", table.dedup.is_some()),
            ("version", table.version.is_some()),
            ("ignore", table.ignore.is_some()),
            ("views", table.views.is_some()),
            ("on_conflict", table.on_conflict.is_some()),
            ("deleted", table.deleted.is_some()),
            ("tombstone_ttl", table.tombstone_ttl.is_some()),
        ];
        let given = of_a_key.into_iter().find(|(_, given)| *given);
        return given.map_or(Ok(None), |(name, _)| Err(format!("`{name}` needs a `key`")));
    };
    let distinct: BTreeSet<_> = columns.iter().filter(|name| !name.is_empty()).collect();
    if columns.is_empty() || distinct.len() < columns.len() {
        return Err("`key` must name one or more columns, each once".into());
    }
    let (time, version) = (name(&table.time), name(&table.version));
    if let Some(time) = time.as_ref().filter(|time| !columns.contains(time)) {
        let hint = suggestion(time, columns.iter().map(String::as_str));
        return Err(format!("`time` must be a column of `key`{hint}"));
    }
    if version.as_ref().is_some_and(|version| columns.contains(version)) {
        return Err("`version` cannot be a column of `key`".into());
    }
    let upsert = upsert(table)?;
    let deleted = upsert.as_ref().and_then(|upsert| upsert.deleted.as_ref());
    if deleted.is_some_and(|name| columns.iter().chain(&version).any(|other| other == name)) {
        return Err("`deleted` cannot be the `version` or a column of `key`".into());
    }
    if table.lookup.is_some() && upsert.is_some() {
        return Err("`on_conflict` changes stored rows, and a table with `lookup` has none".into());
    }
    Ok(Some(KeyPolicy {
        lookup: name(&table.lookup).map(|name| table_name(&name)).transpose()?,
        upsert,
        time_unit: table.time_unit.as_ref().map(|unit| unit.0.0),
        horizon: span(&table.horizon).unwrap_or(Duration::from_secs(24 * 3600)),
        verify_all: table.verify.as_ref().is_some_and(|verify| verify.0 == Verify::All),
        ignore: table.ignore.as_ref().map(names).unwrap_or_default(),
        append_views: table.views.as_ref().is_some_and(|views| views.0 == Views::Append),
        columns,
        time,
        version,
        mirror_bytes,
    }))
}

fn upsert(table: &Table) -> Result<Option<Upsert>, String> {
    if table.tombstone_ttl.is_some() && table.deleted.is_none() {
        return Err("`tombstone_ttl` needs `deleted`".into());
    }
    let Some(Text(on_conflict)) = &table.on_conflict else {
        let lacking = "`deleted` needs `on_conflict = \"replace\"` or `\"merge\"`";
        return table.deleted.as_ref().map_or(Ok(None), |_| Err(lacking.into()));
    };
    if matches!(table.dedup, Some(Text(Dedup::Shadow))) {
        return Err(
            "`on_conflict` changes stored rows, which `dedup = \"shadow\"` never does".into()
        );
    }
    Ok(Some(Upsert {
        merges: *on_conflict == OnConflict::Merge,
        deleted: table.deleted.as_ref().map(|name| name.0.clone()),
        tombstone_ttl: span(&table.tombstone_ttl).unwrap_or(Duration::from_secs(7 * 24 * 3600)),
    }))
}
