//! The columns that an INSERT fills, and what its omitted cells get.

use weir_columns::{Column, Field};
use weir_delivery::{KeyPolicy, Upsert};
use weir_formats::{Fill, Layout};
use weir_upstream::{ClientContext, ColumnDefault, ColumnInfo, Error, Session, TableInfo};

use super::defaults::{fills, is_literal, needed_by};
use super::fallback::{Fallback, FallbackReason};

pub struct Schema {
    pub layout: Layout,
    /// For each of the layout's columns.
    pub defaults: Vec<DefaultClause>,
    /// The key columns, without the version.
    pub key: Vec<String>,
    /// The key columns and the version.
    pub identifying: Vec<String>,
    /// Those, and the others whose DEFAULTs cannot be left to delivery.
    pub pinned: Vec<String>,
    /// The columns that every row must have a value for when it is acknowledged.
    pub required: Vec<String>,
    /// Those of them that the INSERT does not name, each with its one constant value.
    pub implied: Vec<(Field, Column)>,
    /// Those whose DEFAULT cannot be computed as for the client, each with the reason.
    pub unrepeatable: Vec<(String, Fallback)>,
    /// Columns that the INSERT does not name, and that are in the key or feed its DEFAULTs. Only
    /// the server can work them out, and their values must be the ones that the key was made of.
    pub derived: Vec<Field>,
    /// The columns that the INSERT names and that feed the key's DEFAULTs.
    pub key_sources: Vec<String>,
    /// The columns that the INSERT does not name, and that a DEFAULT in a parse may need.
    pub unlisted: Vec<ColumnInfo>,
    pub upsert: Option<Upsert>,
    /// Under `on_conflict`, the key and version columns that no default may stand in for.
    pub mandatory: Vec<String>,
}

pub enum DefaultClause {
    None,
    Constant(String, Column),
    Deferred(String),
}

impl DefaultClause {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Constant(text, _) | Self::Deferred(text) => Some(text),
        }
    }
}

impl Schema {
    pub async fn new(
        session: &mut dyn Session,
        table: &TableInfo,
        (listed, pinned): (&[&ColumnInfo], &[&ColumnInfo]),
        key: Option<&KeyPolicy>,
        client: &ClientContext,
    ) -> Result<Result<Self, Fallback>, Error> {
        let identifying = key.iter().flat_map(|key| key.columns.iter().chain(&key.version));
        let identifying = Vec::from_iter(identifying.filter_map(|name| table.column(name)));
        let others = pinned.iter().filter(|column| !identifying.contains(column));
        let pinned = Vec::from_iter(identifying.iter().chain(others).copied());
        let unlisted = pinned.iter().filter(|column| !listed.contains(column));
        let columns = Vec::from_iter(listed.iter().chain(unlisted).copied());
        let fields = match columns.iter().map(|column| field(column)).collect::<Result<Vec<_>, _>>()
        {
            Ok(fields) => fields,
            Err(fallback) => return Ok(Err(fallback)),
        };
        let mut fills = fills(session, &columns, &fields, client).await?;
        let unlisted_fills = fills.split_off(listed.len());
        let names = |columns: &[&ColumnInfo]| {
            Vec::from_iter(columns.iter().map(|column| column.name.clone()))
        };
        let mut schema = Self {
            defaults: listed
                .iter()
                .zip(&fills)
                .map(|(column, fill)| default_clause(column, fill))
                .collect(),
            layout: Layout::new(fields[..listed.len()].into(), fills, &table.time_zone),
            key: key.map(|key| key.columns.clone()).unwrap_or_default(),
            required: names(&pinned),
            pinned: names(&pinned),
            identifying: names(&identifying),
            implied: Vec::new(),
            unrepeatable: Vec::new(),
            derived: Vec::new(),
            key_sources: Vec::new(),
            unlisted: Vec::new(),
            upsert: key.and_then(|key| key.upsert.clone()),
            mandatory: Vec::new(),
        };
        fields[listed.len()..]
            .iter()
            .zip(unlisted_fills)
            .for_each(|(field, fill)| schema.imply(field, fill));
        key.inspect(|key| schema.layout.set_key(&key.columns, key.version.as_ref()));
        if let (Some(key), Some(Upsert { merges, .. })) = (key, schema.upsert.clone()) {
            // In a partial row, a key's DEFAULT could read a column that was left out.
            let is_mandatory = |column: &&&ColumnInfo| {
                column.default == ColumnDefault::None
                    || (merges && key.columns.contains(&column.name))
            };
            schema.mandatory =
                identifying.iter().filter(is_mandatory).map(|column| column.name.clone()).collect();
            let is_among = |names: &[String], name: &str| names.iter().any(|other| other == name);
            schema.layout.report_omissions(|name| {
                is_among(&schema.mandatory, name)
                    || (merges && !is_among(&schema.identifying, name))
            });
        }
        schema.note_unlisted(table, listed, &columns);
        Ok(schema.note_key_sources(&needed_by(table, &pinned), listed).map(|()| schema))
    }

    fn imply(&mut self, field: &Field, fill: Fill) {
        let mut value = Column::new(&field.data_type);
        match fill {
            Fill::TypeDefault => value.push_default(&field.data_type),
            Fill::Constant(constant) => value = constant,
            Fill::Deferred => return self.derived.push(field.clone()),
        }
        self.implied.push((field.clone(), value));
    }

    fn note_unlisted(&mut self, table: &TableInfo, listed: &[&ColumnInfo], filled: &[&ColumnInfo]) {
        for column in filled.iter().copied().chain(needed_by(table, filled)) {
            if !listed.contains(&column) && !self.unlisted.contains(column) {
                self.unlisted.push(column.clone());
            }
        }
    }

    fn note_key_sources(
        &mut self,
        sources: &[&ColumnInfo],
        listed: &[&ColumnInfo],
    ) -> Result<(), Fallback> {
        for column in sources {
            if listed.contains(column) {
                self.key_sources.push(column.name.clone());
            } else if matches!(&column.default, ColumnDefault::Expression(text) if !is_literal(text))
                && !self.pinned.contains(&column.name)
            {
                self.derived.push(field(column)?);
            }
        }
        Ok(())
    }

    pub fn merges(&self) -> bool {
        self.upsert.as_ref().is_some_and(|upsert| upsert.merges)
    }

    /// A pinned column that the INSERT does not name, and that only the server can work out.
    pub fn derived_key(&self) -> Option<&Field> {
        self.derived.iter().find(|field| self.pinned.contains(&field.name))
    }
}

fn field(column: &ColumnInfo) -> Result<Field, Fallback> {
    // The catalog puts this character for bytes that are not UTF-8.
    let texts = [&column.name, &column.type_name, column.default.expression().unwrap_or_default()];
    if texts.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
        let detail = format!("the definition of the column {:?} is not UTF-8", column.name);
        return Err(Fallback::new(FallbackReason::Type, detail));
    }
    Field::new(&column.name, &column.type_name).map_err(|error| {
        Fallback::new(FallbackReason::Type, format!("column {:?}: {error}", column.name))
    })
}

fn default_clause(column: &ColumnInfo, fill: &Fill) -> DefaultClause {
    match (column.default.expression(), fill) {
        (Some(text), Fill::Constant(value)) => DefaultClause::Constant(text.into(), value.clone()),
        (Some(text), _) => DefaultClause::Deferred(text.into()),
        (None, _) => DefaultClause::None,
    }
}
