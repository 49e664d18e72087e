//! `[limits]`. `docs/limits.md` says what happens past each.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use crate::problem::Problem;
use crate::values::{Optional, Size, Span, Text, size, span};

/// An INSERT must fit one journal record, also once it is decoded.
pub const INSERT_BYTES_CEILING: u64 = 256 << 20;
const MEMORY_BYTES_MIN: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    memory: Option<Spanned<Text<Size>>>,
    filter_memory: Optional<Size>,
    max_insert_bytes: Option<Spanned<Text<Size>>>,
    max_block_bytes: Optional<Size>,
    max_body_bytes: Optional<Size>,
    max_decompressed_bytes: Optional<Size>,
    max_string_bytes: Optional<Size>,
    max_nesting: Option<NonZeroUsize>,
    max_columns: Option<NonZeroUsize>,
    max_tables: Option<NonZeroUsize>,
    max_connections: Option<NonZeroUsize>,
    idle_timeout: Optional<Span>,
    native_idle_timeout: Optional<Span>,
    slow_client_timeout: Optional<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Half is for delivery, a quarter for the filter and a quarter for requests.
    pub memory: usize,
    pub filter_memory: usize,
    pub max_insert_bytes: usize,
    pub max_block_bytes: usize,
    pub max_body_bytes: usize,
    pub max_decompressed_bytes: usize,
    pub max_string_bytes: usize,
    pub max_nesting: usize,
    pub max_columns: usize,
    pub max_tables: usize,
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub native_idle_timeout: Duration,
    pub slow_client_timeout: Duration,
}

impl Limits {
    pub(super) fn new(section: &Section) -> Result<Self, Problem> {
        let memory = match &section.memory {
            Some(size) if size.get_ref().0.0 < MEMORY_BYTES_MIN => {
                return Err(Problem::at(size, "`memory` must be at least \"64MiB\""));
            }
            given => given.as_ref().map_or(512 << 20, |size| size.get_ref().0.0),
        };
        let max_insert_bytes = match &section.max_insert_bytes {
            Some(size) if size.get_ref().0.0 > INSERT_BYTES_CEILING => {
                return Err(Problem::at(size, "`max_insert_bytes` can be at most \"256MiB\""));
            }
            Some(size) => size.get_ref().0.0,
            None => (memory / 16).min(INSERT_BYTES_CEILING),
        };
        let bytes = |given, default: u64| size(given).unwrap_or(default) as usize;
        let time = |given, seconds| span(given).unwrap_or(Duration::from_secs(seconds));
        Ok(Self {
            memory: memory as usize,
            filter_memory: bytes(&section.filter_memory, memory / 4),
            max_insert_bytes: max_insert_bytes as usize,
            max_block_bytes: bytes(&section.max_block_bytes, memory / 16 * 3),
            max_body_bytes: bytes(&section.max_body_bytes, 4 << 30),
            max_decompressed_bytes: bytes(&section.max_decompressed_bytes, 4 << 30),
            max_string_bytes: bytes(&section.max_string_bytes, memory / 16),
            max_nesting: section.max_nesting.map_or(32, Into::into),
            max_columns: section.max_columns.map_or(10_000, Into::into),
            max_tables: section.max_tables.map_or(1024, Into::into),
            max_connections: section.max_connections.map_or(10_000, Into::into),
            idle_timeout: time(&section.idle_timeout, 120),
            native_idle_timeout: time(&section.native_idle_timeout, 3600),
            slow_client_timeout: time(&section.slow_client_timeout, 30),
        })
    }
}
