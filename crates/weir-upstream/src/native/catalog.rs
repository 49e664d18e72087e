//! Reads what the system tables say of a table.

use weir_formats::sql::printed::Definition;
use weir_wire::Code;

use super::session::NativeSession;
use crate::delete::Mutations;
use crate::error::Error;
use crate::part::{Part, PartName};
use crate::quote::quote_text;
use crate::session::{ReplicaStatus, Session};
use crate::table::{ColumnDefault, ColumnInfo, TableInfo, TableName, Target, View};
use crate::text::{number, select_text};

/// The least that any supported version has by default.
const REPLICATED_WINDOW: u64 = 1000;
const CASCADE_DEPTH_MAX: usize = 8;

const KNOWN_TABLES_MAX: usize = 256;

/// A table's columns, with the `CREATE` statement that was read just before them.
#[derive(Clone)]
pub(super) struct KnownColumns {
    definition: String,
    columns: Vec<ColumnInfo>,
    is_confirmed: bool,
}

impl NativeSession {
    pub(super) async fn rows<const N: usize>(
        &mut self,
        expressions: [&str; N],
        from: &str,
    ) -> Result<Vec<[String; N]>, Error> {
        select_text(self, expressions, &format!("FROM {from}"), None).await
    }

    async fn row<const N: usize>(
        &mut self,
        expressions: [&str; N],
        from: &str,
    ) -> Result<[String; N], Error> {
        self.rows(expressions, from).await?.pop().ok_or(Error::NoTable)
    }

    pub(super) async fn read_table(&mut self, table: &TableName) -> Result<TableInfo, Error> {
        let from = format!("system.tables WHERE {}", table.condition("name"));
        let (views, created) = ("length(dependencies_table)", "create_table_query");
        let wanted =
            ["uuid", "engine", "engine_full", "partition_key", "sorting_key", views, created];
        let [uuid, engine, engine_full, partition_key, sorting_key, views, created] =
            self.row(wanted, &from).await?;
        let Definition { constraints, indexes, has_ttl, has_projections, .. } =
            Definition::parse(&created);
        let [major, minor, _] = self.connection.hello.version;
        let mut info = TableInfo {
            uuid,
            engine,
            engine_full: engine_full.clone(),
            partition_key,
            sorting_key,
            time_zone: self.connection.hello.time_zone.clone(),
            columns: self.columns_of(table, created).await?,
            has_views: number(&views)? > 0,
            constraints,
            indexes,
            has_ttl,
            has_projections,
            server_version: [major, minor],
            ..TableInfo::default()
        };
        if info.is_replicated() {
            let window = self.setting(&engine_full, "replicated_deduplication_window").await?;
            let seconds =
                self.setting(&engine_full, "replicated_deduplication_window_seconds").await?;
            info.deduplication_window = window.unwrap_or(REPLICATED_WINDOW);
            info.deduplication_seconds = seconds;
        } else if info.is_merge_tree() {
            let window = self.setting(&engine_full, "non_replicated_deduplication_window").await?;
            info.deduplication_window = window.unwrap_or(0);
        }
        Ok(info)
    }

    /// `depth` counts the views that lead to this table.
    pub(super) async fn read_views(
        &mut self,
        table: &TableName,
        depth: usize,
    ) -> Result<Vec<View>, Error> {
        let from = format!(
            "system.tables ARRAY JOIN dependencies_database AS d, dependencies_table AS t WHERE {}",
            table.condition("name")
        );
        let names = self.rows(["d", "t"], &from).await?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // The server looks tables up by lists of names, and would read every definition to match pairs.
        let list =
            |at: usize| Vec::from_iter(names.iter().map(|name| quote_text(&name[at]))).join(", ");
        let from = format!(
            "system.tables WHERE database IN ({}) AND name IN ({}) ORDER BY database, name",
            list(0),
            list(1)
        );
        let wanted =
            ["database", "name", TableName::INNER_TABLE, "uuid", "as_select", "create_table_query"];
        let mut views = Vec::new();
        for [database, name, inner, uuid, select, created] in self.rows(wanted, &from).await? {
            if !names.contains(&[database.clone(), name]) {
                continue;
            }
            let Definition { columns, target, .. } = Definition::parse(&created);
            let inner = TableName { database, name: inner };
            let target = target.map_or(inner, |(database, name)| TableName { database, name });
            let target = self.read_target(target, depth + 1).await?;
            views.push(View { uuid, select, columns, target });
        }
        Ok(views)
    }

    async fn read_target(
        &mut self,
        name: TableName,
        depth: usize,
    ) -> Result<Option<Target>, Error> {
        let table = match self.read_table(&name).await {
            Err(Error::NoTable) => return Ok(None),
            table => table?,
        };
        let views = match table.has_views {
            true if depth == CASCADE_DEPTH_MAX => return Ok(None),
            true => Box::pin(self.read_views(&name, depth)).await?,
            false => Vec::new(),
        };
        Ok(Some(Target { name, table, views }))
    }

