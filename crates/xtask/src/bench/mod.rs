//! Measure weir beside the other ways to put small INSERTs into ClickHouse.

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: Options) -> anyhow::Result<()> {
    anyhow::bail!("not built")
}
