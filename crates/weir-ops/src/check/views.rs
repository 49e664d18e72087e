//! Deduplication windows, and the materialized views that read or write a table.

use weir_catalog::bypass;
use weir_config::Config;
use weir_upstream::{Error, Feed, TableInfo, TableName, Topology};

use super::report::{Findings, Promise};
use crate::shard::Shard;

const TOPIC: &str = "views";

pub struct View {
    name: TableName,
    /// `None` if the view keeps its rows in a table of its own.
    target: Option<TableName>,
    definition: String,
}

/// The materialized views that weir's account may see.
pub async fn all(shard: &Shard) -> Result<Vec<View>, Error> {
    let from = "FROM system.tables WHERE engine = 'MaterializedView'";
    let rows =
        shard.rows(&shard.names[0], ["database", "name", "create_table_query"], from).await?;
    let view = |[database, name, definition]: [String; 3]| View {
        name: TableName { database, name },
        target: TableName::view_target(&definition),
        definition,
    };
    Ok(rows.into_iter().map(view).collect())
}

/// The names of the views that each INSERT into the table feeds.
pub async fn fed_by(shard: &Shard, table: &TableName) -> Result<Vec<TableName>, Error> {
    let from = format!(
        "FROM (SELECT dependencies_database, dependencies_table FROM system.tables WHERE {}) \
         ARRAY JOIN dependencies_database AS d, dependencies_table AS t ORDER BY d, t",
        table.condition("name")
    );
    let rows = shard.rows(&shard.names[0], ["d", "t"], &from).await?;
    Ok(rows.into_iter().map(|[database, name]| TableName { database, name }).collect())
}

/// For a table whose rows weir looks up.
pub fn check_keyed(
    config: &Config,
    topology: &Topology,
    (table, verify_all): (&TableName, bool),
    findings: &mut Findings,
) {
    findings.ok("window", "not relied on: only the table says that a key is stored");
    let feeds = topology.feeds.iter().filter(|feed| topology.destination(&feed.target) == table);
    for Feed { view, source, .. } in
        feeds.filter(|feed| bypass(config, topology, &feed.source).is_some())
    {
        let around = format!(
            "{view} writes to this table, so weir refuses INSERTs into {source}. Others go around weir"
        );
        match verify_all {
            true => drop(findings.note(TOPIC, around)),
            false => findings
                .warning(TOPIC, format!("{around}, and the filter misses their keys"))
                .fix(format!("if {source} is a Null table, give it `key` and `lookup`; otherwise set `verify = \"all\"`"))
                .affects(&[Promise::Once]),
        }
    }
}

/// For a table without a key. Only a window drops a client's retry, and each view's target needs
/// its own.
pub async fn check_windows(
    shard: &Shard,
    table: &TableName,
    info: &TableInfo,
    fed: &[&View],
    findings: &mut Findings,
) {
    match info.remembers_blocks() {
        true => findings
            .note("window", "a repeated INSERT is dropped, but not the same row in another INSERT")
            .fix("set `key`, with `dedup = \"enforce\"`")
            .affects(&[Promise::Once]),
        false => findings
            .warning("window", "the table has none, so a client's retry stores rows twice")
            .fix(format!("set `key`, or {}", open_window(table, info)))
            .affects(&[Promise::Once]),
    }
    for view in fed {
        let fix = match &view.target {
            None if has_window(&view.definition) => continue,
            None => "give the view's engine a non_replicated_deduplication_window".to_owned(),
            Some(target) => match describe(shard, target).await {
                Ok(info) if info.is_merge_tree() && !info.remembers_blocks() => {
                    open_window(target, &info)
                }
                _ => continue,
            },
        };
        findings
            .warning(
                TOPIC,
                format!("{} has no window, so it can count a client's retry twice", view.name),
            )
            .fix(fix)
            .affects(&[Promise::Once]);
    }
}

pub fn named<'a>(views: &'a [View], names: &[TableName]) -> Vec<&'a View> {
    views.iter().filter(|view| names.contains(&view.name)).collect()
}

pub fn list(fed: &[TableName], findings: &mut Findings) {
    let names = Vec::from_iter(fed.iter().map(TableName::to_string)).join(", ");
    findings
        .otherwise_ok(TOPIC, if fed.is_empty() { "none".into() } else { format!("feeds {names}") });
}

async fn describe(shard: &Shard, table: &TableName) -> Result<TableInfo, Error> {
    shard.session(&shard.names[0]).await?.describe(table).await
}

fn has_window(definition: &str) -> bool {
    match definition.split_once("replicated_deduplication_window = ") {
        Some((_, value)) => !value.starts_with('0'),
        None => definition.contains("ENGINE = Replicated"),
    }
}

fn open_window(table: &TableName, info: &TableInfo) -> String {
    let prefix = if info.is_replicated() { "" } else { "non_" };
    let setting = format!("{prefix}replicated_deduplication_window = 1000");
    format!("ALTER TABLE {} MODIFY SETTING {setting}", table.quoted())
}
