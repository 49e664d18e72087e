//! The columns on which a group's rows are compared with the stored rows of their keys.

use std::collections::{BTreeMap, BTreeSet};

use weir_columns::{Block, Field};
use weir_upstream::{
    ColumnDefault, Computation, Current, Error, Pinned, Store, TableInfo, TableName,
};
use weir_views::Versioning;

use super::keys::Scheme;
use super::through_view::{outputs, repeatable_columns};
use crate::bad_rows::Trial;
use crate::batch::Batch;
use crate::context::same_types;
use crate::derived::Derived;
use crate::fault::Fault;
use crate::fill::blank;
use crate::plan::Group;
use crate::policy::KeyPolicy;

const KEYS_PER_LOOKUP_MAX: usize = 50_000;
/// What a replica's answer to a lookup may take, not counting the content of strings and arrays.
const LOOKUP_BYTES_MAX: usize = 16 << 20;

pub(super) struct Compared {
    /// What a lookup must return.
    pub columns: Vec<Field>,
    pub current: Current,
    /// For each of the group's shapes, the places in `columns` that count.
    pub by_shape: BTreeMap<usize, Vec<usize>>,
    /// The compared columns that the group's block lacks. One without a default has a single cell.
    pub derived: Block,
    /// The columns of `derived` that only the server can work out.
    pub computed: Vec<Field>,
    /// Present for a `Null` table, all of whose `columns` are derived by its view: the key.
    pub through_view: Option<Vec<String>>,
}

impl Compared {
    pub fn for_table(
        policy: &KeyPolicy,
        pinned: &Pinned,
        batch: &Batch,
        group: &Group,
        versioning: Option<&Versioning>,
    ) -> Result<Self, Fault> {
        match &pinned.store {
            Some(store) => Self::of_store(policy, &pinned.table, store, batch, group),
            None => Self::new(policy, &pinned.table, batch, group, versioning),
        }
    }

    pub fn new(
        policy: &KeyPolicy,
        table: &TableInfo,
        batch: &Batch,
        group: &Group,
        versioning: Option<&Versioning>,
    ) -> Result<Self, Fault> {
        let current = current(policy, table, group)?;
        let counted = |shape: usize| {
            let rows = &batch.shapes[shape];
            let is_stored = |name: &&String| {
                table.column(name).is_some_and(|column| column.default.is_stored())
            };
            let supplied = rows.fields.iter().map(|field| &field.name).filter(is_stored);
            let distinguishing =
                Derived::new(table, rows).distinguishing(&policy.ignore, current == Current::Final);
            let names = supplied.chain(distinguishing.into_iter().map(|column| &column.name));
            (shape, BTreeSet::from_iter(names.filter(|name| !policy.ignore.contains(name))))
        };
        let shapes = BTreeSet::from_iter(group.rows.iter().map(|row| batch.rows[*row].shape));
        let counted = BTreeMap::from_iter(shapes.into_iter().map(counted));
        let (mut columns, mut blanks, mut computed) = (Vec::new(), Vec::new(), Vec::new());
        let of_engine = versioning.into_iter().flat_map(|found| {
            found.identity.iter().chain(&found.engine_version).chain(&found.deleted)
        });
        for column in &table.columns {
            let is_wanted = (policy.columns.iter().chain(&policy.version).chain(of_engine.clone()))
                .any(|name| *name == column.name)
                || counted.values().any(|names| names.contains(&column.name));
            let (true, Ok(field)) = (is_wanted, Field::new(&column.name, &column.type_name)) else {
                continue;
            };
            match (group.block.position(&field.name), &column.default) {
                (Some(_), _) => {}
                (None, ColumnDefault::None) if !field.data_type.has_state() => {
                    blanks.push((field.clone(), blank(&field)))
                }
                (None, _) => computed.push(field.clone()),
            }
            columns.push(field);
        }
        let places = |(shape, names): (usize, BTreeSet<&String>)| {
            (shape, (0..columns.len()).filter(|at| names.contains(&columns[*at].name)).collect())
        };
        let by_shape = counted.into_iter().map(places).collect();
        Ok(Self {
            columns,
            current,
            by_shape,
            derived: blanks.into_iter().collect(),
            computed,
            through_view: None,
        })
    }

