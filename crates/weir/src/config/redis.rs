//! `[redis]`.

use serde::Deserialize;
use weir_filter::Store;

use super::file::Problem;
use super::values::{Optional, or};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub url: Optional<String>,
    pub namespace: Optional<String>,
}

pub struct RedisConfig {
    url: String,
    pub namespace: String,
}

impl RedisConfig {
    pub(super) fn new(section: Section) -> Result<Self, Problem> {
        let url = or(section.url, "redis://127.0.0.1:6379");
        Ok(Self { url, namespace: or(section.namespace, "weir") })
    }

    /// It connects when it is first used.
    pub fn store(&self) -> anyhow::Result<Store> {
        Ok(Store::redis(&self.url, &self.namespace)?)
    }
}
