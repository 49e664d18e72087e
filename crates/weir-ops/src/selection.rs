//! The flags that `weir audit` and `weir repair` share.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use weir_config::{Config, Flags, table_name};
use weir_upstream::TableName;

use crate::outcome::Usage;
use crate::sites::{Site, Sites};

const DAYS: u32 = 14;

#[derive(clap::Args)]
pub struct Selection {
    /// The tables [default: those that have a key]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    tables: Vec<TableName>,
    /// Only the shard with this number, of a table that has several
    #[arg(long, value_name = "NUMBER")]
    pub shard: Option<u32>,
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

    /// Each site once, with the name that led to it.
    pub fn sites(
        &self,
        sites: &Sites,
        tables: &[TableName],
    ) -> anyhow::Result<Vec<(TableName, Site)>> {
        let mut all = Vec::<(TableName, Site)>::new();
        for name in tables {
            for site in sites.storing(name, self.shard)? {
                if all.iter().all(|(_, known)| {
                    (&known.table, &known.address) != (&site.table, &site.address)
                }) {
                    all.push((name.clone(), site));
                }
            }
        }
        Ok(all)
    }

    /// Whether no flag leaves a part of a table out.
    pub fn is_whole(&self) -> bool {
        self.shard.is_none() && self.partition.is_empty()
    }

    pub fn days(&self) -> Option<u32> {
        self.days.map(NonZeroU32::get).or(self.partition.is_empty().then_some(DAYS))
    }

    pub fn query_time_max(&self) -> Duration {
        Duration::from_secs(self.timeout.get())
    }
}
