//! The configuration file, as written.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::values::{
    Ack, Dedup, Endpoint, ListenAddress, Size, Span, Text, Unit, Verify, suggestion,
};

type Optional<T> = Option<Text<T>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub data_dir: Optional<PathBuf>,
    pub listen: Listen,
    pub clickhouse: ClickHouse,
    pub redis: Option<Redis>,
    pub batch: Batch,
    pub limits: Limits,
    pub tables: BTreeMap<Spanned<String>, Table>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listen {
    pub http: Optional<ListenAddress>,
    pub native: Optional<ListenAddress>,
    pub admin: Optional<ListenAddress>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClickHouse {
    pub user: Optional<String>,
    pub password: Optional<String>,
    pub password_file: Option<Spanned<Text<PathBuf>>>,
    pub auth_grace: Optional<Span>,
    pub insert_timeout: Option<Spanned<Text<Span>>>,
    pub replicas: Option<Spanned<Vec<Replica>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replica {
    pub http: Text<Endpoint<true>>,
    pub native: Text<Endpoint<false>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    pub url: Optional<String>,
    pub namespace: Optional<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub ack: Optional<Ack>,
    pub max_delay: Optional<Span>,
    pub max_rows: Option<NonZeroUsize>,
    pub max_bytes: Optional<Size>,
    pub journal_quota: Optional<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub max_insert_bytes: Option<Spanned<Text<Size>>>,
    pub max_tables: Option<NonZeroUsize>,
    pub filter_memory: Optional<Size>,
}

/// Serde cannot refuse unknown keys through a flattened struct, so [`Batch`]'s stand here again.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub key: Option<Vec<Text<String>>>,
    pub time: Optional<String>,
    pub time_unit: Optional<Unit>,
    pub horizon: Optional<Span>,
    pub verify: Optional<Verify>,
    pub dedup: Optional<Dedup>,
    pub version: Optional<String>,
    pub ignore: Option<Vec<Text<String>>>,
    pub ack: Optional<Ack>,
    pub max_delay: Optional<Span>,
    pub max_rows: Option<NonZeroUsize>,
    pub max_bytes: Optional<Size>,
    pub journal_quota: Optional<Size>,
}

/// What is wrong, and at which byte of the file.
pub struct Problem {
    pub offset: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        let span = place.span();
        Self { offset: (!span.is_empty()).then_some(span.start), message: message.into() }
    }
}

impl File {
    /// The error never quotes the line, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        toml::from_str(text.trim_start_matches('\u{feff}')).map_err(|error: toml::de::Error| {
            let mut message = error.message().trim().replace("unknown field", "unknown key");
            if message.starts_with("unknown key") {
                let mut quoted = error.message().split('`').skip(1).step_by(2);
                message += &suggestion(quoted.next().unwrap_or_default(), quoted);
            }
            if message.ends_with("expected a string") {
                message = "the value must stand in quotes, with its unit if it has one".into();
            }
            Problem { offset: error.span().map(|span| span.start), message }
        })
    }
}
