//! Finds letters in the data directory, whether or not weir runs, and those of the whole fleet
//! through a weir that does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use weir_catalog::DataDir;
use weir_config::{DEFAULT_DATA_DIR, table_name};
use weir_delivery::{DEAD_LETTERS_DIRECTORY, DeadLetter, DeadLetters};
use weir_journal::Directory;
use weir_status::{LetterFile, Letters};
use weir_upstream::TableName;

use crate::remote::{Admin, ConfigFile, Target, parameter};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Place {
    /// Only this table's letters
    #[arg(long, value_name = "DB.TABLE", value_parser = table_name)]
    table: Option<TableName>,
    /// Where the journals live [default: weir-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Only one instance's letters, and not those of all that share its Redis
    #[arg(long)]
    pub local: bool,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    target: Target,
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
    source: Source,
}

enum Source {
    Disk(Arc<DeadLetters>),
    /// Through this weir, from the instance with this id.
    Fleet(Arc<Admin>, String),
}

impl Letter {
    pub fn read(&self) -> anyhow::Result<DeadLetter> {
        let read = || match &self.source {
            Source::Disk(store) => Ok(store.read(&self.id)?),
            Source::Fleet(admin, _) => {
                let table = parameter(&self.table);
                let parameters = self.parameters(&table);
                let body = block_on(admin.get_guarded("/dead-letters/file", &parameters))?;
                let LetterFile { base64 } = serde_json::from_slice(&body)?;
                anyhow::Ok(DeadLetter::decode(&BASE64_STANDARD.decode(base64)?)?)
            }
        };
        read().with_context(|| format!("letter {} of {}", self.id, self.table))
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        let removed = match &self.source {
            Source::Disk(store) => store.remove(&self.id).map_err(Into::into),
            Source::Fleet(admin, _) => block_on(self.post(admin, "/dead-letters/drop")),
        };
        removed.with_context(|| format!("letter {} of {}", self.id, self.table))
    }

    pub async fn post(&self, admin: &Admin, path: &str) -> anyhow::Result<()> {
        admin.post(path, &self.parameters(&parameter(&self.table))).await.map(drop)
    }

    fn parameters<'a>(&'a self, table: &'a str) -> Vec<(&'a str, &'a str)> {
        let mut parameters = vec![("table", table), ("id", &self.id)];
        if let Source::Fleet(_, instance) = &self.source {
            parameters.push(("instance", instance));
        }
        parameters
    }
}

impl Place {
    pub fn admin(&self) -> anyhow::Result<Admin> {
        Ok(self.target.resolve(self.config.load()?.as_ref())?)
    }

    /// By table, oldest first. A running weir is asked if it can know more than the disk.
    pub fn letters(&self) -> anyhow::Result<Vec<Letter>> {
        let config = self.config.load()?;
        let has_fleet = config.as_ref().is_some_and(|config| config.redis.is_some());
        let root = self.data_dir.clone().or(config.map(|config| config.data_dir));
        let is_elsewhere = root.is_none() && !Path::new(DEFAULT_DATA_DIR).is_dir();
        let root = root.unwrap_or(DEFAULT_DATA_DIR.into());
        let expects_weir = self.target.is_given() || (has_fleet && !self.local);
        if self.data_dir.is_none() && (expects_weir || is_elsewhere) {
            match self.ask() {
                Ok(letters) => return Ok(letters),
                Err(error) if expects_weir && !root.is_dir() => return Err(error),
                Err(error) if expects_weir => {
                    tracing::warn!("only the letters in {} are known: {error:#}", root.display())
                }
                Err(_) => {}
            }
        }
        self.read(&root)
    }

    fn ask(&self) -> anyhow::Result<Vec<Letter>> {
        let (admin, table) = (Arc::new(self.admin()?), self.table.as_ref().map(parameter));
        let of_table = table.iter().map(|table| ("table", table.as_str()));
        let parameters = Vec::from_iter(of_table.chain(self.local.then_some(("local", "1"))));
        let body = block_on(admin.get_guarded("/dead-letters", &parameters))?;
        let Letters { letters, missing } = serde_json::from_slice(&body)?;
        missing.iter().for_each(|why| tracing::warn!("letters may be missing: {why}"));
        let mut letters = Vec::from_iter(letters.into_iter().map(|letter| Letter {
            table: TableName::new(&letter.database, &letter.table),
            id: letter.id,
            source: Source::Fleet(admin.clone(), letter.instance),
        }));
        letters.sort_by(|a, b| (&a.table, &a.id).cmp(&(&b.table, &b.id)));
        Ok(letters)
    }

    fn read(&self, root: &Path) -> anyhow::Result<Vec<Letter>> {
        let data = DataDir::new(root);
        let unreadable = || format!("{} is no data directory of weir's", root.display());
        let mut letters = Vec::new();
        for table in data.tables().with_context(unreadable)? {
            let path = data.table(&table).join(DEAD_LETTERS_DIRECTORY);
            if self.table.as_ref().is_none_or(|only| *only == table) && path.is_dir() {
                let store = Arc::new(DeadLetters::new(Arc::new(Directory::create(&path)?)));
                let letter =
                    |id| Letter { table: table.clone(), id, source: Source::Disk(store.clone()) };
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
