//! Small pieces of SQL.

use weir_columns::Block;
use weir_upstream::{TableInfo, quote_name, quote_text};

/// Blocks that travel with a query, by the names under which it reads them.
pub(crate) type External = Vec<(String, Block)>;

pub(crate) fn list<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    Vec::from_iter(items.into_iter().map(text)).join(", ")
}

pub(crate) fn names<T: AsRef<str>>(columns: impl IntoIterator<Item = T>) -> String {
    list(columns, |name| quote_name(name.as_ref()))
}

pub(crate) fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    list(values, |value| quote_text(value.as_ref()))
}

/// The columns that the table's parts hold.
pub(crate) fn stored_columns(table: &TableInfo) -> String {
    let stored = table.columns.iter().filter(|column| column.default.is_stored());
    names(stored.map(|column| &column.name))
}

/// `None` if there is nothing to unite.
pub(crate) fn union(selects: impl IntoIterator<Item = String>) -> Option<String> {
    let selects = Vec::from_iter(selects);
    (!selects.is_empty()).then(|| selects.join(" UNION ALL "))
}

/// The same for rows with the same values, whatever their types.
pub(crate) fn row_hash(columns: &str) -> String {
    format!("sipHash128(toString(tuple({columns})))")
}

/// An expression, and the column of a set that it is compared with.
pub(crate) struct Member {
    pub expression: String,
    pub column: String,
    pub is_nullable: bool,
}

/// Whether the expressions together are a row of `set`. It is never NULL, so it can be negated.
pub(crate) fn is_in(members: &[Member], set: &str) -> String {
    if members.is_empty() {
        return "1".into();
    }
    // Inside an array, NULL is a value like any other.
    let tuple = |text: fn(&Member) -> &String| {
        list(members, |member| match member.is_nullable {
            true => format!("[{}]", text(member)),
            false => text(member).clone(),
        })
    };
    let (ours, theirs) = (tuple(|member| &member.expression), tuple(|member| &member.column));
    format!("(({ours}) IN (SELECT {theirs} FROM {set}))")
}

/// [`is_in`], with a condition on each expression alone, which an index can use.
pub(crate) fn is_in_by_index(members: &[Member], set: &str) -> String {
    let alone = members.iter().filter(|member| !member.is_nullable && members.len() > 1);
    let alone = alone.map(|member| is_in(std::slice::from_ref(member), set));
    Vec::from_iter(alone.chain([is_in(members, set)])).join(" AND ")
}

/// For comparing these columns of a table with their namesakes in a set.
pub(crate) fn column_members<T: AsRef<str>>(
    table: &TableInfo,
    columns: impl IntoIterator<Item = T>,
) -> Vec<Member> {
    let member = |name: T| Member {
        expression: quote_name(name.as_ref()),
        column: quote_name(name.as_ref()),
        is_nullable: (table.column(name.as_ref()))
            .is_some_and(|column| column.type_name.contains("Nullable(")),
    };
    columns.into_iter().map(member).collect()
}

pub(crate) fn field_names(block: &Block) -> impl Iterator<Item = &String> {
    block.fields.iter().map(|field| &field.name)
}

/// The text in a column of type `String`. It is empty where the block has no such cell.
pub(crate) fn text_at(block: &Block, column: usize, row: usize) -> String {
    let cell = block
        .columns
        .get(column)
        .filter(|_| row < block.rows())
        .and_then(|column| column.scalar(row));
    String::from_utf8_lossy(cell.unwrap_or_default()).into()
}

/// Some of a block's columns.
pub(crate) fn columns_of(block: &Block, range: std::ops::Range<usize>) -> Block {
    let columns = block.fields.iter().cloned().zip(block.columns.iter().cloned());
    columns.take(range.end).skip(range.start).collect()
}

/// How a message's first line reads, without the server's version and stack.
pub(crate) fn brief(error: &weir_upstream::Error) -> String {
    const CHARACTERS_MAX: usize = 300;
    error.to_string().lines().next().unwrap_or_default().chars().take(CHARACTERS_MAX).collect()
}
