//! Where a table's rows go: its views, their targets, and the views of those.

use weir_formats::sql::outline;
use weir_upstream::{Error, Session, TableName, quote_text, texts};

use crate::cache::{Key, KeyBuilder};

const MEMBERS_MAX: usize = 1024;
/// Engines that keep or drop their rows, and hand them on to nothing but views.
const FINAL_ENGINES: [&str; 8] =
    ["MergeTree", "Log", "Null", "Memory", "Join", "Set", "EmbeddedRocksDB", "KeeperMap"];

#[derive(Default)]
pub struct ViewGraph {
    /// The table comes first. Ordinary views that a view reads are members too.
    pub members: Vec<Member>,
    /// Whether the rows may also go where weir's account cannot look.
    pub is_partial: bool,
    /// The views with a definer and all that they feed, which run with a definer's rights.
    of_definers: Vec<TableName>,
}

pub struct Member {
    pub name: TableName,
    pub engine: String,
    /// The `CREATE` statement. Empty if it is hidden.
    pub definition: String,
    /// A view's `SELECT`.
    pub query: String,
    dependents: Vec<TableName>,
}

/// What to look for in one round.
#[derive(Default)]
struct Wanted {
    /// Tables and views that receive rows.
    receivers: Vec<TableName>,
    /// The words of views' queries, among which are the names of what they read.
    words: Vec<String>,
}

impl ViewGraph {
    pub async fn read(session: &mut dyn Session, table: &TableName) -> Result<Self, Error> {
        let mut view_graph = Self::default();
        let mut wanted = Wanted { receivers: vec![table.clone()], words: Vec::new() };
        while !(wanted.receivers.is_empty() && wanted.words.is_empty()) {
            if view_graph.members.len() > MEMBERS_MAX {
                view_graph.is_partial = true;
                break;
            }
            let found = candidates(session, &wanted).await?;
            wanted = view_graph.add(found, &wanted);
        }
        Ok(view_graph)
    }

    /// Returns what the new members lead to.
    fn add(&mut self, found: Vec<Member>, wanted: &Wanted) -> Wanted {
        let is_found = |name: &TableName| found.iter().any(|member| member.name == *name);
        self.is_partial |= !wanted.receivers.iter().all(is_found);
        let mut next = Wanted::default();
        for member in found {
            let receives = wanted.receivers.contains(&member.name);
            let is_read = member.engine == "View"
                && wanted.words.contains(&member.name.database)
                && wanted.words.contains(&member.name.name);
            if !(receives || is_read) || self.has(&member.name) {
                continue;
            }
            self.is_partial |= member.definition.is_empty() || !member.shows_where_rows_go();
            if receives {
                let fed = Vec::from_iter(member.dependents.iter().cloned().chain(member.target()));
                if member.has_definer() || self.of_definers.contains(&member.name) {
                    self.of_definers.extend(fed.iter().chain([&member.name]).cloned());
                }
                next.receivers.extend(fed);
            }
            let query = outline(member.query.as_bytes(), &[]);
            self.is_partial |= query.overflow;
            next.words.extend(query.names);
            self.members.push(member);
        }
        next.receivers.retain(|name| !self.has(name));
        next
    }

    fn has(&self, name: &TableName) -> bool {
        self.members.iter().any(|member| member.name == *name)
    }

    /// The tables and materialized views that take rows with the rights of whoever inserts.
    pub fn without_definer(&self) -> impl Iterator<Item = &Member> {
        let members = self.members.iter().filter(|member| member.engine != "View");
        members.filter(|member| !self.of_definers.contains(&member.name))
    }

    /// Changes when any of the definitions does.
    pub fn digest(&self) -> Key {
        let mut key = KeyBuilder::default();
        key.add([u8::from(self.is_partial)]);
        self.members.iter().fold(&mut key, |key, member| key.add(&member.definition)).finish()
    }
}

impl Member {
    pub fn has_definer(&self) -> bool {
        self.head().contains(" SQL SECURITY ")
    }

    fn target(&self) -> Option<TableName> {
        TableName::view_target(&self.definition).filter(|_| self.engine == "MaterializedView")
    }

    /// The definition without the query, whose strings could say anything.
    fn head(&self) -> &str {
        self.definition.strip_suffix(&self.query).unwrap_or(&self.definition)
    }

    fn shows_where_rows_go(&self) -> bool {
        self.engine.ends_with("View") || FINAL_ENGINES.iter().any(|end| self.engine.ends_with(end))
    }
}

/// The server looks tables up by lists of names, and would read every definition to match pairs.
async fn candidates(session: &mut dyn Session, wanted: &Wanted) -> Result<Vec<Member>, Error> {
    let list = |part: fn(&TableName) -> &String| {
        let names = wanted.receivers.iter().map(part).chain(&wanted.words);
        Vec::from_iter(names.map(|name| quote_text(name))).join(", ")
    };
    let sql = format!(
        "SELECT database, name, engine, create_table_query, as_select, d, t FROM system.tables \
         LEFT ARRAY JOIN dependencies_database AS d, dependencies_table AS t \
         WHERE database IN ({}) AND name IN ({}) ORDER BY database, name, d, t",
        list(|table| &table.database),
        list(|table| &table.name)
    );
    let mut members = Vec::<Member>::new();
    for [database, name, engine, definition, query, d, t] in texts(&session.select(&sql).await?)? {
        let name = TableName { database, name };
        if members.last().is_none_or(|last| last.name != name) {
            members.push(Member { name, engine, definition, query, dependents: Vec::new() });
        }
        if let Some(member) = members.last_mut().filter(|_| !t.is_empty()) {
            member.dependents.push(TableName { database: d, name: t });
        }
    }
    Ok(members)
}
