//! `weir dead-letters`. Only `replay`, and the letters of other instances, need weir to run.

mod change;
mod find;
mod json;
mod read;

use self::find::{Choice, Place};
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// One line for each letter: its id, table, time, row count and reason
    #[command(after_help = "Examples:
  weir dead-letters list --config weir.toml
  weir dead-letters list --table default.events --json")]
    List {
        /// Print JSON lines
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: Place,
    },
    /// One line of JSON for each row, with its letter, table and reason
    #[command(after_help = "Examples:
  weir dead-letters show 1798190000000-5f2a9c41d07be386
  weir dead-letters show --all --table default.events | jq -c .row")]
    Show(Choice),
    /// Write a letter's rows to standard output, in ClickHouse's Native format
    #[command(after_help = "Examples:
  weir dead-letters export 1798190000000-5f2a9c41d07be386 > rows.native")]
    Export {
        /// As `weir dead-letters list` gives it
        id: String,
        #[command(flatten)]
        place: Place,
    },
    /// Hand letters back to the running weir, which checks and delivers their rows again
    #[command(after_help = "Examples:
  weir dead-letters replay 1798190000000-5f2a9c41d07be386 --config weir.toml
  weir dead-letters replay --all --table default.events")]
    Replay {
        /// Also a letter whose rows a table without a key may already hold
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        choice: Choice,
    },
    /// Delete letters for good. Without --yes, only list those that would go
    #[command(after_help = "Examples:
  weir dead-letters drop --all --table default.events
  weir dead-letters drop 1798190000000-5f2a9c41d07be386 --yes")]
    Drop {
        /// Confirm that these acknowledged rows may be lost
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        choice: Choice,
    },
}

pub fn run(command: &Command) -> anyhow::Result<Outcome> {
    match command {
        Command::List { json, place } => read::list(&place.letters()?, *json)?,
        Command::Show(choice) => read::show(&choice.letters()?)?,
        Command::Export { id, place } => read::export(&place.named(std::slice::from_ref(id))?[0])?,
        Command::Replay { force, choice } => return change::replay(choice, *force),
        Command::Drop { yes, choice } => change::drop(&choice.letters()?, *yes)?,
    }
    Ok(Outcome::Clean)
}
