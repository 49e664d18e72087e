//! What weir's own account may do. It is tried out, so roles and profiles count too.

use std::time::Duration;

use weir_columns::DataType;
use weir_upstream::{ColumnDefault, Error, Insert, TableInfo, TableName, quote_name};
use weir_wire::Code;

use super::report::{Findings, Promise};
use crate::shard::Shard;

const TOPIC: &str = "grants";
/// Each with a column that weir reads, and what happens without it. Delivery needs the first.
const SYSTEM_TABLES: [(&str, &str, &str); 4] = [
    ("processes", "query_id", "rows that must be looked up wait for ever"),
    ("parts", "active", "weir cannot slow down when parts pile up"),
    ("macros", "substitution", "weir tells replicas apart by their display names alone"),
    ("merge_tree_settings", "value", "weir assumes ClickHouse's default deduplication windows"),
];

pub struct Grants<'a> {
    pub shard: &'a Shard,
    pub user: &'a str,
}

impl Grants<'_> {
    pub async fn check_system(&self, findings: &mut Findings) {
        for (name, column, otherwise) in SYSTEM_TABLES {
            let sql = format!("SELECT {column} FROM system.{name} LIMIT 0");
            let read = async |server: &str| self.shard.session(server).await?.select(&sql).await;
            let Some(refusal) = self.first_failure(read).await else { continue };
            let message = format!("system.{name} cannot be read, so {otherwise}. {refusal}");
            let fix = self.grant("SELECT", &format!("system.{name}"));
            match name == SYSTEM_TABLES[0].0 {
                true => findings.fault(TOPIC, message).fix(fix).affects(&[Promise::Kept]),
                false => drop(findings.warning(TOPIC, message).fix(fix)),
            }
        }
        findings.otherwise_ok(TOPIC, format!("{} can read the system tables", self.user));
    }

    pub async fn check_table(&self, table: &TableName, info: &TableInfo, findings: &mut Findings) {
        let insert = async |server: &str| self.insert_nothing(server, table, info).await;
        if let Some(refusal) = self.first_failure(insert).await {
            findings
                .fault(TOPIC, format!("an INSERT is refused, so rows would be held. {refusal}"))
                .fix(self.grant("INSERT", &table.quoted()))
                .affects(&[Promise::Kept]);
        }
        let columns = Vec::from_iter(stored(info).map(quote_name)).join(", ");
        // Selecting the values themselves could fail on a type that weir does not decode.
        let sql = format!("SELECT ignore({columns}) FROM {} LIMIT 0", table.quoted());
        let read = async |server: &str| self.shard.session(server).await?.select(&sql).await;
        if let Some(refusal) = self.first_failure(read).await {
            findings
                .fault(TOPIC, format!("stored rows cannot be looked up. {refusal}"))
                .fix(self.grant("SELECT", &table.quoted()))
                .affects(&[Promise::Kept]);
        } else if self.shard.has_row_policy(table).await {
            findings
                .fault(TOPIC, format!("a row policy may hide stored keys from {}", self.user))
                .fix(format!("exempt {} from the table's row policies", self.user))
                .affects(&[Promise::Once]);
        }
        let database = format!("{}.*", quote_name(&table.database));
        if self.lacks_show(&table.database).await {
            findings
                .warning(
                    TOPIC,
                    "weir may not see the table's views, or report those that miss rows",
                )
                .fix(self.grant("SHOW TABLES, SHOW COLUMNS", &database));
        }
        findings.otherwise_ok(TOPIC, format!("{} can insert and look rows up", self.user));
    }

    /// Opens an INSERT as delivery does, and ends it with no block. Its query id is not one that a
    /// serving weir waits for.
    async fn insert_nothing(
        &self,
        server: &str,
        table: &TableName,
        info: &TableInfo,
    ) -> Result<(), Error> {
        let decodable = |name: &&str| {
            info.column(name).is_some_and(|column| column.type_name.parse::<DataType>().is_ok())
        };
        let insert = Insert {
            query_id: format!("weir-check:{:016x}", fastrand::u64(..)),
            columns: stored(info).filter(decodable).map(str::to_owned).collect(),
            token: String::new(),
            client: Default::default(),
            keeper_retries: 0,
            copies: 1,
            ignore_view_errors: false,
            life: Duration::from_secs(10),
        };
        if insert.columns.is_empty() {
            return Ok(());
        }
        let mut session = self.shard.session(server).await?;
        session.open(table, &insert).await?;
        session.finish(None).await
    }

    /// Without these grants nothing fails, and views are only hidden.
    async fn lacks_show(&self, database: &str) -> bool {
        let database = quote_name(database);
        let check = format!("CHECK GRANT SHOW TABLES, SHOW COLUMNS ON {database}.*");
        if let Some(answer) = self.shard.try_anywhere(&check).await {
            return answer.rows() == 1 && answer.columns[0].integer(0, false) == Some(0);
        }
        // 24.8 has no CHECK GRANT. It denies a DESCRIBE before it looks for the table.
        let Ok(mut session) = self.shard.session(&self.shard.names[0]).await else { return false };
        let described = session.select(&format!("DESCRIBE {database}.`weir check`")).await;
        described.is_err_and(|error| error.code() == Some(Code::ACCESS_DENIED))
    }

    async fn first_failure<T>(
        &self,
        attempt: impl AsyncFn(&str) -> Result<T, Error>,
    ) -> Option<String> {
        for server in &self.shard.names {
            if let Err(error) = attempt(server).await {
                return Some(format!("On {server}: {error}"));
            }
        }
        None
    }

    fn grant(&self, privilege: &str, table: &str) -> String {
        format!("GRANT {privilege} ON {table} TO {}", quote_name(self.user))
    }
}

/// The columns that an INSERT can name and a SELECT can read.
fn stored(info: &TableInfo) -> impl Iterator<Item = &str> {
    let columns = info.columns.iter();
    columns
        .filter(|column| {
            matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_))
        })
        .map(|column| column.name.as_str())
}
