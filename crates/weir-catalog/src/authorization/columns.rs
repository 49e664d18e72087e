//! The columns that an INSERT's column list stands for.

use std::collections::HashMap;

use weir_formats::sql::{Columns, Item, Selection};
use weir_upstream::{ColumnDefault, ColumnInfo, Error, Session, TableInfo, TableName, quote_text};

use super::caller::lists;
use super::fallback::{Fallback, FallbackReason};
use super::verdict::unless_refused;

/// The server has taken the list, so it is well formed and the client may name these columns.
pub async fn listed<'a>(
    session: &mut dyn Session,
    name: &TableName,
    table: &'a TableInfo,
    list: &Columns,
) -> Result<Result<Vec<&'a ColumnInfo>, Fallback>, Error> {
    let unknown = || {
        Fallback::new(FallbackReason::Columns, "weir cannot tell which columns the list stands for")
    };
    let columns = match list {
        Columns::All => Some(ordinary(table).collect()),
        Columns::Named(names) => names.iter().map(|name| insertable(table, name)).collect(),
        Columns::Except(names) => {
            Some(ordinary(table).filter(|column| !names.contains(&column.name)).collect())
        }
        Columns::Matched { items, .. } => {
            let matches = matches(session, table, items).await?;
            let expand = |item| Some(expand(item, name, table, matches.as_ref()?)?.into_iter());
            items
                .iter()
                .map(expand)
                .collect::<Option<Vec<_>>>()
                .map(|lists| lists.into_iter().flatten().collect())
        }
        Columns::Pattern => None,
    };
    Ok(columns.ok_or_else(unknown))
}

fn ordinary(table: &TableInfo) -> impl Iterator<Item = &ColumnInfo> {
    let columns = table.columns.iter();
    columns.filter(|column| {
        matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_))
    })
}

fn insertable<'a>(table: &'a TableInfo, name: &str) -> Option<&'a ColumnInfo> {
    table.column(name).filter(|column| !matches!(column.default, ColumnDefault::Alias(_)))
}

/// The names that each regular expression matches.
type Matches<'a> = HashMap<&'a str, Vec<String>>;

fn expand<'a>(
    item: &Item,
    name: &TableName,
    table: &'a TableInfo,
    matches: &Matches<'_>,
) -> Option<Vec<&'a ColumnInfo>> {
    let takes = |selection: &Selection, column: &ColumnInfo| match selection {
        Selection::All => true,
        Selection::Names(names) => names.contains(&column.name),
        Selection::Regex(regex) => matches[regex.as_str()].contains(&column.name),
    };
    let (mut columns, except) = match item {
        Item::Name(parts) => return Some(vec![qualified(parts, name, table)?]),
        Item::Matcher { include: Selection::Names(names), except } => {
            (names.iter().map(|name| insertable(table, name)).collect::<Option<Vec<_>>>()?, except)
        }
        Item::Matcher { include, except } => {
            (ordinary(table).filter(|column| takes(include, column)).collect(), except)
        }
    };
    columns.retain(|column| !except.iter().any(|selection| takes(selection, column)));
    Some(columns)
}

/// `None` unless exactly one reading of the name is a column.
fn qualified<'a>(
    parts: &[String],
    name: &TableName,
    table: &'a TableInfo,
) -> Option<&'a ColumnInfo> {
    let qualifiers =
        [vec![], vec![name.name.clone()], vec![name.database.clone(), name.name.clone()]];
    let rests = qualifiers.iter().filter_map(|qualifier| parts.strip_prefix(&qualifier[..]));
    let mut readings = rests.filter_map(|rest| insertable(table, &rest.join(".")));
    readings.next().filter(|_| readings.next().is_none())
}

/// The server matches, since its dialect of regular expressions is the one that counts.
async fn matches<'a>(
    session: &mut dyn Session,
    table: &TableInfo,
    items: &'a [Item],
) -> Result<Option<Matches<'a>>, Error> {
    let names =
        Vec::from_iter(table.columns.iter().map(|column| quote_text(&column.name))).join(", ");
    let mut matches = Matches::new();
    for item in items {
        let Item::Matcher { include, except } = item else { continue };
        for selection in except.iter().chain([include]) {
            let Selection::Regex(regex) = selection else { continue };
            let sql =
                format!("SELECT arrayFilter(n -> match(n, {}), [{names}])", quote_text(regex));
            let answer = session.select(&sql).await;
            let Some([matched]) = unless_refused(answer, session).await?.as_ref().and_then(lists)
            else {
                return Ok(None);
            };
            matches.insert(regex, matched);
        }
    }
    Ok(Some(matches))
}
