//! The columns on which a group's rows are compared with the stored rows of their keys.

use std::collections::{BTreeMap, BTreeSet};

use weir_columns::{Block, Field};
use weir_upstream::{ColumnDefault, Computation, Current, Error, Pinned, TableInfo, TableName};
use weir_views::Versioning;

use super::keys::Scheme;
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
}

impl Compared {
    pub fn new(
        policy: &KeyPolicy,
        table: &TableInfo,
        batch: &Batch,
        group: &Group,
        versioning: Option<&Versioning>,
    ) -> Result<Self, Fault> {
        let current = match &policy.version {
            Some(version) if group.block.position(version).is_none() => {
                return Err(Fault::held(format!("rows lack the version column {version:?}")));
            }
            Some(version) => Current::Highest(version.clone()),
            None if table.is_replacing() => Current::Final,
            None => Current::Any,
        };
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
                (None, ColumnDefault::None) => blanks.push((field.clone(), blank(&field))),
                (None, _) => computed.push(field.clone()),
            }
            columns.push(field);
        }
        let places = |(shape, names): (usize, BTreeSet<&String>)| {
            (shape, (0..columns.len()).filter(|at| names.contains(&columns[*at].name)).collect())
        };
        let by_shape = counted.into_iter().map(places).collect();
        Ok(Self { columns, current, by_shape, derived: blanks.into_iter().collect(), computed })
    }

    /// Any stored row with the key counts as a duplicate.
    pub fn of_key(scheme: &Scheme, batch: &Batch, group: &Group) -> Self {
        let by_shape = group.rows.iter().map(|row| (batch.rows[*row].shape, Vec::new())).collect();
        let (columns, derived, computed) = (scheme.fields.clone(), Block::default(), Vec::new());
        Self { columns, current: Current::Any, by_shape, derived, computed }
    }

    /// Has the server work out the computed columns. Rows can be judged only after this.
    pub async fn derive(
        &mut self,
        name: &TableName,
        pinned: &mut Pinned,
        group: &Group,
    ) -> Result<(), Error> {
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
