//! Reads as much of a statement as a proxy needs, and never the data that follows an INSERT.
//!
//! This is also a guard: an INSERT of client data is never reported as [`Scan::Other`]. It holds
//! for ClickHouse's own dialect, and while no setting outside the text redirects the INSERT (see
//! [`REDIRECTING_SETTINGS`]).

mod clause;
pub mod clauses;
mod columns;
mod expressions;
mod head;
mod input;
mod insert;
mod last_scan;
mod lexemes;
mod lexer;
mod outline;
mod parser;
pub mod printed;
#[cfg(test)]
mod tests;
mod token;

pub use self::expressions::{Call, Cells, calls, values_cells};
pub use self::head::{
    Columns, Input, Insert, Item, REDIRECTING_SETTINGS, Selection, Source, TableName,
};
pub use self::last_scan::LastScan;
use self::lexer::Stop;
pub use self::outline::{Kind, Outline, outline};
use self::parser::Parser;

/// A statement whose meaning is still open after this many bytes is [`Scan::Unreadable`].
pub const HEAD_BYTES_MAX: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    NeedMore,
    Insert(Insert),
    /// Is or may hold an INSERT, but is not understood.
    Unreadable,
    /// Takes no data from the client. It may still add rows: see [`Outline::adds_rows`].
    Other,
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
