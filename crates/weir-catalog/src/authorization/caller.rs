//! A client, as far as authorization needs it: someone in whose name ClickHouse can be asked.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use weir_columns::{Block, Column};

use crate::cache::Key;
use crate::refusal::Refusal;

/// The external table that carries an INSERT's bytes to the server.
pub const EXTERNAL: &str = "_weir";
pub const LARGE_PARSE_TIME_MAX: Duration = Duration::from_secs(600);
pub const TOKEN_SETTING: &str = "insert_deduplication_token";

/// What weir's own queries send in place of a value that differs from one INSERT to the next, and
/// tells nothing of how to read it. The setting itself stays, since a profile may forbid it.
pub fn stand_in(setting: &str, value: &[u8]) -> Option<&'static str> {
    ([TOKEN_SETTING, "log_comment"].contains(&setting) && !value.is_empty()).then_some("weir")
}

/// Bytes that may lie on disk.
pub trait Spooled: Send + Sync {
    fn bytes(&self) -> usize;

    /// At most `bytes_max` from `start` on.
    fn slice(&self, start: usize, bytes_max: usize) -> io::Result<Cow<'_, [u8]>>;
}

#[derive(Clone, Copy)]
pub enum Blob<'a> {
    Held(&'a [u8]),
    Spooled(&'a Arc<dyn Spooled>),
}

impl Blob<'_> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Held(bytes) => bytes.len(),
            Self::Spooled(spooled) => spooled.bytes(),
        }
    }
}

/// Takes a result in the Native format, a piece at a time.
#[async_trait]
pub trait Sink: Send {
    async fn push(&mut self, bytes: &[u8]) -> Result<(), Refusal>;
}

/// Bytes that a query reads as the table [`EXTERNAL`].
#[derive(Clone, Copy)]
pub enum External<'a> {
    /// One row, with the bytes in the column `data`.
    Blob(Blob<'a>),
    /// The server parses the bytes itself, with `settings` on top of the client's.
    Parsed { data: Blob<'a>, format: &'a str, structure: &'a str, settings: &'a [(String, String)] },
}

impl External<'_> {
    /// How much longer than usual the server may take to answer.
    pub fn extra_time(&self) -> Duration {
        match self {
            Self::Blob(Blob::Spooled(_)) | Self::Parsed { data: Blob::Spooled(_), .. } => {
                LARGE_PARSE_TIME_MAX
            }
            _ => Duration::ZERO,
        }
    }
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
    /// A path other than `/`, by which the request may name a table outside its SQL.
    fn path(&self) -> Option<String> {
        None
    }

    /// The names of the settings that came with the request.
    fn settings(&self) -> Vec<&str>;
    fn token(&self) -> Option<&[u8]>;

    async fn select(&mut self, sql: &str, external: Option<External<'_>>)
    -> Result<Block, Refusal>;
    /// As [`Self::select`], for a result that is too large to hold.
    async fn download(
        &mut self,
        sql: &str,
        data: Blob<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Refusal>;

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
