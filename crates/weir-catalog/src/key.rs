//! The one check of a key against its table, for the start, a reload, `weir check` and each INSERT.

use weir_columns::DataType;
use weir_delivery::{KeyPolicy, Upsert};
use weir_formats::sql::clauses::{Select, elements, plain_name, redefines};
use weir_upstream::{ColumnDefault, Error, Session, Store, TableInfo, TableName};

/// A table that weir writes to.
pub struct Destination {
    pub name: TableName,
    pub table: TableInfo,
    /// For a `Null` table, where a view stores its rows.
    pub store: Option<Store>,
}

impl Destination {
    pub async fn read(
        session: &mut dyn Session,
        name: &TableName,
        key: Option<&KeyPolicy>,
    ) -> Result<Self, Error> {
        let table = session.describe(name).await?;
        Self::complete(session, name, table, key).await
    }

    pub async fn complete(
        session: &mut dyn Session,
        name: &TableName,
        table: TableInfo,
        key: Option<&KeyPolicy>,
    ) -> Result<Self, Error> {
        let views = if table.is_null() { session.views(name).await? } else { Vec::new() };
        let store = Store::among(&views, key.and_then(|key| key.lookup.as_ref()));
        Ok(Self { name: name.clone(), table, store })
    }

    /// The table that stores the rows.
    pub fn stored(&self) -> (&TableName, &TableInfo) {
        self.store.as_ref().map_or((&self.name, &self.table), |store| (&store.name, &store.table))
    }

    /// Why weir cannot batch its INSERTs, if so.
    pub fn check_engine(&self) -> Result<(), String> {
        match &self.store {
            None if self.table.is_null() => Err(
                "no view of this Null table fills a MergeTree table that weir's account can see"
                    .into(),
            ),
            None if !self.table.is_merge_tree() => {
                Err(format!("its engine is {}", self.table.engine))
            }
            _ => Ok(()),
        }
    }
}

/// What is wrong with a key for this table, if anything.
pub fn check_key(key: &KeyPolicy, destination: &Destination) -> Result<(), String> {
    let table = &destination.table;
    match (&key.lookup, &destination.store) {
        (None, _) if table.is_null() => {
            return Err(
                "a Null table stores no keys: set `lookup` to the table that its view fills".into(),
            );
        }
        (None, _) => destination.check_engine()?,
        (Some(_), _) if !table.is_null() => {
            return Err(format!(
                "`lookup` is for a Null table, and its engine is {}",
                table.engine
            ));
        }
        (Some(lookup), None) => {
            return Err(format!(
                "weir's account sees no view of it that fills a MergeTree table {lookup}"
            ));
        }
        (Some(_), Some(store)) => check_lookup(key, table, store)?,
    }
    for name in key.columns.iter().chain(&key.version) {
        let column = table.column(name).ok_or(format!("the table has no column {name:?}"))?;
        if !matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_)) {
            return Err(format!("the column {name:?} is MATERIALIZED, ALIAS or EPHEMERAL"));
        }
        let data_type = column.type_name.parse::<DataType>().map_err(|error| error.to_string())?;
        if data_type.has_opaque() {
            return Err(format!(
                "the column {name:?} is of the type {}, which cannot be in a key",
                column.type_name
            ));
        }
        let is_time = matches!(
            data_type.non_null(),
            DataType::Int { bytes: ..=8 }
                | DataType::UInt { bytes: ..=8 }
                | DataType::Date
                | DataType::Date32
                | DataType::DateTime { .. }
                | DataType::DateTime64 { .. }
        );
        if key.time.as_ref() == Some(name) && !is_time {
            return Err(format!("time = {name:?} is not a date, a time or an integer"));
        }
    }
    key.upsert.as_ref().map_or(Ok(()), |upsert| check_upsert(key, upsert, table))
}

/// Each key must arrive in the store as it was sent, and in a row of its own.
fn check_lookup(key: &KeyPolicy, table: &TableInfo, store: &Store) -> Result<(), String> {
    let (Store { name: lookup, view, .. }, select) = (store, Select::parse(&store.view.select));
    let plain_type = |table: &TableInfo, name: &str| {
        Some(table.column(name)?.type_name.parse::<DataType>().ok()?.plain().clone())
    };
    for name in key.columns.iter().chain(&key.version).filter(|name| table.column(name).is_some()) {
        let is_stored = store.table.column(name).is_some_and(|column| column.default.is_stored());
        let flaw = if !view.columns.contains(name) || !is_stored {
            "the view does not fill a column of that name"
        } else if redefines(&view.select, name) {
            "the view computes a column of that name"
        } else if plain_type(table, name) != plain_type(&store.table, name) {
            "it has another type there"
        } else {
            continue;
        };
        return Err(format!("the column {name:?} does not reach {lookup} unchanged: {flaw}"));
    }
    if select.aggregates || (store.table.combines_rows() && !store.table.is_replacing()) {
        return Err(format!(
            "{lookup} gets or keeps aggregates, and `lookup` needs a row for each key"
        ));
    }
    let aggregates = |view: &weir_upstream::View| Select::parse(&view.select).aggregates;
    let has_reports =
        store.has_side_views || view.target.iter().flat_map(|target| &target.views).any(aggregates);
    if key.version.is_some() && has_reports && !key.append_views {
        return Err("weir cannot correct the views of a Null table for a higher `version`: set `views = \"append\"`, or insert into the table itself".into());
    }
    Ok(())
}

fn check_upsert(key: &KeyPolicy, upsert: &Upsert, table: &TableInfo) -> Result<(), String> {
    let engine = &table.engine;
    if table.combines_rows() && !table.is_replacing() {
        return Err(format!(
            "`on_conflict` needs a MergeTree or a ReplacingMergeTree, and {engine} combines rows"
        ));
    }
    let sorted =
        Vec::from_iter(elements(&table.sorting_key).iter().filter_map(|text| plain_name(text)));
    if let Some(name) =
        key.columns.iter().find(|name| table.is_replacing() && !sorted.contains(name))
    {
        return Err(format!(
            "{engine} would merge rows of different keys: ORDER BY lacks {name:?}"
        ));
    }
    for column in table
        .columns
        .iter()
        .filter(|column| column.default.is_stored() && !column.default.is_computed())
    {
        let unreadable =
            |error| format!("`on_conflict` must read the column {:?}: {error}", column.name);
        if column.type_name.parse::<DataType>().map_err(unreadable)?.has_state() {
            return Err(format!(
                "`on_conflict` cannot replace the aggregate states of {:?}",
                column.name
            ));
        }
    }
    upsert.deleted.as_ref().map_or(Ok(()), |name| check_deleted(name, table))
}

fn check_deleted(name: &str, table: &TableInfo) -> Result<(), String> {
    let column =
        table.column(name).ok_or(format!("the table has no column {name:?} for `deleted`"))?;
    let data_type = column.type_name.parse::<DataType>().map_err(|error| error.to_string())?;
    if !matches!(
        data_type.non_null(),
        DataType::Int { .. } | DataType::UInt { .. } | DataType::Bool | DataType::String
    ) {
        return Err(format!("deleted = {name:?} is not an integer, a Bool or a String"));
    }
    // A row that leaves the column out must mean the same to weir as to the table.
    let default = column.default.expression().unwrap_or_default();
    let says_no = ["", "0", "false", "NULL"].contains(&default.trim_matches('\''))
        || default.starts_with("defaultValueOfTypeName(");
    if column.default.is_computed() || !says_no {
        return Err(format!(
            "deleted = {name:?} is computed, or has a DEFAULT other than 0 or false"
        ));
    }
    Ok(())
}
