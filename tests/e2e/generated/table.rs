//! The table that a seed stands for, and its views.

use fastrand::Rng;

use super::{one_in, pick};

/// Every table has these. `s`, `v` and `w` are the ones that a bad row spoils.
const BASE: [(&str, &str); 8] = [
    ("id", "UInt64"),
    ("day", "UInt8"),
    ("s", "String"),
    ("v", "Int64"),
    ("w", "String"),
    ("ms", "Int64"),
    ("at", "DateTime"),
    ("old", "UInt32"),
];

/// A table has some of these groups. Later columns of a group read earlier ones.
const OPTIONAL: [&[(&str, &str, &str)]; 12] = [
    &[("a", "UInt32", "DEFAULT 7"), ("b", "UInt32", "DEFAULT a + 1")],
    &[("date", "Date", "DEFAULT toDate(toDateTime(intDiv(ms, 1000)))")],
    &[("hour", "UInt8", "MATERIALIZED toHour(toDateTime(intDiv(ms, 1000)))")],
    &[("minute", "String", "MATERIALIZED formatDateTime(toDateTime(intDiv(ms, 1000)), '%M')")],
    &[("who", "String", "DEFAULT currentUser()")],
    &[("writer", "String", "MATERIALIZED currentUser()")],
    &[("n", "UInt32", "MATERIALIZED toUInt32(s)")],
    &[("twice", "Int64", "ALIAS v * 2")],
    &[("raw", "String", "EPHEMERAL ''"), ("size", "UInt32", "DEFAULT length(raw)")],
    &[("maybe", "Nullable(UInt32)", "")],
    &[("tag", "LowCardinality(String)", "DEFAULT 'none'")],
    &[(RANDOM, "UUID", "DEFAULT generateUUIDv4()")],
];

/// The one column whose values differ between two runs.
pub const RANDOM: &str = "uuid";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Plain,
    Replacing,
    Summing,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub type_name: &'static str,
    /// What follows the type in CREATE TABLE.
    pub default: &'static str,
}

impl Column {
    /// Whether an INSERT without a column list gives it.
    pub fn is_ordinary(&self) -> bool {
        self.default.is_empty() || self.default.starts_with("DEFAULT")
    }

    pub fn is_ephemeral(&self) -> bool {
        self.default.starts_with("EPHEMERAL")
    }
}

/// A materialized view and its target, which is partitioned like the table.
pub struct View {
    pub target: String,
    columns: &'static str,
    engine: &'static str,
    select: String,
    source: String,
}

pub struct Table {
    pub seed: u64,
    pub name: String,
    pub engine: Engine,
    pub is_keyed: bool,
    pub has_window: bool,
    pub has_constraint: bool,
    /// Whether a view parses `w`.
    pub has_strict_view: bool,
    pub columns: Vec<Column>,
    pub views: Vec<View>,
}

impl Table {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let groups = OPTIONAL.into_iter().filter(|_| one_in(rng, 3)).flatten().copied();
        let columns = BASE.into_iter().map(|(name, type_name)| (name, type_name, "")).chain(groups);
        let column = |(name, type_name, default): (&str, _, _)| Column {
            name: name.into(),
            type_name,
            default,
        };
        let mut table = Self {
            seed,
            name: format!("t{seed}"),
            columns: columns.map(column).collect(),
            engine: pick(rng, &[Engine::Plain, Engine::Plain, Engine::Replacing, Engine::Summing]),
            is_keyed: rng.bool(),
            has_window: rng.bool(),
            has_constraint: rng.bool(),
            has_strict_view: rng.bool(),
            views: Vec::new(),
        };
        table.add_views(rng);
        table
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }

    fn add_views(&mut self, rng: &mut Rng) {
        let name = &self.name;
        let sum = |target: &str, expression: &str, source: &str| View {
            target: format!("{name}_{target}"),
            columns: "day UInt8, rows UInt64, total Int64",
            engine: "SummingMergeTree ORDER BY day",
            select: format!("day, count() AS rows, toInt64(sum({expression})) AS total"),
            source: format!("{source} GROUP BY day"),
        };
        let mut views = Vec::new();
        if rng.bool() {
            let mut summed = vec!["v"];
            summed.extend(["b", "n", "size", "hour"].into_iter().filter(|name| self.has(name)));
            views.push(sum("sums", pick(rng, &summed), name));
        }
        if self.has_strict_view {
            let local = "toString(toDateTime(intDiv(ms, 1000)))";
            let note = pick(rng, &["s", "currentUser()", local]);
            views.push(View {
                target: format!("{name}_rows"),
                columns: "id UInt64, day UInt8, number UInt32, note String",
                engine: "MergeTree ORDER BY id",
                select: format!("id, day, toUInt32(w) AS number, {note} AS note"),
                source: name.clone(),
            });
            views.extend(rng.bool().then(|| sum("cascade", "number", &format!("{name}_rows"))));
        }
        self.views = views;
    }

    /// The table and the targets, each with whether merges combine its rows.
    pub fn stores(&self) -> Vec<(String, bool)> {
        let targets =
            self.views.iter().map(|view| (view.target.clone(), view.engine.contains("Sum")));
        [(self.name.clone(), self.engine != Engine::Plain)].into_iter().chain(targets).collect()
    }

    /// The statements that create it all in the current database.
    pub fn definitions(&self) -> Vec<String> {
        let describe =
            |column: &Column| format!("{} {} {}", column.name, column.type_name, column.default);
        let mut parts: Vec<_> = self.columns.iter().map(describe).collect();
        parts.extend(self.has_constraint.then(|| "CONSTRAINT positive CHECK v > 0".into()));
        let engine = match self.engine {
            Engine::Plain => "MergeTree ORDER BY id",
            Engine::Replacing => "ReplacingMergeTree ORDER BY id",
            Engine::Summing => "SummingMergeTree(v) ORDER BY id",
        };
        // Without a window of its own, a target counts a repeat that the table drops.
        let window = if self.has_window { 1000 } else { 0 };
        let create = |name: &str, columns: &str, engine: &str| {
            format!(
                "CREATE TABLE {name} ({columns}) ENGINE = {engine} PARTITION BY day \
                 SETTINGS non_replicated_deduplication_window = {window}"
            )
        };
        let mut statements = vec![create(&self.name, &parts.join(", "), engine)];
        for View { target, columns, engine, select, source } in &self.views {
            statements.push(create(target, columns, engine));
            statements.push(format!(
                "CREATE MATERIALIZED VIEW {target}_view TO {target} AS SELECT {select} FROM {source}"
            ));
        }
        statements
    }
}
