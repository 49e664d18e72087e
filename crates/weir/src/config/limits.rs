//! `[limits]`. `docs/limits.md` says what happens past each.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::file::Problem;
use super::values::{Optional, Size, Span, Text, size, span};

/// An INSERT must fit one journal record, also once it is decoded.
pub const INSERT_BYTES_CEILING: u64 = 256 << 20;
const MEMORY_BYTES_MIN: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    memory: Option<Spanned<Text<Size>>>,
    filter_memory: Optional<Size>,
    max_insert_bytes: Option<Spanned<Text<Size>>>,
    max_tables: Option<NonZeroUsize>,
    max_connections: Option<NonZeroUsize>,
    idle_timeout: Optional<Span>,
}

#[derive(Debug)]
pub struct Limits {
    /// Half is for delivery, a quarter for the filter and a quarter for requests.
    #[allow(dead_code)]
    pub memory: usize,
    pub filter_memory: usize,
    pub max_insert_bytes: usize,
    pub max_tables: usize,
    pub max_connections: usize,
    pub idle_timeout: Duration,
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
            given => given.as_ref().map_or(64 << 20, |size| size.get_ref().0.0),
        };
        Ok(Self {
            memory: memory as usize,
            filter_memory: size(&section.filter_memory).unwrap_or(memory / 4) as usize,
            max_insert_bytes: max_insert_bytes as usize,
            max_tables: section.max_tables.map_or(256, Into::into),
            max_connections: section.max_connections.map_or(10_000, Into::into),
            idle_timeout: span(&section.idle_timeout).unwrap_or(Duration::from_secs(120)),
        })
    }
}
