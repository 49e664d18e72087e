//! Replays and drops dead letters.

use std::path::Path;
use std::time::Duration;

use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_catalog::{DataDir, now_ms};
use weir_delivery::{AcceptError, DeadLetter, DeadLetters, Entry};
use weir_status::LetterReceipt;
use weir_upstream::TableName;

use crate::control::Control;
use crate::parameters::Parameters;
use crate::reply::{Outcome, bad, failed, json, unavailable};

const ROOM_WAIT_MAX: Duration = Duration::from_secs(10);

struct Found {
    table: TableName,
    id: String,
    letters: DeadLetters,
}

impl Control {
    /// The letter goes only once its rows are in the journal. A crash in between leaves both, and
    /// the token then makes a second replay a repeat.
    pub(crate) async fn replay_letter(&self, parameters: &Parameters) -> Outcome {
        let _exclusive = self.operating.lock().await;
        let found = block_in_place(|| Found::new(&self.config.data_dir, parameters))?;
        let DeadLetter { conditions, rows, .. } = block_in_place(|| found.read())?;
        let count = rows.rows();
        let entry = Entry {
            accepted_ms: now_ms(),
            token: format!("weir-letter:{}", found.id).into(),
            deduplicate: true,
            conditions,
            rows: rows.into(),
        };
        let full = || unavailable("The journal is full, or its disk is.");
        timeout(ROOM_WAIT_MAX, self.tables.disk_reserve.wait()).await.map_err(|_| full())?;
        let (handle, _gate) = self.tables.enter(&found.table).await.map_err(failed)?;
        match handle.table.accept(entry, ROOM_WAIT_MAX).await {
            Ok(_) => found.remove(count, "replayed"),
            Err(AcceptError::Full) => Err(full()),
            Err(AcceptError::Fatal(fatal)) => {
                self.tables.fail(fatal.clone());
                Err(failed(fatal))
            }
        }
    }

    pub(crate) async fn drop_letter(&self, parameters: &Parameters) -> Outcome {
        let _exclusive = self.operating.lock().await;
        let found = block_in_place(|| Found::new(&self.config.data_dir, parameters))?;
        // A damaged letter can be dropped too.
        let rows = block_in_place(|| found.read()).map_or(0, |letter| letter.rows.rows());
        found.remove(rows, "dropped")
    }
}

impl Found {
    fn new(data_dir: &Path, parameters: &Parameters) -> Outcome<Self> {
        let (Some(table), Some(id)) = (parameters.table()?, parameters.get("id")) else {
            return Err(bad("Give `table` and `id`."));
        };
        let missing = (StatusCode::NOT_FOUND, format!("{table} has no dead letter {id:?}."));
        let letters = DataDir::new(data_dir).dead_letters(&table).map_err(failed)?;
        let Some(letters) = letters else { return Err(missing) };
        let id = letters.ids().map_err(failed)?.into_iter().find(|known| known == id);
        Ok(Self { table, id: id.ok_or(missing)?, letters })
    }

    fn read(&self) -> Outcome<DeadLetter> {
        self.letters.read(&self.id).map_err(failed)
    }

    fn remove(self, rows: usize, how: &str) -> Outcome {
        let Self { table, id, letters } = self;
        block_in_place(|| letters.remove(&id)).map_err(failed)?;
        tracing::info!(%table, id, rows, "a dead letter is {how}");
        json(&LetterReceipt { table: table.to_string(), id, rows: rows as u64 })
    }
}
