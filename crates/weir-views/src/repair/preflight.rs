//! What must hold on every replica before a repair starts.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_formats::sql::clauses::Engine;
use weir_upstream::{Error, TableName, number};

use super::Repair;
use crate::copies::await_copies;
use crate::server::Server;
use crate::sql::External;

/// The mutation of a repair that was cut short may be about to end.
const MUTATION_TIME_MAX: Duration = Duration::from_secs(5);
const MUTATION_POLL: Duration = Duration::from_millis(200);

impl Repair<'_> {
    /// `bytes` is what the rewritten parts will take beside their snapshots.
    pub(super) async fn obstacles(
        &self,
        bytes: u64,
        removes_rows: bool,
    ) -> Result<Vec<String>, Error> {
        let (mut found, (root, table)) = (Vec::new(), self.root());
        if table.is_replicated() {
            let status = self.server().session().await?.replica_status(root).await?;
            if status.active.min(self.servers.len()) < status.total.max(1) {
                found.push(format!(
                    "not all {} replicas of {root} are active and reachable",
                    status.total
                ));
            }
        }
        // FINAL hides a tombstone, which a rewritten partition would then lack.
        let has_tombstones = Engine::parse(&table.engine_full).arguments.len() > 1;
        if removes_rows && has_tombstones && super::rewrite::is_needed(table) {
            found.push("removing duplicates among tombstones needs ClickHouse 25.5".into());
        }
        let pinned = self.replicas.pinned().await?;
        match await_copies(self.replicas, &pinned, &self.server().name, &self.lineage.replicated())
            .await
        {
            Err(Error::NotNow(reason)) => found.push(reason),
            copied => copied?,
        }
        let changed = self
            .lineage
            .targets
            .iter()
            .chain([root])
            .filter_map(|name| self.lineage.tables.get_key_value(name));
        for server in self.servers {
            for (name, table) in changed.clone().filter(|(_, table)| table.is_merge_tree()) {
                if has_mutations(server, name).await? {
                    found.push(format!("{name} has an unfinished mutation on {}", server.name));
                }
                match server.catch_up(name, table).await {
                    Err(Error::NotNow(reason)) => found.push(format!("a replica lags: {reason}")),
                    caught_up => caught_up?,
                }
            }
            let free = free_bytes(server, root).await?;
            if free < bytes {
                found.push(format!("{} has {free} bytes free, and needs {bytes}", server.name));
            }
        }
        Ok(found)
    }
}

async fn has_mutations(server: &Server, table: &TableName) -> Result<bool, Error> {
    let deadline = Instant::now() + MUTATION_TIME_MAX;
    while server.unfinished_mutations(table).await? > 0 {
        if Instant::now() >= deadline {
            return Ok(true);
        }
        sleep(MUTATION_POLL).await;
    }
    Ok(false)
}

/// On the fullest disk that holds parts of the table. A mutation writes a part where it was.
async fn free_bytes(server: &Server, table: &TableName) -> Result<u64, Error> {
    let from = format!(
        "FROM system.disks WHERE name IN (SELECT disk_name FROM {})",
        crate::server::parts_of(table)
    );
    let free = server.texts(["min(unreserved_space)"], &from, &External::new()).await?;
    free.first().map_or(Ok(u64::MAX), |[bytes]| number(bytes))
}
