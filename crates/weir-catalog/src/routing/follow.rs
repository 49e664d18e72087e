//! Reads the topology when it is wanted, and has the tables and the shards follow it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};
use weir_upstream::{Topology, TopologyRows};

use super::{PATIENCE, file};
use crate::tables::Tables;

/// While shards have journals, the topology is read this often unasked.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Runs until the process ends.
pub(crate) async fn follow(tables: Arc<Tables>) {
    let (known, mut wanted) = (&tables.routing.known, tables.routing.wanted.subscribe());
    loop {
        let (asked, mut reading) = (Instant::now(), pin!(refresh(&tables)));
        let outcome = match timeout(PATIENCE, reading.as_mut()).await {
            Ok(outcome) => outcome,
            Err(_) => {
                known.send_modify(|known| {
                    known.trouble = Some("the server is slow to list its tables".into())
                });
                reading.await
            }
        };
        let trouble = outcome.err().map(|error| format!("{error:#}"));
        known.send_modify(|known| (known.asked, known.trouble) = (Some(asked), trouble.clone()));
        if trouble.is_some() {
            sleep(RETRY_PAUSE).await;
        }
        while timeout(POLL_INTERVAL, wanted.wait_for(|since| *since > asked)).await.is_err()
            && trouble.is_none()
            && tables.on_shards().is_empty()
        {}
    }
}

async fn refresh(tables: &Arc<Tables>) -> anyhow::Result<()> {
    let (routing, config) = (&tables.routing, &tables.config);
    let (old, rows) =
        (routing.last(), TopologyRows::read(&mut *routing.cluster.any().await?).await?);
    if rows == old.rows {
        routing.known.send_modify(|known| known.is_read = true);
        return Ok(());
    }
    block_in_place(|| file::update(&tables.data_dir(), &old.rows, &rows))?;
    let topology = Arc::new(Topology::from(rows));
    routing.shards.follow(&topology);
    if topology.routes != old.routes {
        block_in_place(|| tables.change_settings(|settings| settings.follow(&topology)));
        let mut handles = tables.every_journal();
        handles.retain(|handle| config.table(handle.table.name()).policy != *handle.table.policy());
        join_all(handles.iter().map(|handle| tables.reconfigure(handle))).await;
    }
    routing.known.send_modify(|known| (known.topology, known.is_read) = (topology, true));
    tables.host_keyed().await
}
