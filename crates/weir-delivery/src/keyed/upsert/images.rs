//! Puts rows together from layers, of which the last that has a column gives its value. No I/O.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use weir_columns::{Block, Column, DataType, Field};
use weir_formats::sql::printed::References;
use weir_upstream::{ColumnDefault, ColumnInfo, TableInfo};

use super::fold::Version;
use crate::conditions::Conditions;
use crate::derived::Derived;
use crate::fault::Fault;
use crate::fill::blank;
use crate::keyed::judge::version::Versions;
use crate::policy::KeyPolicy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowRef {
    pub source: usize,
    pub row: usize,
}

struct Source<'a> {
    block: Cow<'a, Block>,
    /// For each of its columns, the place in the table.
    places: Vec<usize>,
    /// A place in [`Images::conditions`].
    conditions: usize,
}

/// The blocks that a step takes values from.
pub(super) struct Images<'a> {
    pub table: &'a TableInfo,
    policy: &'a KeyPolicy,
    positions: HashMap<&'a str, usize>,
    /// For each of the table's columns, whether a stored row hands its value on.
    is_carried: Vec<bool>,
    /// For each EPHEMERAL column, those that are computed from it.
    dependents: HashMap<usize, Vec<usize>>,
    sources: Vec<Source<'a>>,
    conditions: Vec<Arc<Conditions>>,
}

/// Rows that have the same columns and conditions.
pub(super) struct Assembled {
    pub block: Block,
    pub conditions: Arc<Conditions>,
    /// For each row, the number under which it was asked for.
    pub members: Vec<usize>,
}

impl<'a> Images<'a> {
    pub fn new(table: &'a TableInfo, policy: &'a KeyPolicy) -> Self {
        let columns = table.columns.iter().enumerate();
        let ephemeral = columns
            .clone()
            .filter(|(_, column)| matches!(column.default, ColumnDefault::Ephemeral(_)));
        let dependents =
            HashMap::from_iter(ephemeral.map(|(at, _)| (at, computed_from(table, at))));
        // The server works out any other MATERIALIZED column from the new row.
        let is_carried = |(at, column): (usize, &ColumnInfo)| {
            column.default.is_stored()
                && (!column.default.is_computed()
                    || dependents.values().any(|all| all.contains(&at)))
        };
        Self {
            table,
            policy,
            positions: columns.clone().map(|(at, column)| (&*column.name, at)).collect(),
            is_carried: columns.map(is_carried).collect(),
            dependents,
            sources: Vec::new(),
            conditions: Vec::new(),
        }
    }

