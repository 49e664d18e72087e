//! The configuration file, as written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use crate::problem::Problem;
use crate::values::{Optional, suggestion};
use crate::{clickhouse, limits, listen, redis, table_sections};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub data_dir: Optional<PathBuf>,
    pub listen: listen::Section,
    pub clickhouse: clickhouse::Section,
    pub redis: Option<redis::Section>,
    pub batch: table_sections::Batch,
    pub limits: limits::Section,
    pub tables: BTreeMap<Spanned<String>, table_sections::Table>,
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
            if let Some((found, expected)) = message.rsplit_once(", expected ")
                && found.starts_with("invalid type: string")
            {
                message = format!("a string cannot stand here: expected {expected}");
            }
            if message.ends_with("expected a string") {
                message = "the value must stand in quotes, with its unit if it has one".into();
            }
            Problem { offset: error.span().map(|span| span.start), message }
        })
    }
}
