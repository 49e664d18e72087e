//! A load generator for weir or any ClickHouse endpoint.

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: Options) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
