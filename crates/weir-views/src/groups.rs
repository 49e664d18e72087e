//! A report's groups: the values of its sorting key and its partition key.

use std::collections::{BTreeMap, BTreeSet};

use weir_columns::Block;
use weir_formats::sql::clauses::elements;
use weir_upstream::{Error, TableInfo, TableName};

use crate::lineage::Lineage;
use crate::server::Server;
use crate::sql::{External, Member, is_in, is_in_by_index, list, text_at};

/// The most groups that are held in memory at once.
pub(crate) const GROUPS_MAX: usize = 500_000;
const GROUPS_TABLE: &str = "_weir_groups";

/// A table that views write to.
pub(crate) struct Target<'a> {
    pub lineage: &'a Lineage,
    pub name: &'a TableName,
    pub table: &'a TableInfo,
    /// The expressions that tell its groups apart.
    pub elements: Vec<String>,
}

/// A column for each of a target's elements, and last the id of the partition.
#[derive(Clone, Default)]
pub(crate) struct Groups(pub Block);

/// Some of a target's rows.
#[derive(Clone)]
pub(crate) struct Filter {
    pub condition: String,
    pub tables: External,
}

impl<'a> Target<'a> {
    pub fn new(lineage: &'a Lineage, name: &'a TableName) -> Self {
        let table = &lineage.tables[name];
        let mut all = elements(&table.sorting_key);
        for element in elements(&table.partition_key) {
            if !all.contains(&element) {
                all.push(element);
            }
        }
        Self { lineage, name, table, elements: all }
    }

    /// The columns of [`Groups`], for a SELECT from the target's rows.
    pub fn group_values(&self) -> String {
        let id = match elements(&self.table.partition_key).join(", ") {
            key if key.is_empty() => "materialize('all')".into(),
            key => format!("_CAST(partitionId({key}), 'String')"),
        };
        list(self.elements.iter().chain([&id]).enumerate(), |(at, text)| {
            format!("identity({text}) AS _weir_g{at}")
        })
    }

    pub fn group_names(&self) -> String {
        list(0..=self.elements.len(), |at| format!("_weir_g{at}"))
    }

    /// The groups of some rows in the target's columns. There are more than [`GROUPS_MAX`] if the
    /// list is cut short.
    pub async fn groups_of(
        &self,
        server: &Server,
        rows: &str,
        tables: &External,
    ) -> Result<Groups, Error> {
        let (values, limit) = (self.group_values(), GROUPS_MAX + 1);
        let sql = format!("SELECT DISTINCT {values} FROM ({rows}) LIMIT {limit}");
        server.select(&sql, tables).await.map(Groups)
    }

    /// The rows of these groups.
    pub fn within(&self, groups: &Groups) -> Filter {
        groups.filter(is_in_by_index(&self.members(groups), GROUPS_TABLE))
    }

    /// The rows of all other groups.
    pub fn outside(&self, groups: &Groups) -> Filter {
        groups.filter(format!("NOT {}", is_in(&self.members(groups), GROUPS_TABLE)))
    }

    fn members(&self, groups: &Groups) -> Vec<Member> {
        let member = |(text, field): (&String, &weir_columns::Field)| Member {
            expression: text.clone(),
            column: field.name.clone(),
            is_nullable: field.type_name.contains("Nullable("),
        };
        self.elements.iter().zip(groups.0.fields.iter()).map(member).collect()
    }
}

impl Groups {
    pub fn len(&self) -> usize {
        self.0.rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn append(&mut self, more: &Self) {
        match self.is_empty() {
            true => self.0 = more.0.clone(),
            false if more.is_empty() => {}
            false => self.0.append(&more.0),
        }
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        Self(self.0.take(rows))
    }

    /// The groups of each partition, by its id.
    pub fn by_partition(&self) -> BTreeMap<String, Self> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for row in 0..self.len() {
            rows.entry(text_at(&self.0, self.0.columns.len() - 1, row)).or_default().push(row);
        }
        rows.into_iter().map(|(id, rows)| (id, self.take(&rows))).collect()
    }

    /// Those that are not among `others`, which have the same types.
    pub fn without(&self, others: &Self) -> Self {
        let is_among = others.membership(self);
        self.take(&Vec::from_iter((0..self.len()).filter(|row| !is_among[*row])))
    }

    /// For each of `others`, whether it is among these.
    pub fn membership(&self, others: &Self) -> Vec<bool> {
        let own = BTreeSet::from_iter((0..self.len()).map(|row| self.bytes(row)));
        (0..others.len()).map(|row| own.contains(&others.bytes(row))).collect()
    }

    fn bytes(&self, row: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.columns.iter().for_each(|column| column.write_cell(row, &mut bytes));
        bytes
    }

    fn filter(&self, condition: String) -> Filter {
        Filter { condition, tables: vec![(GROUPS_TABLE.into(), self.0.clone())] }
    }
}

impl Filter {
    pub fn plain(condition: String) -> Self {
        Self { condition, tables: External::new() }
    }

    /// The tables of the filter, and those that the rest of a query reads.
    pub fn tables_with(&self, others: &External) -> External {
        [&self.tables[..], others].concat()
    }
}
