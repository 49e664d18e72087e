//! The flags of `weir audit`.

use std::num::NonZeroU64;
use std::time::Duration;

use weir_config::{Flags, table_name};
use weir_upstream::TableName;

#[derive(clap::Args)]
pub struct Arguments {
    /// The tables to read [default: those that have a key]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    pub tables: Vec<TableName>,
    /// Read only this partition, by its name or id in system.parts; repeat it for more
    #[arg(long, value_name = "PARTITION")]
    pub partition: Vec<String>,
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

impl Arguments {
    pub fn query_time_max(&self) -> Duration {
        Duration::from_secs(self.timeout.get())
    }
}
