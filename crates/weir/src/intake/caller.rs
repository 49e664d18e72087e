//! A client, as far as the intake needs it: someone in whose name ClickHouse can be asked.

use async_trait::async_trait;
use hyper::HeaderMap;
use weir_columns::Block;

use crate::cache::Key;
use crate::refusal::Refusal;

/// The external table that carries an INSERT's bytes to the server.
pub const EXTERNAL: &str = "_weir";
pub const TOKEN_SETTING: &str = "insert_deduplication_token";

/// Whether a setting differs from one INSERT to the next, and says nothing of how to read it.
pub fn is_volatile(setting: &str) -> bool {
    [TOKEN_SETTING, "log_comment"].contains(&setting)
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
pub struct Manners {
    pub http_headers: HeaderMap,
    pub table_columns: Option<Vec<u8>>,
    pub header: Option<Block>,
}

/// Every query runs with the client's own credentials, settings and session.
#[async_trait]
pub trait Caller: Send {
    /// Equal for two requests only if ClickHouse would treat their statements alike.
    fn identity(&self) -> Key;
    fn user(&self) -> &str;
    /// The names of the settings that came with the request.
    fn settings(&self) -> Vec<&str>;
    fn token(&self) -> Option<&[u8]>;

    async fn select(&mut self, sql: &str, external: Option<External<'_>>)
    -> Result<Block, Refusal>;
    /// Runs an INSERT with no rows. `head` is the statement up to its `FORMAT` or `VALUES`.
    async fn insert_nothing(&mut self, head: &str) -> Result<Manners, Refusal>;
}
