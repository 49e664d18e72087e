//! `weir journal`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use weir_journal::Directory;

pub const EXAMPLES: &str = "Examples:
  weir journal salvage weir-data/tables/default.events/journal";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep every readable record of a damaged journal, and set its damaged files aside
    #[command(after_help = EXAMPLES)]
    Salvage {
        /// The directory that start-up named
        directory: PathBuf,
    },
}

pub fn run(Command::Salvage { directory }: &Command) -> anyhow::Result<()> {
    ensure!(directory.is_dir(), "{} is not a directory", directory.display());
    println!("{}", weir_journal::salvage(Arc::new(Directory::create(directory)?))?);
    Ok(())
}
