//! The flags that `weir audit` and `weir repair` share.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use weir_config::{Config, Flags, table_name};
use weir_upstream::TableName;

use crate::outcome::Usage;

const DAYS: u32 = 14;

#[derive(clap::Args)]
pub struct Selection {
    /// The tables [default: those that have a key]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    tables: Vec<TableName>,
    /// Only this partition, by its name or id in system.parts; repeat it for more
    #[arg(long, value_name = "PARTITION")]
    pub partition: Vec<String>,
    /// Compare the reports over this many days, by their own date column [default: 14, or none
    /// beyond those that --partition feeds]
    #[arg(long, value_name = "DAYS")]
    days: Option<NonZeroU32>,
    /// The most keys that one query groups. It bounds the server's memory: a larger partition is
    /// read several times
    #[arg(long, value_name = "KEYS", default_value = "20000000")]
    pub keys_per_query: NonZeroU64,
    /// How long one query may take
    #[arg(long, value_name = "SECONDS", default_value = "3600")]
    timeout: NonZeroU64,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub flags: Flags,
}

impl Selection {
    pub fn tables(&self, config: &Config) -> Result<Vec<TableName>, Usage> {
        let mut tables = self.tables.clone();
        if tables.is_empty() {
            let listed = config.tables.listed().into_iter();
            tables.extend(
                listed.filter(|(_, table)| table.policy.key().is_some()).map(|(name, _)| name),
            );
        }
        match tables.is_empty() {
            true => Err(Usage("name a table, or give one a key with --key or --config".into())),
            false => Ok(tables),
        }
    }

    pub fn days(&self) -> Option<u32> {
        self.days.map(NonZeroU32::get).or(self.partition.is_empty().then_some(DAYS))
    }

    pub fn query_time_max(&self) -> Duration {
        Duration::from_secs(self.timeout.get())
    }
}
