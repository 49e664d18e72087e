//! Replays and drops dead letters.

use std::time::Duration;

use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_delivery::{AcceptError, DeadLetter, DeadLetters, Entry};
use weir_upstream::TableName;

use super::parameters::{Parameters, bad};
use super::{Outcome, failed, json, unavailable};
use crate::data_dir::DataDir;
use crate::proxy::{Proxy, now_ms};
use crate::status::model::LetterReceipt;

const ROOM_WAIT_MAX: Duration = Duration::from_secs(10);

struct Found {
    table: TableName,
    id: String,
    letters: DeadLetters,
}

/// The letter goes only once its rows are in the journal. A crash in between leaves both, and the
/// token then makes a second replay a repeat.
pub async fn replay(proxy: &Proxy, parameters: &Parameters) -> Outcome {
    let _alone = proxy.operating.lock().await;
    let found = block_in_place(|| Found::new(proxy, parameters))?;
    let DeadLetter { conditions, rows, .. } = block_in_place(|| found.read())?;
    let count = rows.rows();
    let entry = Entry {
        accepted_ms: now_ms(),
        user: String::new(),
        token: format!("weir-letter:{}", found.id).into(),
        deduplicate: true,
        conditions,
        rows: rows.into(),
    };
    let full = || unavailable("The journal is full, or its disk is.");
    timeout(ROOM_WAIT_MAX, proxy.headroom.wait()).await.map_err(|_| full())?;
    let (hosted, _gate) = proxy.tables.enter(&found.table).await.map_err(failed)?;
    match hosted.table.accept(entry, ROOM_WAIT_MAX).await {
        Ok(_) => found.remove(count, "replayed"),
        Err(AcceptError::Full) => Err(full()),
        Err(AcceptError::Fatal(fatal)) => {
            proxy.tables.fail(fatal.clone());
            Err(failed(fatal))
        }
    }
}

pub async fn drop(proxy: &Proxy, parameters: &Parameters) -> Outcome {
    let _alone = proxy.operating.lock().await;
    let found = block_in_place(|| Found::new(proxy, parameters))?;
    // A damaged letter can be dropped too.
    let rows = block_in_place(|| found.read()).map_or(0, |letter| letter.rows.rows());
    found.remove(rows, "dropped")
}

impl Found {
    fn new(proxy: &Proxy, parameters: &Parameters) -> Outcome<Self> {
        let (Some(table), Some(id)) = (parameters.table()?, parameters.get("id")) else {
            return Err(bad("Give `table` and `id`."));
        };
        let missing = (StatusCode::NOT_FOUND, format!("{table} has no dead letter {id:?}."));
        let letters = DataDir::new(&proxy.config.data_dir).letters(&table).map_err(failed)?;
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
