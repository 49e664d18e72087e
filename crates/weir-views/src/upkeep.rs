//! Decides what weir can do for each target of a table's views.

use weir_formats::sql::clauses::{Select, elements};
use weir_formats::sql::printed::References;
use weir_upstream::{TableInfo, TableName};

use crate::lineage::{Lineage, View};

/// The target of one or more views.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub name: TableName,
    pub views: Vec<TableName>,
    pub upkeep: Upkeep,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// It aggregates, and its groups can be recomputed.
    Exact,
    /// It aggregates, and a recomputation could give other values for this reason.
    Inexact {
        reason: String,
        /// Whether a recomputation makes sense all the same, with today's joined rows.
        can_force: bool,
    },
    /// It keeps a row for each input row, and those that it lacks can be found.
    EveryRow,
    /// It keeps a row for each input row, and cannot be compared with them for this reason.
    Unchecked(String),
}

/// Which kinds of view a table's rows reach before they are stored a second time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readers {
    pub aggregate: bool,
    pub keep_every_row: bool,
}

impl Readers {
    pub fn of(views: &[weir_upstream::View]) -> Self {
        views.iter().fold(Self::default(), |found, view| {
            let target = view.target.as_ref();
            let aggregates = Select::parse(&view.select).aggregates
                || target.is_some_and(|target| adds_up(&target.table));
            let more = match target {
                _ if aggregates => Self { aggregate: true, keep_every_row: false },
                Some(target) if target.table.engine == "Null" => Self::of(&target.views),
                _ => Self { aggregate: false, keep_every_row: true },
            };
            Self {
                aggregate: found.aggregate || more.aggregate,
                keep_every_row: found.keep_every_row || more.keep_every_row,
            }
        })
    }
}

pub(crate) fn adds_up(table: &TableInfo) -> bool {
    matches!(table.family(), "SummingMergeTree" | "AggregatingMergeTree")
}

/// Why a target is not simply a function of the stored rows.
struct Obstacle {
    reason: String,
    can_force: bool,
}

fn obstacle(reason: String) -> Option<Obstacle> {
    Some(Obstacle { reason, can_force: false })
}

impl Lineage {
    /// Each comes after those that it reads.
    pub fn reports(&self) -> Vec<Report> {
        let report = |name: &TableName| Report {
            name: name.clone(),
            views: self.writers(name).map(|view| view.name.clone()).collect(),
            upkeep: self.upkeep(name),
        };
        self.targets.iter().filter(|name| !self.is_null(name)).map(report).collect()
    }

    fn upkeep(&self, name: &TableName) -> Upkeep {
        let table = self.tables.get(name);
        let merges = table.is_some_and(adds_up);
        let aggregates = merges || self.writers(name).any(|view| view.select.aggregates);
        let is_cyclic = |table: &TableName| self.ancestors(table).contains(table);
        let found = match table {
            None => obstacle(format!("{name} does not exist, or weir's account may not see it")),
            _ if self.ancestors(name).into_iter().any(is_cyclic) => {
                obstacle("its views form a circle".into())
            }
            Some(table) if merges => volatile_key(table).or_else(|| self.obstacle(name, true)),
            Some(table) if aggregates => {
                obstacle(format!("a {} neither sums nor aggregates its rows", table.engine))
            }
            Some(table) if keeps_rows(table) => self.obstacle(name, false),
            Some(table) => obstacle(format!("a {} may not keep every row", table.engine)),
        };
        match found {
            None if aggregates => Upkeep::Exact,
            None => Upkeep::EveryRow,
            Some(Obstacle { reason, can_force }) if aggregates => {
                Upkeep::Inexact { reason, can_force }
            }
            Some(Obstacle { reason, .. }) => Upkeep::Unchecked(reason),
        }
    }

