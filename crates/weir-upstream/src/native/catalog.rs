//! Reads what the system tables say of a table.

use weir_columns::Block;
use weir_wire::Code;

use super::session::NativeSession;
use super::sql::is_table;
use crate::{ColumnDefault, ColumnInfo, Error, ReplicaStatus, Session, TableInfo, TableName};

/// A result's cells as text. Every column must have been selected as a `String`.
pub(super) fn texts<const N: usize>(block: &Block) -> Result<Vec<[String; N]>, Error> {
    let columns: &[_; N] = (block.columns[..].try_into())
        .map_err(|_| Error::Protocol("a result has the wrong number of columns".into()))?;
    let cell = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into();
    Ok((0..block.rows()).map(|row| columns.each_ref().map(|of| cell(of.scalar(row)))).collect())
}

pub(super) fn number(text: &str) -> Result<u64, Error> {
    text.parse().map_err(|_| Error::Protocol(format!("{text:?} is not a number")))
}

impl NativeSession {
    pub(super) async fn rows<const N: usize>(
        &mut self,
        expressions: [&str; N],
        from: &str,
    ) -> Result<Vec<[String; N]>, Error> {
        let columns = expressions.map(|expression| format!("toString({expression})")).join(", ");
        texts(&self.select(&format!("SELECT {columns} FROM {from}")).await?)
    }

    async fn row<const N: usize>(
        &mut self,
        expressions: [&str; N],
        from: &str,
    ) -> Result<[String; N], Error> {
        self.rows(expressions, from).await?.pop().ok_or(Error::NoTable)
    }

    pub(super) async fn read_table(&mut self, table: &TableName) -> Result<TableInfo, Error> {
        let from = format!("system.tables WHERE {}", is_table(table, "name"));
        let views = "length(dependencies_table)";
        let wanted = ["uuid", "engine", "engine_full", "partition_key", "sorting_key", views];
        let [uuid, engine, definition, partition_key, sorting_key, views] =
            self.row(wanted, &from).await?;
        let mut info = TableInfo {
            uuid,
            engine,
            partition_key,
            sorting_key,
            time_zone: self.connection.hello.time_zone.clone(),
            columns: self.read_columns(table).await?,
            has_views: number(&views)? > 0,
            remembers_blocks: false,
        };
        info.remembers_blocks = self.remembers_blocks(info.is_replicated(), &definition).await?;
        Ok(info)
    }

    async fn read_columns(&mut self, table: &TableName) -> Result<Vec<ColumnInfo>, Error> {
        let from = format!("system.columns WHERE {}", is_table(table, "table"));
        let rows = self.rows(["name", "type", "default_kind", "default_expression"], &from).await?;
        if rows.is_empty() {
            return Err(Error::NoTable);
        }
        let column = |[name, type_name, kind, expression]: [String; 4]| {
            let default = match kind.as_str() {
                "" => ColumnDefault::None,
                "DEFAULT" => ColumnDefault::Expression(expression),
                "EPHEMERAL" => ColumnDefault::Ephemeral(expression),
                "MATERIALIZED" => ColumnDefault::Materialized(expression),
                _ => ColumnDefault::Alias(expression),
            };
            ColumnInfo { name, type_name, default }
        };
        Ok(rows.into_iter().map(column).collect())
    }

    /// The table's own window counts, then the server's, then ClickHouse's default.
    async fn remembers_blocks(
        &mut self,
        replicated: bool,
        definition: &str,
    ) -> Result<bool, Error> {
        let setting = match replicated {
            true => "replicated_deduplication_window",
            false => "non_replicated_deduplication_window",
        };
        if let Some((_, value)) = definition.rsplit_once(&format!(" {setting} = ")) {
            return Ok(!value.trim_start_matches('\'').starts_with('0'));
        }
        if self.windows.is_none() {
            let from = "system.merge_tree_settings WHERE name LIKE '%deduplication_window'";
            self.windows = Some(match self.rows(["name", "value"], from).await {
                Err(Error::Refused(refusal)) if refusal.code == Code::ACCESS_DENIED => {
                    self.ping().await.map(|()| Vec::new())?
                }
                rows => rows?,
            });
        }
        let mut windows = self.windows.iter().flatten();
        Ok(windows.find(|[name, _]| name == setting).map_or(replicated, |[_, value]| value != "0"))
    }

    pub(super) async fn read_identity(
        &mut self,
        table: &TableName,
        replicated: bool,
    ) -> Result<String, Error> {
        let from = format!("system.tables WHERE {}", is_table(table, "name"));
        let [mut identity] = self.row(["uuid"], &from).await?;
        if replicated {
            let from = format!("system.replicas WHERE {}", is_table(table, "table"));
            identity.extend(self.row(["zookeeper_path"], &from).await?);
        }
        Ok(identity)
    }

    pub(super) async fn read_replica(&mut self, table: &TableName) -> Result<ReplicaStatus, Error> {
        let from = format!("system.replicas WHERE {}", is_table(table, "table"));
        let wanted = [
            "replica_name",
            "zookeeper_path",
            "is_readonly OR is_session_expired",
            "absolute_delay",
            "queue_size",
            // An empty log shows as index 0 with pointer 0.
            "inserts_in_queue + (log_max_index > 0 AND log_pointer <= log_max_index)",
            "total_replicas",
            "active_replicas",
        ];
        let [name, keeper_path, read_only, delay, queue, to_fetch, total, active] =
            self.row(wanted, &from).await?;
        // The server reads its queue before its pointer, so an entry that moves from the log to
        // the queue in between shows in neither. This second look costs Keeper nothing.
        let [to_fetch] = match to_fetch.as_str() {
            "0" => self.row(["inserts_in_queue"], &from).await?,
            _ => [to_fetch],
        };
        Ok(ReplicaStatus {
            name,
            keeper_path,
            read_only: number(&read_only)? != 0,
            delay: number(&delay)?,
            queue: number(&queue)?,
            to_fetch: number(&to_fetch)?,
            total: number(&total)? as usize,
            active: number(&active)? as usize,
        })
    }

    pub(super) async fn read_parts(&mut self, table: &TableName) -> Result<u64, Error> {
        let from = format!(
            "(SELECT count() AS parts FROM system.parts WHERE {} AND active GROUP BY partition)",
            is_table(table, "table")
        );
        self.rows(["max(parts)"], &from).await?.pop().map_or(Ok(0), |[parts]| number(&parts))
    }
}
