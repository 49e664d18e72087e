//! ClickHouse's word that a client may insert into a table, with the schema that it was given for.

use std::sync::Arc;

use weir_formats::sql::Columns;
use weir_upstream::{Error, TableInfo, TableName, quote_name};

use super::caller::{Caller, Manners};
use super::profile::clause;
use super::schema::{Obstacle, Schema};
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
    /// How delivery had last seen the table when this was asked for.
    seen: Option<Arc<TableInfo>>,
}

impl Permit {
    pub async fn ask(
        proxy: &Proxy,
        caller: &mut dyn Caller,
        (name, columns): (&TableName, &Columns),
        settings: &[(&str, &str)],
    ) -> Result<Self, Refusal> {
        let seen = last_seen(proxy, name);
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
            Ok::<_, Error>((table, schema))
        };
        match described.await {
            Ok((table, schema)) => Ok(Self { manners, table: Some(table), schema, seen }),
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
        let now = last_seen(proxy, name);
        now.as_deref() == self.table.as_ref() || now == self.seen
    }
}

fn last_seen(proxy: &Proxy, name: &TableName) -> Option<Arc<TableInfo>> {
    proxy.tables.get(name)?.table.last_seen()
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
