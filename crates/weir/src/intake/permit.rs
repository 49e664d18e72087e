//! ClickHouse's word that a client may insert into a table, with the schema that it was given for.

use std::sync::{Arc, Mutex};

use weir_formats::sql::{Columns, Insert};
use weir_upstream::{ColumnDefault, ColumnInfo, Error, TableInfo, TableName, quote_name};

use super::caller::{Caller, Manners, stand_in};
use super::profile::clause;
use super::row_rights::RowRights;
use super::schema::{Obstacle, Schema};
use crate::cache::lock;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// A read-only table, too many parts, too few replicas, an unfinished quorum, Keeper. The server
/// raises them after it has checked access, and the journal is there to wait them out.
const WRITE_CODES: [i32; 6] = [242, 252, 285, 286, 319, 999];

pub struct Permit {
    pub manners: Manners,
    /// `None` if weir's own account cannot see the table.
    pub table: Option<TableInfo>,
    pub schema: Result<Schema, Obstacle>,
    /// How delivery had last seen the table when this was asked for, or last found to hold.
    seen: Mutex<Option<Arc<TableInfo>>>,
}

impl Permit {
    pub async fn ask(
        proxy: &Proxy,
        caller: &mut dyn Caller,
        (name, columns): (&TableName, &Columns),
        settings: &[(&str, &str)],
    ) -> Result<Self, Refusal> {
        let seen = Mutex::new(last_seen(proxy, name));
        let manners = match caller.insert_nothing(&head(&name.quoted(), columns, settings)).await {
            Err(refusal) if WRITE_CODES.contains(&refusal.code().0) => Manners::default(),
            other => other?,
        };
        let described = async {
            let mut session = proxy.cluster.any().await?;
            let table = session.describe(name).await?;
            let config = proxy.config.table(name);
            let key = config.policy.key.as_ref();
            let schema = Schema::new(&mut *session, &table, columns, key).await?;
            let rights = match RowRights::read(&mut *session, name, &table).await {
                Err(Error::Refused(why)) if !Refusal::from(why.clone()).is_outage() => {
                    tracing::debug!(table = %name, "its views and DEFAULTs cannot be read: {why}");
                    RowRights::default()
                }
                rights => rights?,
            };
            Ok::<_, Error>((table, schema, rights))
        };
        match described.await {
            Ok((table, mut schema, rights)) => {
                if let Ok(schema) = &mut schema {
                    rights.check(caller, schema).await?;
                }
                Ok(Self { manners, table: Some(table), schema, seen })
            }
            Err(Error::NoTable) if proxy.config.table(name).policy.key.is_none() => {
                let schema = Err(Obstacle::new("account", Error::NoTable.to_string()));
                Ok(Self { manners, table: None, schema, seen })
            }
            // This is no fault of the client's, so it gets a code that it retries.
            Err(error) => {
                Err(Refusal::unreachable(format!("its own account cannot read {name}: {error}")))
            }
        }
    }

    /// False once delivery, which looks at every batch, has found the table changed.
    pub fn matches_delivery(&self, proxy: &Proxy, name: &TableName) -> bool {
        let (now, mut seen) = (last_seen(proxy, name), lock(&self.seen));
        let matches = now == *seen || now.as_deref() == self.table.as_ref();
        if matches {
            // Until the next batch, comparing the two pointers is then enough.
            *seen = now;
        }
        matches
    }

    /// Roughly. Each column is in the table, the layout, the header and the server's description.
    pub fn bytes(&self) -> usize {
        let bytes = |column: &ColumnInfo| {
            let default = match &column.default {
                ColumnDefault::Expression(text) | ColumnDefault::Ephemeral(text) => text.len(),
                _ => 0,
            };
            4 * (size_of::<ColumnInfo>() + column.name.len() + column.type_name.len() + default)
        };
        self.table.iter().flat_map(|table| &table.columns).map(bytes).sum()
    }
}

fn last_seen(proxy: &Proxy, name: &TableName) -> Option<Arc<TableInfo>> {
    proxy.tables.get(name)?.table.last_seen()
}

/// The INSERT's `SETTINGS` clause, as weir's questions repeat it.
pub fn own_settings(insert: &Insert) -> Vec<(&str, &str)> {
    let settings = insert.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    settings
        .map(|(name, value)| (name, stand_in(name, value.as_bytes()).unwrap_or(value)))
        .collect()
}

/// An INSERT up to its data. `table` is quoted.
pub fn head(table: &str, columns: &Columns, settings: &[(&str, &str)]) -> String {
    let list =
        |names: &[String]| names.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ");
    let columns = match columns {
        Columns::All | Columns::Pattern => String::new(),
        Columns::Named(names) => format!(" ({})", list(names)),
        Columns::Except(names) => format!(" (* EXCEPT ({}))", list(names)),
    };
    format!("INSERT INTO {table}{columns}{}", clause(settings.iter().copied()))
}
