//! `weir audit`. It only reads.

mod queries;
pub(crate) mod report;
pub(crate) mod table;

use std::sync::Arc;

use anyhow::Context;
use weir_config::Config;

use self::report::Report;
use crate::outcome::Outcome;
use crate::output::print_json;
use crate::runtime::block_on;
pub use crate::selection::Selection as Arguments;
use crate::sites::{Sites, on_shard};

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Arc::new(Config::load(&arguments.flags)?);
    let tables = arguments.tables(&config)?;
    let report = block_on(async {
        let (sites, mut report) = (Sites::read(&config).await?, Report::default());
        let all = arguments.sites(&sites, &tables)?;
        for (at, (name, site)) in all.iter().enumerate() {
            let place = || format!("{}{}", site.table, on_shard(&site.label()));
            let shard = sites.connect(site).await.with_context(place)?;
            let mut audited =
                table::audit(&config, &shard, site, arguments).await.with_context(place)?;
            let is_last = all.get(at + 1).is_none_or(|(next, _)| next != name);
            if let Some((_, sharding)) =
                sites.sharding(name).filter(|_| is_last && arguments.is_whole())
            {
                let across =
                    table::across_shards(&sites, sharding, &audited, site, arguments).await;
                audited.across_shards = across.with_context(place)?;
            }
            report.add(audited);
        }
        Ok(report)
    })?;
    if arguments.json { print_json(&report) } else { report.print() }?;
    Ok(Outcome::found(report.findings > 0))
}
