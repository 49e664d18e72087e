//! A client, as far as authorization needs it: someone in whose name ClickHouse can be asked.

use async_trait::async_trait;
use bytes::Bytes;
use weir_columns::{Block, Column};

use crate::cache::Key;
use crate::refusal::Refusal;

/// The external table that carries an INSERT's bytes to the server.
pub const EXTERNAL: &str = "_weir";
pub const TOKEN_SETTING: &str = "insert_deduplication_token";

/// What weir's own queries send in place of a value that differs from one INSERT to the next, and
/// tells nothing of how to read it. The setting itself stays, since a profile may forbid it.
pub fn stand_in(setting: &str, value: &[u8]) -> Option<&'static str> {
    ([TOKEN_SETTING, "log_comment"].contains(&setting) && !value.is_empty()).then_some("weir")
}

/// Bytes that a query reads as the table [`EXTERNAL`].
#[derive(Clone, Copy)]
pub enum External<'a> {
    /// One row, with the bytes in the column `data`.
    Blob(&'a [u8]),
    /// The server parses the bytes itself, with `settings` on top of the client's.
    Parsed { data: &'a [u8], format: &'a str, structure: &'a str, settings: &'a [(String, String)] },
}

/// What the server said to an empty INSERT, so that weir can answer as it would.
#[derive(Clone, Default)]
pub struct ResponseTemplate {
    /// Each with its name.
    pub http_headers: Vec<(Bytes, Bytes)>,
    pub table_columns: Option<Vec<u8>>,
    pub header: Option<Block>,
}

/// Every query runs with the client's own credentials, settings and session.
#[async_trait]
pub trait Caller: Send {
    /// Equal for two requests only if ClickHouse would treat their statements alike.
    fn identity(&self) -> Key;
    /// As the client claims it, until ClickHouse has answered a question.
    fn user(&self) -> &str;
    /// False if the request itself is read-only, as a GET is. weir's questions never are.
    fn may_write(&self) -> bool;
    /// False if the request may name a database in a way that weir's questions do not repeat.
    fn shows_database(&self) -> bool {
        true
    }
    /// Whether the request names this table outside its SQL, as an upload to a path does.
    fn names_outside_sql(&self, _table: &str) -> bool {
        false
    }
    /// The names of the settings that came with the request.
    fn settings(&self) -> Vec<&str>;
    fn token(&self) -> Option<&[u8]>;

    async fn select(&mut self, sql: &str, external: Option<External<'_>>)
    -> Result<Block, Refusal>;
    /// Runs an INSERT with no rows. `head` is the statement up to its `FORMAT` or `VALUES`.
    async fn insert_nothing(&mut self, head: &str) -> Result<ResponseTemplate, Refusal>;
}

/// The one row of a result whose columns are all arrays of strings.
pub fn lists<const N: usize>(answer: &Block) -> Option<[Vec<String>; N]> {
    let list = |mut column: &Column| {
        // A scalar subquery may come back as Nullable.
        while let Column::Nullable { values, .. } = column {
            column = values;
        }
        let Column::Array { items, .. } = column else { return None };
        (0..items.len()).map(|at| Some(String::from_utf8_lossy(items.scalar(at)?).into())).collect()
    };
    let lists: Option<Vec<_>> = answer.columns.iter().map(list).collect();
    lists.filter(|_| answer.rows() == 1)?.try_into().ok()
}
