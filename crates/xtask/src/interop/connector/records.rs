//! Rows of the events table as the values of Kafka records.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};
use weir_testbed::ClickHouse;
use weir_testbed::events::{Event, Format};

/// A row by column name. A column that is absent takes its DEFAULT.
pub type Row = Map<String, Value>;

/// The event's row, within what Connect can carry: it has no unsigned 64-bit integer.
pub fn row(event: &Event) -> Result<Row> {
    let json = Format::JsonEachRow.encode(std::slice::from_ref(event));
    let mut row: Row = serde_json::from_slice(&json)?;
    let uid = row["provider_uid"].as_u64().context("provider_uid is not an integer")?;
    row["provider_uid"] = json!(uid >> 1);
    Ok(row)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// The connector sends JSONEachRow.
    Schemaless,
    /// The connector sends RowBinaryWithDefaults.
    WithSchema,
    /// The connector sends the strings as they are.
    Csv,
}

impl Encoding {
    pub const ALL: [Self; 3] = [Self::Schemaless, Self::WithSchema, Self::Csv];

    pub fn name(self) -> &'static str {
        match self {
            Self::Schemaless => "schemaless JSON",
            Self::WithSchema => "JSON with schema",
            Self::Csv => "CSV strings",
        }
    }

    pub fn settings(self) -> Vec<(&'static str, &'static str)> {
        let json = ("value.converter", "org.apache.kafka.connect.json.JsonConverter");
        match self {
            Self::Schemaless => vec![json, ("value.converter.schemas.enable", "false")],
            Self::WithSchema => vec![json, ("value.converter.schemas.enable", "true")],
            Self::Csv => vec![
                ("value.converter", "org.apache.kafka.connect.storage.StringConverter"),
                ("customInsertFormat", "true"),
                ("insertFormat", "csv"),
            ],
        }
    }

    pub fn encode(self, layout: &Layout, row: &Row) -> Result<String> {
        Ok(match self {
            Self::Schemaless => serde_json::to_string(row)?,
            Self::WithSchema => {
                let (schema, payload) = (&layout.schema, serde_json::to_string(row)?);
                format!(r#"{{"schema":{schema},"payload":{payload}}}"#)
            }
            Self::Csv => {
                let cells = layout.columns.iter().map(|column| csv_cell(row.get(column)));
                cells.collect::<Vec<_>>().join(",")
            }
        })
    }
}

/// A table's columns in order, and the Connect schema that matches them.
pub struct Layout {
    columns: Vec<String>,
    schema: String,
}

impl Layout {
    pub fn of(server: &ClickHouse, table: &str) -> Result<Self> {
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for line in server.query(&format!("DESCRIBE TABLE {table}")).lines() {
            let mut cells = line.split('\t');
            let (name, kind) = cells.next().zip(cells.next()).context("a column has no type")?;
            fields.push(field(name, kind)?);
            columns.push(name.to_owned());
        }
        Ok(Self { columns, schema: json!({ "type": "struct", "fields": fields }).to_string() })
    }
}

/// Every field is optional, so that a record can omit a column or be wrong about one.
fn field(name: &str, kind: &str) -> Result<Value> {
    let mut field = match kind.trim_start_matches("Nullable(").trim_end_matches(')') {
        "String" => json!({ "type": "string" }),
        "Int8" => json!({ "type": "int8" }),
        "Int32" => json!({ "type": "int32" }),
        "UInt32" | "UInt64" | "DateTime" => json!({ "type": "int64" }),
        "Decimal(20, 8" => json!({
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": { "scale": "8" },
        }),
        _ => bail!("no Connect type for {kind}"),
    };
    field["field"] = json!(name);
    field["optional"] = json!(true);
    Ok(field)
}

fn csv_cell(value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::Null) => r"\N".to_owned(),
        Some(Value::String(text)) => format!("\"{}\"", text.replace('"', "\"\"")),
        Some(number) => number.to_string(),
    }
}

/// Rows that a scenario produces at a time: 20 for each partition.
pub const WAVE: usize = 160;
