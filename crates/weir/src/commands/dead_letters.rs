//! `weir dead-letters`. It reads the data directory, whether or not weir runs.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use weir_columns::native::{Framing, write_block};
use weir_delivery::{DEAD_LETTERS_DIRECTORY, DeadLetters};
use weir_journal::Directory;
use weir_upstream::TableName;

use crate::config::DEFAULT_DATA_DIR;
use crate::data_dir::DataDir;

#[derive(clap::Subcommand)]
pub enum Command {
    /// One line for each letter: its id, table, time, row count and reason
    List(Place),
    /// Write a letter's rows to standard output, in ClickHouse's Native format
    Export {
        id: String,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub struct Place {
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::List(place) => list(place),
        Command::Export { id, place } => export(id, place),
    }
}

fn list(place: &Place) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for (table, letters) in place.shelves()? {
        for id in letters.ids()? {
            let letter = letters.read(&id).with_context(|| format!("letter {id} of {table}"))?;
            let time = jiff::Timestamp::from_second((letter.written_ms / 1000) as i64)?;
            let reason = letter.reason.replace(char::is_control, " ");
            writeln!(out, "{id}\t{table}\t{time}\t{}\t{reason}", letter.rows.rows())?;
        }
    }
    Ok(())
}

fn export(id: &str, place: &Place) -> anyhow::Result<()> {
    ensure!(!std::io::stdout().is_terminal(), "the rows are binary: send them to a file or a pipe");
    for (_, letters) in place.shelves()? {
        if letters.ids()?.iter().any(|known| known == id) {
            let mut bytes = Vec::new();
            write_block(&letters.read(id)?.rows, Framing::Plain, &mut bytes);
            return Ok(std::io::stdout().write_all(&bytes)?);
        }
    }
    bail!("there is no letter {id}; `weir dead-letters list` shows them all")
}

impl Place {
    fn shelves(&self) -> anyhow::Result<Vec<(TableName, DeadLetters)>> {
        let data = DataDir::new(&self.data_dir);
        let unreadable = || format!("{} is no data directory of weir's", self.data_dir.display());
        let mut shelves = Vec::new();
        for table in data.tables().with_context(unreadable)? {
            let path = data.table(&table).join(DEAD_LETTERS_DIRECTORY);
            if path.is_dir() {
                shelves.push((table, DeadLetters::new(Arc::new(Directory::create(&path)?))));
            }
        }
        Ok(shelves)
    }
}