    pub fn carried(&self) -> impl Iterator<Item = &'a ColumnInfo> {
        let columns = self.table.columns.iter().zip(&self.is_carried);
        columns.filter(|(_, is_carried)| **is_carried).map(|(column, _)| column)
    }

    pub fn carried_fields(&self) -> Result<Vec<Field>, Fault> {
        self.carried().map(field).collect()
    }

    /// `block` conforms to the table. Returns its number as a source.
    pub fn add(&mut self, block: Cow<'a, Block>, conditions: &Arc<Conditions>) -> usize {
        let places = block.fields.iter().map(|field| self.positions[&*field.name]).collect();
        let known = self.conditions.iter().position(|other| other.client() == conditions.client());
        let conditions = known.unwrap_or_else(|| {
            self.conditions.push(conditions.clone());
            self.conditions.len() - 1
        });
        self.sources.push(Source { block, places, conditions });
        self.sources.len() - 1
    }

    pub fn block(&self, source: usize) -> &Block {
        &self.sources[source].block
    }

    pub fn conditions(&self, source: usize) -> &Arc<Conditions> {
        &self.conditions[self.sources[source].conditions]
    }

    /// Of each row of a source.
    pub fn versions(&self, source: usize) -> Result<Vec<Version>, Fault> {
        let block = self.block(source);
        let Some(name) = &self.policy.version else { return Ok(vec![Vec::new(); block.rows()]) };
        let lacking = || Fault::held(format!("rows lack the version column {name:?}"));
        let (field, column) = block.column(name).ok_or_else(lacking)?;
        let versions = Versions::new(&field.data_type, column);
        let version = |row| {
            let (rank, value) = versions.of(row);
            [&[rank], value].concat()
        };
        Ok((0..block.rows()).map(version).collect())
    }

    /// Each image is a number and its layers, oldest first. It takes the last one's conditions.
    pub fn assemble<'l>(
        &self,
        images: impl Iterator<Item = (usize, &'l [RowRef])>,
    ) -> Vec<Assembled> {
        let (mut all, mut numbers) = (Vec::<Assembled>::new(), HashMap::new());
        for (member, layers) in images {
            let (cells, top) = (self.cells(layers), layers[layers.len() - 1].source);
            let present = Vec::from_iter(cells.iter().map(Option::is_some));
            let number =
                *numbers.entry((present, self.sources[top].conditions)).or_insert(all.len());
            let cells = cells.into_iter().flatten();
            if number == all.len() {
                let fields =
                    cells.clone().map(|(layer, at)| self.block(layer.source).fields[at].clone());
                let (block, conditions) =
                    (Block::new(Vec::from_iter(fields)), self.conditions(top).clone());
                all.push(Assembled { block, conditions, members: Vec::new() });
            }
            for (column, (layer, at)) in all[number].block.columns.iter_mut().zip(cells) {
                column.extend_from(&self.block(layer.source).columns[at], &[layer.row]);
            }
            all[number].members.push(member);
        }
        all
    }

    /// For each of the table's columns, the layer that gives its value and the column's place there.
    fn cells(&self, layers: &[RowRef]) -> Vec<Option<(RowRef, usize)>> {
        let count = self.table.columns.len();
        let (mut cells, mut is_closed) = (vec![None; count], vec![false; count]);
        for (depth, layer) in layers.iter().rev().enumerate() {
            let places = &self.sources[layer.source].places;
            for (at, place) in places.iter().copied().enumerate() {
                let counts =
                    depth == 0 || self.is_carried[place] || self.dependents.contains_key(&place);
                if counts && !std::mem::replace(&mut is_closed[place], true) {
                    cells[place] = Some((*layer, at));
                }
            }
            // What is computed from an EPHEMERAL value follows it, and not the older rows.
            for (_, dependents) in self.dependents.iter().filter(|(at, _)| places.contains(at)) {
                dependents.iter().for_each(|place| is_closed[*place] = true);
            }
        }
        cells
    }

    /// Tells whether storing a row of `block` would give a row of a stored source over again.
    pub fn comparison<'b>(&'b self, block: &'b Block) -> impl Fn(usize, RowRef) -> bool + 'b {
        let volatile = Derived::new(self.table, block).unrepeatable_columns();
        let counts = |name: &String| !volatile.contains(name) && !self.policy.ignore.contains(name);
        let own = |(at, column): (usize, &ColumnInfo)| {
            let own = block.column(&column.name).map(|(_, values)| Cow::Borrowed(values));
            let unset =
                || field(column).ok().filter(is_nested).map(|field| Cow::Owned(blank(&field)));
            counts(&column.name).then(|| (at, own.or_else(unset)))
        };
        let columns = Vec::from_iter(self.carried().enumerate().filter_map(own));
        move |row, stored| {
            let theirs = &self.block(stored.source).columns;
            columns.iter().all(|(at, own)| {
                own.as_ref().is_some_and(|own| {
                    is_equal((own, row.min(own.len() - 1)), (&theirs[*at], stored.row))
                })
            })
        }
    }
}

pub(super) fn field(column: &ColumnInfo) -> Result<Field, Fault> {
    let unreadable = |error| Fault::held(format!("column {:?}: {error}", column.name));
    Field::new(&column.name, &column.type_name).map_err(unreadable)
}

/// A member of a Nested structure that a row leaves out takes its length from its siblings.
pub(super) fn is_nested(field: &Field) -> bool {
    field.name.contains('.') && matches!(field.data_type, DataType::Array(_))
}

fn is_equal((ours, row): (&Column, usize), (theirs, other): (&Column, usize)) -> bool {
    if let (Some(ours), Some(theirs)) = (ours.scalar(row), theirs.scalar(other)) {
        return ours == theirs;
    }
    let (mut left, mut right) = (Vec::new(), Vec::new());
    ours.write_cell(row, &mut left);
    theirs.write_cell(other, &mut right);
    left == right
}

/// The columns whose expressions read this one, however indirectly.
fn computed_from(table: &TableInfo, input: usize) -> Vec<usize> {
    let read =
        |column: &ColumnInfo| References::of(column.default.expression().unwrap_or_default());
    let (read, mut found, mut next) =
        (Vec::from_iter(table.columns.iter().map(read)), vec![input], 0);
    while let Some(name) = found.get(next).map(|at| &table.columns[*at].name) {
        let readers = (0..read.len()).filter(|at| read[*at].may_read(name) && !found.contains(at));
        found.extend(Vec::from_iter(readers));
        next += 1;
    }
    found.split_off(1)
}
