//! Reads as much of a statement as a proxy needs, and never the data that follows an INSERT.
//!
//! This is also a guard: an INSERT of client data is never reported as [`Scan::Other`]. It holds
//! for ClickHouse's own dialect, and while no setting outside the text redirects the INSERT (see
//! [`REDIRECTING_SETTINGS`]).

mod columns;
mod expressions;
mod input;
mod insert;
mod lexer;
mod outline;
mod parser;
pub mod printed;
#[cfg(test)]
mod tests;
mod token;

pub use columns::{Item, Selection};
pub use expressions::{Call, Cells, calls, values_cells};
pub use input::Input;
pub use outline::{Kind, Outline, outline};

use lexer::Stop;
use parser::Parser;

/// A statement whose meaning is still open after this many bytes is [`Scan::Unreadable`].
pub const HEAD_BYTES_MAX: usize = 1 << 20;

/// Settings that override what an INSERT's text says of its table, format or data. One in the
/// `SETTINGS` clause makes the statement [`Scan::Unreadable`].
pub const REDIRECTING_SETTINGS: [&str; 5] =
    ["allow_settings_after_format_in_insert", "database", "dialect", "format", "input_format"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    NeedMore,
    Insert(Insert),
    /// Is or may hold an INSERT, but is not understood.
    Unreadable,
    /// Takes no data from the client. It may still add rows: see [`Outline::adds_rows`].
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Insert {
    /// `None` for `INTO FUNCTION`.
    pub table: Option<TableName>,
    pub columns: Columns,
    /// The `SETTINGS` clause ahead of the source, with values as they would stand in a URL.
    pub settings: Vec<(String, String)>,
    /// For each of the settings, its value as written, if that is a number or a Boolean. A custom
    /// setting takes its type from it.
    pub unquoted: Vec<Option<String>>,
    pub source: Source,
    /// The query that makes the rows out of the data, if the INSERT has one.
    pub input: Option<Box<Input>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Columns {
    All,
    Named(Vec<String>),
    /// `(* EXCEPT (a, b))`
    Except(Vec<String>),
    /// Other matchers, or names that may be qualified by the table's.
    Matched {
        /// As written, with its parentheses.
        text: String,
        items: Vec<Item>,
    },
    /// Only the server can tell which columns are meant, and whether the list is well formed.
    Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Data {
        /// As written, and `Values` for `VALUES`. The server ignores its case.
        format: String,
        /// Where the data starts. The length of the text if there is none.
        offset: usize,
    },
    Select {
        /// The query reads `input(...)` in a way that [`Input`] cannot describe, so data from the
        /// client follows.
        takes_data: bool,
    },
}

/// Tells whether `text` is an INSERT, and what its head says.
///
/// Unless `complete`, `text` is a prefix, and the answer is [`Scan::NeedMore`] or the one that the
/// whole text gives. `parameters` are the plain values for `{name:Identifier}`, without `param_`.
pub fn scan(text: &[u8], complete: bool, parameters: &[(String, String)]) -> Scan {
    let too_long = text.len() > HEAD_BYTES_MAX;
    let head = &text[..text.len().min(HEAD_BYTES_MAX)];
    match insert::statement(&mut Parser::new(head, complete && !too_long, parameters)) {
        Ok(Some(insert)) => Scan::Insert(insert),
        Ok(None) => Scan::Other,
        Err(Stop::NeedMore) if !too_long => Scan::NeedMore,
        Err(_) => Scan::Unreadable,
    }
}

/// Whether the native server takes the rows from the query's text, and so asks for no blocks.
pub fn has_inline_data(text: &[u8], insert: &Insert) -> bool {
    matches!(insert.source, Source::Data { offset, .. } if offset < text.len())
}
