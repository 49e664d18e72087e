//! Finds letters in the data directory, whether or not weir runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use weir_catalog::DataDir;
use weir_config::{DEFAULT_DATA_DIR, table_name};
use weir_delivery::{DEAD_LETTERS_DIRECTORY, DeadLetter, DeadLetters};
use weir_journal::Directory;
use weir_upstream::TableName;

use crate::remote::ConfigFile;

#[derive(clap::Args)]
pub struct Place {
    /// Only this table's letters
    #[arg(long, value_name = "DB.TABLE", value_parser = table_name)]
    table: Option<TableName>,
    /// Where the journals live [default: weir-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub config: ConfigFile,
}

#[derive(clap::Args)]
pub struct Choice {
    /// As `weir dead-letters list` gives them
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
    /// Every letter, or every letter of --table
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    pub place: Place,
}

pub struct Letter {
    pub table: TableName,
    pub id: String,
    store: Arc<DeadLetters>,
}

impl Letter {
    pub fn read(&self) -> anyhow::Result<DeadLetter> {
        self.store.read(&self.id).with_context(|| format!("letter {} of {}", self.id, self.table))
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        self.store.remove(&self.id).with_context(|| format!("letter {} of {}", self.id, self.table))
    }
}

impl Place {
    /// By table, oldest first.
    pub fn letters(&self) -> anyhow::Result<Vec<Letter>> {
        let root = match &self.data_dir {
            Some(given) => given.clone(),
            None => self.config.load()?.map_or(DEFAULT_DATA_DIR.into(), |config| config.data_dir),
        };
        let data = DataDir::new(&root);
        let unreadable = || format!("{} is no data directory of weir's", root.display());
        let mut letters = Vec::new();
        for table in data.tables().with_context(unreadable)? {
            let path = data.table(&table).join(DEAD_LETTERS_DIRECTORY);
            if self.table.as_ref().is_none_or(|only| *only == table) && path.is_dir() {
                let store = Arc::new(DeadLetters::new(Arc::new(Directory::create(&path)?)));
                let letter = |id| Letter { table: table.clone(), id, store: store.clone() };
                letters.extend(store.ids()?.into_iter().map(letter));
            }
        }
        Ok(letters)
    }

    /// All of them or none, so that a mistyped id changes nothing.
    pub fn named(&self, ids: &[String]) -> anyhow::Result<Vec<Letter>> {
        let mut letters = self.letters()?;
        letters.retain(|letter| ids.contains(&letter.id));
        match ids.iter().find(|id| letters.iter().all(|letter| letter.id != **id)) {
            Some(id) => bail!("there is no letter {id}; `weir dead-letters list` shows them all"),
            None => Ok(letters),
        }
    }
}

impl Choice {
    pub fn letters(&self) -> anyhow::Result<Vec<Letter>> {
        if self.all { self.place.letters() } else { self.place.named(&self.ids) }
    }
}