    /// They are read until the same definition has come with the same columns twice. Once could be
    /// the definition from before an ALTER, and the columns from after it.
    async fn columns_of(
        &mut self,
        table: &TableName,
        definition: String,
    ) -> Result<Vec<ColumnInfo>, Error> {
        let known = self.columns.get(table).filter(|known| known.definition == definition).cloned();
        if let Some(KnownColumns { columns, is_confirmed: true, .. }) = known {
            return Ok(columns);
        }
        let columns = self.read_columns(table).await?;
        let is_confirmed =
            !definition.is_empty() && known.is_some_and(|known| known.columns == columns);
        if self.columns.len() >= KNOWN_TABLES_MAX {
            self.columns.clear();
        }
        self.columns.insert(
            table.clone(),
            KnownColumns { definition, columns: columns.clone(), is_confirmed },
        );
        Ok(columns)
    }

    async fn read_columns(&mut self, table: &TableName) -> Result<Vec<ColumnInfo>, Error> {
        let from = format!("system.columns WHERE {}", table.condition("table"));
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

    /// A setting of the deduplication window: the table's own, or else the server's.
    async fn setting(&mut self, engine_full: &str, setting: &str) -> Result<Option<u64>, Error> {
        if let Some((_, rest)) = engine_full.rsplit_once(&format!(" {setting} = ")) {
            return Ok(rest
                .split(',')
                .next()
                .and_then(|value| value.trim_matches('\'').parse().ok()));
        }
        if self.windows.is_none() {
            let from = "system.merge_tree_settings WHERE name LIKE '%deduplication_window%'";
            self.windows = Some(match self.rows(["name", "value"], from).await {
                Err(Error::Refused(refusal)) if refusal.code == Code::ACCESS_DENIED => {
                    self.ping().await.map(|()| Vec::new())?
                }
                rows => rows?,
            });
        }
        let mut windows = self.windows.iter().flatten();
        Ok(windows.find(|[name, _]| name == setting).and_then(|[_, value]| value.parse().ok()))
    }

    pub(super) async fn read_identity(
        &mut self,
        table: &TableName,
        replicated: bool,
    ) -> Result<String, Error> {
        let from = format!("system.tables WHERE {}", table.condition("name"));
        let [mut identity] = self.row(["uuid"], &from).await?;
        if replicated {
            let from = format!("system.replicas WHERE {}", table.condition("table"));
            identity.extend(self.row(["zookeeper_path"], &from).await?);
        }
        Ok(identity)
    }

    pub(super) async fn read_replica(&mut self, table: &TableName) -> Result<ReplicaStatus, Error> {
        let from = format!("system.replicas WHERE {}", table.condition("table"));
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

    pub(super) async fn read_part_list(&mut self, table: &TableName) -> Result<Vec<Part>, Error> {
        let from = format!("system.parts WHERE {}", table.condition("table"));
        let part = |[name, rows, active]: [String; 3]| {
            let unknown = || Error::Protocol(format!("{name:?} is no part's name"));
            let name = PartName::parse(name.as_bytes()).ok_or_else(unknown)?;
            Ok(Part { name, rows: number(&rows)?, active: active == "1" })
        };
        self.rows(["name", "rows", "active"], &from).await?.into_iter().map(part).collect()
    }

    pub(super) async fn read_mutations(&mut self, table: &TableName) -> Result<Mutations, Error> {
        let from = format!("system.mutations WHERE {}", table.condition("table"));
        let wanted = [
            "max(toUInt64OrZero(extract(mutation_id, '[0-9]+')) + 1)",
            "countIf(NOT is_done)",
            "maxIf(latest_fail_reason, NOT is_done)",
        ];
        let Some([latest, unfinished, failure]) = self.rows(wanted, &from).await?.pop() else {
            return Ok(Mutations::default());
        };
        Ok(Mutations { latest: number(&latest)?, unfinished: number(&unfinished)?, failure })
    }

    pub(super) async fn is_replicated_database(&mut self, name: &str) -> Result<bool, Error> {
        let from = format!("system.databases WHERE name = {}", quote_text(name));
        Ok(self.row(["engine"], &from).await? == ["Replicated"])
    }

    pub(super) async fn read_parts(&mut self, table: &TableName) -> Result<u64, Error> {
        let from = format!(
            "(SELECT count() AS parts FROM system.parts WHERE {} AND active GROUP BY partition)",
            table.condition("table")
        );
        self.rows(["max(parts)"], &from).await?.pop().map_or(Ok(0), |[parts]| number(&parts))
    }
}
