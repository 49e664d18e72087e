//! Two connectors on one topic: one straight into ClickHouse, and one through weir.

use anyhow::{Result, ensure};
use weir_testbed::Weir;

use super::feed::Feed;
use super::pipeline::Pipeline;

pub struct Pair<'a> {
    pub feed: &'a Feed<'a>,
    pub direct: Pipeline<'a>,
    pub proxied: Pipeline<'a>,
    weir: &'a Weir,
}

impl<'a> Pair<'a> {
    /// A pair for each feed, not yet started.
    pub fn each(feeds: &'a [Feed], weir: &'a Weir) -> Vec<Self> {
        let pair = |feed| {
            let (direct, proxied) = (Pipeline::direct(feed), Pipeline::through(weir, feed));
            Self { feed, direct, proxied, weir }
        };
        feeds.iter().map(pair).collect()
    }

    /// Both tables are exact.
    pub fn ensure_same(&self) -> Result<()> {
        let rows = self.direct.ensure_exact()?.rows;
        self.ensure_weir_exact()?;
        println!("  {}: {rows} rows, exact on both sides", self.feed.case);
        Ok(())
    }

    /// The direct table and its view count rows twice, and those behind weir are exact.
    pub fn ensure_duplicates_only_directly(&self) -> Result<()> {
        let (case, direct, exact) = (&self.feed.case, self.direct.contents(), self.feed.expected());
        let stored = self.feed.table.duplicates(self.direct.server);
        ensure!(
            stored > 0 && direct.view_total != exact.view_total,
            "{case}: the fault made no duplicate without weir"
        );
        self.ensure_weir_exact()?;
        let dropped = self.metric("weir_rows_total", &[("outcome", "duplicate")]);
        ensure!(dropped > 0, "{case}: the fault sent weir no duplicate");
        println!(
            "  {case}: {} rows; directly {stored} more, and a total of {} for {}; \
             weir dropped {dropped} and is exact",
            exact.rows, direct.view_total, exact.view_total
        );
        Ok(())
    }

    /// Also fails if rows went around weir's journal or its decoders.
    pub fn ensure_weir_exact(&self) -> Result<()> {
        let (case, rows) = (&self.feed.case, self.proxied.ensure_exact()?.rows);
        let stored = self.metric("weir_rows_total", &[("outcome", "stored")]);
        ensure!(stored == rows, "{case}: weir batched {stored} of {rows} rows");
        let unsure = self.metric("weir_server_parsed_inserts_total", &[]);
        ensure!(unsure == 0, "{case}: weir left {unsure} INSERTs for ClickHouse to parse");
        Ok(())
    }

    fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.weir.metric(name, &[&[("table", &*self.feed.table.name())], labels].concat())
    }
}

/// Both pipelines of every pair.
pub fn sides<'p, 'a>(pairs: &'p [Pair<'a>]) -> impl Iterator<Item = &'p Pipeline<'a>> {
    pairs.iter().flat_map(|pair| [&pair.direct, &pair.proxied])
}

/// Starts every connector, and waits until its tasks have their partitions.
pub fn start(pairs: &[Pair]) -> Result<()> {
    sides(pairs).try_for_each(Pipeline::submit)?;
    sides(pairs).try_for_each(Pipeline::await_tasks)
}

/// Gives every topic new rows.
pub fn add(pairs: &[Pair], count: usize) -> Result<()> {
    pairs.iter().try_for_each(|pair| pair.feed.add(count).map(drop))
}

pub fn catch_up(pairs: &[Pair]) -> Result<()> {
    sides(pairs).try_for_each(Pipeline::catch_up)
}
