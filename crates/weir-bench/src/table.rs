//! The table under test: its creation, the final check, and its removal.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use weir_wire::Code;

use crate::client::{Client, Endpoint, Statement};
use crate::error::Error;
use crate::options::Options;
use crate::quote::quote;
use crate::rows::create_statement;
use crate::totals::Totals;

const POLL: Duration = Duration::from_millis(50);

pub struct Table<'a> {
    endpoint: &'a Endpoint,
    /// Quoted for SQL.
    name: String,
    patience: Duration,
    /// Only a table that this run has created is ever dropped.
    is_own: bool,
}

impl<'a> Table<'a> {
    pub async fn open(endpoint: &'a Endpoint, options: &Options) -> Result<Self, Error> {
        let name = quote(&options.table.name)?;
        let mut table =
            Self { endpoint, name, patience: options.connection.timeout, is_own: false };
        if options.table.append {
            return Ok(table);
        }
        match table.query(&create_statement(&table.name)).await {
            Ok(_) => table.is_own = true,
            Err(Error::Refused(refusal)) if refusal.code == Code::TABLE_ALREADY_EXISTS => {
                return Err(Error::Usage(format!(
                    "the table {} exists: name another with --table, or pass --append to leave \
                     made-up rows in it",
                    options.table.name
                )));
            }
            Err(error) => {
                let doing = format!("cannot create {} at {}", options.table.name, endpoint.url);
                return Err(error.while_doing(doing));
            }
        }
        Ok(table)
    }

    /// Waits until the table has this many rows of the run, or has stopped gaining any.
    pub async fn await_rows(&self, run: u32, rows: u64) -> Result<(), Error> {
        let sql = format!("SELECT toString(count()) FROM {}", self.rows_of(run));
        let (mut last, mut last_changed) = (0, Instant::now());
        loop {
            let asked = Instant::now();
            let [found] = self.numbers(&sql).await?;
            if found != last {
                (last, last_changed) = (found, Instant::now());
            }
            if found >= rows || last_changed.elapsed() >= self.patience {
                return Ok(());
            }
            sleep(POLL.max(asked.elapsed())).await;
        }
    }

    pub async fn totals(&self, run: u32) -> Result<Totals, Error> {
        let numbers = ["count()", "uniqExact(settle_ms, id, rev)", "toUInt64(sum(amount) * 100)"];
        let line = numbers.map(|number| format!("toString({number})")).join(", ' ', ");
        let sql = format!("SELECT concat({line}) FROM {}", self.rows_of(run));
        let [rows, keys, cents] = self.numbers(&sql).await?;
        Ok(Totals { rows, keys, cents })
    }

    fn rows_of(&self, run: u32) -> String {
        match self.is_own {
            true => self.name.clone(),
            false => format!("{} WHERE bitShiftRight(provider_uid, 32) = {run}", self.name),
        }
    }

    pub async fn drop_if_own(&self) -> Result<(), Error> {
        if self.is_own {
            let dropped = self.query(&format!("DROP TABLE {}", self.name)).await;
            dropped.map_err(|error| error.while_doing(format!("cannot drop {}", self.name)))?;
        }
        Ok(())
    }

    async fn numbers<const COUNT: usize>(&self, sql: &str) -> Result<[u64; COUNT], Error> {
        let line = self.query(sql).await?;
        let numbers: Option<Vec<_>> = line.split(' ').map(|word| word.parse().ok()).collect();
        let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
        numbers.ok_or_else(|| Error::Protocol(format!("{sql} gave {line:?}")))
    }

    /// On a connection of its own, since one that sat out the run may have been closed.
    async fn query(&self, sql: &str) -> Result<String, Error> {
        let mut client = Client::new(self.endpoint, &Statement::default());
        timeout(self.patience, client.query(sql)).await?
    }
}