    /// For a `Null` table.
    fn of_store(
        policy: &KeyPolicy,
        table: &TableInfo,
        store: &Store,
        batch: &Batch,
        group: &Group,
    ) -> Result<Self, Fault> {
        let shapes = BTreeSet::from_iter(group.rows.iter().map(|row| batch.rows[*row].shape));
        let counted = |shape: usize| {
            (shape, repeatable_columns(store, table, &batch.shapes[shape], &policy.ignore))
        };
        let counted = BTreeMap::from_iter(shapes.into_iter().map(counted));
        let mut columns = Vec::new();
        for name in policy.columns.iter().chain(&policy.version) {
            let column = store.table.column(name).filter(|_| store.view.columns.contains(name));
            let field = column.and_then(|column| Field::new(name, &column.type_name).ok());
            columns.push(field.ok_or_else(|| {
                Fault::held(format!("no view brings {name:?} to {}", store.name))
            })?);
        }
        for field in counted.values().flatten() {
            columns.extend((!columns.contains(field)).then(|| field.clone()));
        }
        let places = |(shape, own): (&usize, &Vec<Field>)| {
            (*shape, (0..columns.len()).filter(|at| own.contains(&columns[*at])).collect())
        };
        let (by_shape, current) =
            (counted.iter().map(places).collect(), current(policy, &store.table, group)?);
        let (derived, computed) = Default::default();
        Ok(Self {
            columns,
            current,
            by_shape,
            derived,
            computed,
            through_view: Some(policy.columns.clone()),
        })
    }

    /// Any stored row with the key counts as a duplicate.
    pub fn of_key(scheme: &Scheme, batch: &Batch, group: &Group) -> Self {
        let by_shape = group.rows.iter().map(|row| (batch.rows[*row].shape, Vec::new())).collect();
        let (columns, derived, computed) = (scheme.fields.clone(), Block::default(), Vec::new());
        Self { columns, current: Current::Any, by_shape, derived, computed, through_view: None }
    }

    /// Has the server work out the computed columns. Rows can be judged only after this.
    pub async fn derive(
        &mut self,
        name: &TableName,
        pinned: &mut Pinned,
        group: &Group,
    ) -> Result<(), Error> {
        if let Some(key) = &self.through_view {
            self.derived = outputs(name, pinned, group, (key, &self.columns)).await?;
        }
        if self.computed.is_empty() {
            return Ok(());
        }
        let computation = Computation::Derive(&self.computed);
        let answer = Trial { name, client: &group.client, block: &group.block, computation }
            .run(pinned)
            .await?;
        if !same_types(&answer, &Block::new(self.computed.clone())) {
            return Err(Error::NotNow("the table's columns are changing".into()));
        }
        let Block { fields, columns } = std::mem::take(&mut self.derived);
        let computed = self.computed.iter().cloned().zip(answer.columns);
        self.derived = fields.iter().cloned().zip(columns).chain(computed).collect();
        Ok(())
    }

    pub fn keys_per_lookup(&self) -> usize {
        let row_bytes: usize = self.columns.iter().map(|field| blank(field).byte_size()).sum();
        (LOOKUP_BYTES_MAX / row_bytes.max(1)).clamp(1, KEYS_PER_LOOKUP_MAX)
    }
}

fn current(policy: &KeyPolicy, stored: &TableInfo, group: &Group) -> Result<Current, Fault> {
    match &policy.version {
        Some(version) if group.block.position(version).is_none() => {
            Err(Fault::held(format!("rows lack the version column {version:?}")))
        }
        Some(version) => Ok(Current::Highest(version.clone())),
        None if stored.is_replacing() => Ok(Current::Final),
        None => Ok(Current::Any),
    }
}
