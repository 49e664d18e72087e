//! Measure the filter with tens of millions of keys.

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: Options) -> anyhow::Result<()> {
    anyhow::bail!("not built")
}