    /// The worst obstacle among the target's views.
    fn obstacle(&self, target: &TableName, merges: bool) -> Option<Obstacle> {
        let of_view = |view| [view_obstacle(view, merges), self.source_obstacle(view, merges)];
        self.writers(target).flat_map(of_view).flatten().min_by_key(|found| found.can_force)
    }

    fn source_obstacle(&self, view: &View, merges: bool) -> Option<Obstacle> {
        let Some((source, table)) =
            view.source.as_ref().and_then(|name| self.tables.get_key_value(name))
        else {
            return obstacle(format!("weir cannot tell what {} reads, or when", view.name));
        };
        let name = &view.name;
        if self.is_null(source) && self.writers(source).next().is_some() {
            self.obstacle(source, merges)
        } else if !table.is_merge_tree() {
            obstacle(format!("{name} reads {source}, a {} table", table.engine))
        } else if !self.targets.contains(source) {
            None
        } else {
            match self.upkeep(source) {
                Upkeep::Exact if merges => None,
                Upkeep::EveryRow => None,
                Upkeep::Exact => obstacle(format!("{name} logs the partial sums of {source}")),
                Upkeep::Inexact { can_force, .. } => Some(Obstacle {
                    reason: format!("{name} reads {source}, which is not kept exact"),
                    can_force,
                }),
                Upkeep::Unchecked(_) => {
                    obstacle(format!("{name} reads {source}, which is unchecked"))
                }
            }
        }
    }

    /// Whether a correction in the root changes what this table should hold. It does not behind a
    /// table that keeps every version.
    pub fn follows_corrections(&self, table: &TableName) -> bool {
        let (mut reached, mut next) = (vec![&self.root], 0);
        while let Some(source) = reached.get(next).copied() {
            for view in self.readers(source) {
                let passes_on = self.is_null(&view.target)
                    || view.select.aggregates
                    || self.tables.get(&view.target).is_some_and(adds_up);
                if passes_on && !reached.contains(&&view.target) {
                    reached.push(&view.target);
                }
            }
            next += 1;
        }
        reached.contains(&table)
    }
}

fn keeps_rows(table: &TableInfo) -> bool {
    ["MergeTree", "Log", "TinyLog", "StripeLog"].contains(&table.family())
}

fn view_obstacle(View { name, select, text, .. }: &View, merges: bool) -> Option<Obstacle> {
    let references = References::of(text);
    // A log may note when it got each row. Such a column is not compared.
    let volatile = match merges {
        true => references.volatile_function().map(str::to_owned),
        false => References::of(&select.after_columns).volatile_function().map(str::to_owned),
    };
    let is_lookup =
        |name: &&String| ["dict", "joinget"].iter().any(|start| name.starts_with(start));
    let is_of_client =
        |name: &&String| ["currentuser", "user", "getsetting"].contains(&name.as_str());
    if let Some(function) = volatile.as_ref().or(references.functions.iter().find(is_of_client)) {
        return obstacle(format!("{name} calls {function}(), whose value is not in the rows"));
    } else if let Some(clause) = select.per_block {
        return obstacle(format!("{name} has {clause}, which applies to each INSERT alone"));
    } else if select.tables.iter().skip(1).any(|other| *other == select.tables[0]) {
        return obstacle(format!("{name} reads its table twice"));
    }
    let reason = match references.functions.iter().find(is_lookup) {
        Some(_) => format!("{name} reads a dictionary or a Join table, which may have changed"),
        None if select.reads_others => format!("{name} has a join or reads a second table"),
        None => return None,
    };
    Some(Obstacle { reason, can_force: true })
}

fn volatile_key(table: &TableInfo) -> Option<Obstacle> {
    let keys = [&table.sorting_key, &table.partition_key].map(|key| elements(key).join(", "));
    let read = References::of(&keys.join(", "));
    let column =
        table.columns.iter().find(|column| column.is_volatile() && read.may_read(&column.name))?;
    obstacle(format!("the default of its key column {} changes from row to row", column.name))
}
