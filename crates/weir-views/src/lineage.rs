//! A table's views and their targets, and all else that writes to those targets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_formats::sql::clauses::Select;
use weir_formats::sql::printed::Definition;
use weir_upstream::{Error, TableInfo, TableName};

use crate::server::Server;
use crate::sql::External;
use crate::versions::{Key, Versioning};

/// Gives the key of each table that has one in force.
pub type Keys = Arc<dyn Fn(&TableName) -> Option<Key> + Send + Sync>;

pub(crate) struct View {
    pub name: TableName,
    /// Empty if weir's account may not see it.
    pub text: String,
    pub select: Select,
    pub columns: Vec<String>,
    /// `None` if an INSERT does not run it, or its query is hidden.
    pub source: Option<TableName>,
    pub target: TableName,
}

pub struct Lineage {
    pub root: TableName,
    pub(crate) views: Vec<View>,
    /// The root's targets, each after those that it reads.
    pub(crate) targets: Vec<TableName>,
    /// The root, its targets and what those read, as far as weir's account may see them.
    pub(crate) tables: BTreeMap<TableName, TableInfo>,
    pub(crate) keys: Keys,
}

impl Lineage {
    pub async fn read(server: &Server, root: &TableName, keys: Keys) -> Result<Self, Error> {
        let wanted =
            ["database", "name", TableName::INNER_TABLE, "as_select", "create_table_query"];
        let from = "FROM system.tables WHERE engine = 'MaterializedView' ORDER BY database, name";
        let rows = server.texts(wanted, from, &External::new()).await?;
        let views = Vec::from_iter(rows.into_iter().map(View::new));
        let (targets, tables) = Default::default();
        let mut lineage = Self { root: root.clone(), views, targets, tables, keys };
        lineage.targets = lineage.downstream();
        let mut session = server.session().await?;
        for name in lineage.sources().into_iter().chain(lineage.targets.clone()) {
            if lineage.tables.contains_key(&name) {
                continue;
            }
            match session.describe(&name).await {
                Err(Error::NoTable) if name != *root => {}
                table => drop(lineage.tables.insert(name, table?)),
            }
        }
        Ok(lineage)
    }

    fn downstream(&self) -> Vec<TableName> {
        let (mut reached, mut next) = (vec![&self.root], 0);
        while let Some(source) = reached.get(next).copied() {
            for view in self.readers(source) {
                if !reached.contains(&&view.target) {
                    reached.push(&view.target);
                }
            }
            next += 1;
        }
        let mut targets = Vec::from_iter(reached.into_iter().skip(1).cloned());
        // A table has more ancestors than each of its ancestors.
        targets.sort_by_cached_key(|target| self.ancestors(target).len());
        targets
    }

    /// The tables whose rows reach this one.
    pub(crate) fn ancestors(&self, table: &TableName) -> BTreeSet<&TableName> {
        let (mut found, mut unexplored) = (BTreeSet::new(), vec![table.clone()]);
        while let Some(table) = unexplored.pop() {
            let sources = self.writers(&table).filter_map(|view| view.source.as_ref());
            unexplored.extend(sources.filter(|source| found.insert(*source)).cloned());
        }
        found
    }

    /// Every table whose INSERTs reach one of the root's targets.
    pub fn sources(&self) -> Vec<TableName> {
        let others = self.targets.iter().flat_map(|target| self.ancestors(target));
        BTreeSet::from_iter(others.chain([&self.root])).into_iter().cloned().collect()
    }

    pub(crate) fn replicated(&self) -> Vec<TableName> {
        self.tables
            .iter()
            .filter(|(_, table)| table.is_replicated())
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn writers(&self, table: &TableName) -> impl Iterator<Item = &View> + use<'_> {
        let table = table.clone();
        self.views.iter().filter(move |view| view.target == table)
    }

    pub(crate) fn readers(&self, table: &TableName) -> impl Iterator<Item = &View> + use<'_> {
        let table = table.clone();
        self.views.iter().filter(move |view| view.source.as_ref() == Some(&table))
    }

    pub fn root_table(&self) -> &TableInfo {
        &self.tables[&self.root]
    }

    pub fn versioning(&self, table: &TableName) -> Option<Versioning> {
        Versioning::of(self.tables.get(table)?, &(self.keys)(table)?)
    }

    pub(crate) fn is_null(&self, table: &TableName) -> bool {
        self.tables.get(table).is_some_and(|table| table.engine == "Null")
    }

    /// The tables that a recomputation of the target reads.
    pub(crate) fn inputs(&self, target: &TableName) -> BTreeSet<&TableName> {
        let sources = self.writers(target).filter_map(|view| view.source.as_ref());
        let stored = |source| match self.is_null(source) {
            true => self.inputs(source),
            false => BTreeSet::from([source]),
        };
        sources.flat_map(stored).collect()
    }

    /// The name of the table in which a partition of this one is built anew. A view's inner table
    /// goes by the view.
    pub(crate) fn spare(&self, table: &TableName) -> TableName {
        let owner = self.writers(table).next().filter(|_| table.name.starts_with(".inner"));
        let name = owner.map_or(&table.name, |view| &view.name.name);
        TableName::new(&table.database, &format!("_weir_{name}"))
    }
}

impl View {
    fn new([database, name, inner, text, created]: [String; 5]) -> Self {
        let Definition { columns, target, .. } = Definition::parse(&created);
        let (name, select) = (TableName { database, name }, Select::parse(&text));
        let target = target.map(|(database, name)| TableName { database, name });
        let is_refreshed = created.strip_suffix(&text).unwrap_or(&created).contains(" REFRESH ");
        let source = select.tables.first().filter(|_| !is_refreshed);
        let source = source.map(|(database, name)| TableName::new(database, name));
        let target = target.unwrap_or_else(|| TableName::new(&name.database, &inner));
        Self { name, text, select, columns, source, target }
    }
}
