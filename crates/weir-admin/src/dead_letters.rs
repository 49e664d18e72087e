//! Lists, reads, replays and drops this instance's dead letters.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_catalog::{DataDir, Router, TableHandle, now_ms};
use weir_delivery::{AcceptError, DeadLetter, DeadLetters, Entry};
use weir_status::{Letter, LetterFile, LetterReceipt};
use weir_upstream::{Error, TableName};

use crate::control::Control;
use crate::reply::{Outcome, failed, unavailable};

const ROOM_WAIT_MAX: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum LetterAction {
    Read,
    Replay,
    Drop,
}

struct Found {
    table: TableName,
    id: String,
    letters: DeadLetters,
}

impl Control {
    /// By table, oldest first. It blocks.
    pub(crate) fn letters(&self, only: Option<&TableName>) -> Outcome<Vec<Letter>> {
        let (data, mut all) = (DataDir::new(&self.config.data_dir), Vec::new());
        let tables = data.scan(|_| ()).map_err(failed)?;
        for name in tables.into_iter().filter(|name| only.is_none_or(|only| only == name)) {
            let Some(letters) = data.dead_letters(&name).map_err(failed)? else { continue };
            all.extend(letters.ids().map_err(failed)?.into_iter().map(|id| {
                let (database, table) = (name.database.clone(), name.name.clone());
                Letter { instance: String::new(), database, table, id }
            }));
        }
        Ok(all)
    }

    pub(crate) async fn on_letter(
        &self,
        action: LetterAction,
        table: &TableName,
        id: &str,
    ) -> Outcome<Value> {
        let _exclusive = self.operating.lock().await;
        let found = block_in_place(|| Found::new(&self.config.data_dir, table, id))?;
        match action {
            LetterAction::Read => {
                let file = block_in_place(|| found.letters.export(id)).map_err(failed)?;
                Ok(json!(LetterFile { base64: BASE64_STANDARD.encode(file) }))
            }
            LetterAction::Replay => self.replay(found).await,
            LetterAction::Drop => {
                // A damaged letter can be dropped too.
                let rows = block_in_place(|| found.read()).map_or(0, |letter| letter.rows.rows());
                found.remove(rows, "dropped")
            }
        }
    }

    /// The letter goes only once its rows are in the journal. A crash in between leaves both, and
    /// the token then makes a second replay a repeat.
    async fn replay(&self, found: Found) -> Outcome<Value> {
        let DeadLetter { conditions, rows, .. } = block_in_place(|| found.read())?;
        let count = rows.rows();
        let entry = Entry {
            accepted_ms: now_ms(),
            token: format!("weir-letter:{}", found.id).into(),
            deduplicate: true,
            conditions,
            rows: rows.into(),
        };

        timeout(ROOM_WAIT_MAX, self.tables.disk_reserve.wait()).await.map_err(|_| full())?;
        let (own, _gate) = self.tables.enter(&found.table).await.map_err(failed)?;
        let Some(router) = self.router(&found.table).await.map_err(unavailable)? else {
            return self.append(&own, entry).await.and_then(|()| found.remove(count, "replayed"));
        };
        let parts = router.split(&self.tables.routing, entry).await;
        for (shard, entry) in parts.map_err(|refusal| unavailable(refusal.exception.message))? {
            let (handle, _gate) =
                self.tables.enter_on(&found.table, &shard).await.map_err(failed)?;
            self.append(&handle, entry).await?;
        }
        found.remove(count, "replayed")
    }

    /// Present if clients have written to the table through a `Distributed` one.
    async fn router(&self, table: &TableName) -> Result<Option<Router>, Error> {
        let (routing, settings) = (&self.tables.routing, self.config.table(table));
        if !self.tables.on_shards().iter().any(|handle| handle.table.name() == table) {
            return Ok(None);
        }
        let topology = routing.recent(None).await?;
        let routes = topology.shardings(table).filter(|(_, sharding)| !sharding.shards.is_empty());
        let Some((route, _)) = routes.min_by_key(|(_, sharding)| sharding.key.is_none()) else {
            return Ok(None);
        };
        let front = routing.session(None).await?.describe(&route.fronts[0]).await?;
        Router::new(routing, route, &front, settings.policy.key())
    }

    async fn append(&self, handle: &TableHandle, entry: Entry) -> Outcome<()> {
        match handle.table.accept(entry, ROOM_WAIT_MAX).await {
            Ok(_) => Ok(()),
            Err(AcceptError::Full) => Err(full()),
            Err(error @ (AcceptError::NoCopy(_) | AcceptError::Unconfirmed(_))) => {
                Err(unavailable(error))
            }
            Err(AcceptError::Fatal(fatal)) => {
                self.tables.fail(fatal.clone());
                Err(failed(fatal))
            }
        }
    }
}

fn full() -> (StatusCode, String) {
    unavailable("The journal is full, or its disk is.")
}

impl Found {
    fn new(data_dir: &Path, table: &TableName, id: &str) -> Outcome<Self> {
        let missing = (StatusCode::NOT_FOUND, format!("{table} has no dead letter {id:?}."));
        let letters = DataDir::new(data_dir).dead_letters(table).map_err(failed)?;
        let Some(letters) = letters else { return Err(missing) };
        let id = letters.ids().map_err(failed)?.into_iter().find(|known| known == id);
        Ok(Self { table: table.clone(), id: id.ok_or(missing)?, letters })
    }

    fn read(&self) -> Outcome<DeadLetter> {
        self.letters.read(&self.id).map_err(failed)
    }

    fn remove(self, rows: usize, how: &str) -> Outcome<Value> {
        let Self { table, id, letters } = self;
        block_in_place(|| letters.remove(&id)).map_err(failed)?;
        tracing::info!(%table, id, rows, "a dead letter is {how}");
        Ok(json!(LetterReceipt { table: table.to_string(), id, rows: rows as u64 }))
    }
}
