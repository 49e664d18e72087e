//! Waits for a second copy of an INSERT's parts, in place of the server's `insert_quorum`.
//!
//! The server fails a quorum INSERT whenever its replica has joined Keeper anew, and by then the
//! table may have the block while the views do not. Without a quorum its retries finish both. So
//! where no deduplication window would let a resend mend the views, weir asks for no quorum and
//! looks for the copies itself.

use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weir_upstream::{Error, Part, PartName, Pinned, PooledSession, Replicas, TableName, View};

use crate::parts::{Watermarks, visible};

const POLL_FIRST: Duration = Duration::from_millis(10);
const POLL_MAX: Duration = Duration::from_millis(200);
/// One replica is asked at first, and one more after each such wait.
const NEXT_REPLICA_AFTER: Duration = Duration::from_millis(500);
/// How often the replica that wrote the parts is asked whether it still has them.
const WRITER_INTERVAL: Duration = Duration::from_secs(2);

/// The replicated tables that an INSERT writes to, each with its watermarks from before it.
pub(crate) struct QuorumCheck(Vec<(TableName, Watermarks)>);

/// For each table, the parts that a second replica must hold.
type Wanted = Mutex<Vec<(TableName, Vec<PartName>)>>;

impl QuorumCheck {
    /// Call before the INSERT is opened. `None` if the server's own quorum is to be used.
    pub async fn begin(
        table: &TableName,
        pinned: &mut Pinned,
        views: &[View],
    ) -> Result<Option<Self>, Error> {
        if pinned.copies() < 2 || !pinned.table.has_views {
            return Ok(None);
        }
        if pinned.status.as_ref().is_some_and(|status| status.active < pinned.copies()) {
            return Err(Error::NotNow("fewer than 2 replicas are active".into()));
        }
        let (mut names, mut unexplored) = (vec![table], Vec::from_iter(views));
        while let Some(view) = unexplored.pop() {
            let Some(target) = &view.target else { continue };
            if target.table.is_replicated() && !names.contains(&&target.name) {
                names.push(&target.name);
            }
            unexplored.extend(&target.views);
        }
        let mut before = Vec::new();
        for name in names {
            let Some(parts) = visible(pinned.session.list_parts(name).await)? else {
                return pinned.session.ping().await.map(|()| None);
            };
            before.push((name.clone(), Watermarks::of(&parts)));
        }
        Ok(Some(Self(before)))
    }

    /// Call once the INSERT has succeeded. It waits for as long as an INSERT may live.
    pub async fn wait(&self, replicas: &Replicas, pinned: &mut Pinned) -> Result<(), Error> {
        let deadline = Instant::now() + replicas.insert_life();
        let mut wanted = Vec::new();
        for (name, before) in &self.0 {
            wanted.push((name.clone(), new_parts(before, &pinned.session.list_parts(name).await?)));
        }
        let (wanted, path) = (Mutex::new(wanted), pinned.shared_identity().to_owned());
        let asked = Mutex::new(vec![pinned.session.server().to_owned()]);
        let others = pinned.status.as_ref().map_or(1, |status| status.total.max(2) - 1);
        let table = &pinned.stored_name(replicas.table()).clone();
        let watcher =
            CopyWatcher { replicas, table, keeper_path: &path, wanted: &wanted, asked: &asked };
        let mut copied = select_ok((0..others as u32).map(|nth| Box::pin(watcher.watch(nth))));
        while Instant::now() < deadline {
            tokio::select! {
                biased;
                found = &mut copied => return found.map(drop),
                () = sleep(WRITER_INTERVAL) => self.forget_dropped(pinned, &wanted).await?,
            }
        }
        Err(Error::QuorumUnconfirmed)
    }

    /// No replica will fetch a part that was dropped, or that merges have left without rows.
    async fn forget_dropped(&self, pinned: &mut Pinned, wanted: &Wanted) -> Result<(), Error> {
        for (at, (name, _)) in self.0.iter().enumerate() {
            let parts = pinned.session.list_parts(name).await?;
            wanted.lock()[at].1.retain(|part| is_held(part, &parts));
        }
        Ok(())
    }
}

/// Looks for the wanted parts on replicas other than the one that wrote them.
struct CopyWatcher<'a> {
    replicas: &'a Replicas,
    table: &'a TableName,
    keeper_path: &'a str,
    wanted: &'a Wanted,
    /// The writer, and the servers that are being watched.
    asked: &'a Mutex<Vec<String>>,
}

impl CopyWatcher<'_> {
    /// Returns once one replica holds all the parts.
    async fn watch(&self, nth: u32) -> Result<(), Error> {
        sleep(NEXT_REPLICA_AFTER * nth).await;
        loop {
            let is_free = |name: &str| self.asked.lock().iter().all(|other| other != name);
            if let Ok(mut session) = self.replicas.cluster().session(&is_free).await {
                let server = session.server().to_owned();
                self.asked.lock().push(server.clone());
                match self.await_parts(&mut session).await {
                    Ok(true) => return Ok(()),
                    Ok(false) => continue,
                    Err(_) => self.asked.lock().retain(|other| *other != server),
                }
            }
            sleep(NEXT_REPLICA_AFTER).await;
        }
    }

    /// False if the server is no replica of this table.
    async fn await_parts(&self, session: &mut PooledSession) -> Result<bool, Error> {
        if session.replica_status(self.table).await?.keeper_path != self.keeper_path {
            return Ok(false);
        }
        let (tables, mut pause) = (self.wanted.lock().len(), POLL_FIRST);
        for at in 0..tables {
            let name = self.wanted.lock()[at].0.clone();
            loop {
                let parts = session.list_parts(&name).await?;
                if self.wanted.lock()[at].1.iter().all(|part| is_held(part, &parts)) {
                    break;
                }
                sleep(pause).await;
                pause = POLL_MAX.min(pause * 2);
            }
        }
        Ok(true)
    }
}

/// The smallest parts that hold blocks from after the watermarks. The INSERT's own are among them.
fn new_parts(before: &Watermarks, parts: &[Part]) -> Vec<PartName> {
    let names = parts.iter().map(|part| &part.name);
    let new =
        Vec::from_iter(names.filter(|name| before.has_new_blocks(name) && is_held(name, parts)));
    let is_smallest =
        |name: &&PartName| new.iter().all(|other| other == name || !name.covers(other));
    new.iter().copied().filter(is_smallest).cloned().collect()
}

fn is_held(wanted: &PartName, parts: &[Part]) -> bool {
    parts.iter().any(|part| part.active && part.rows > 0 && part.name.covers(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(listed: &[(&str, u64, bool)]) -> Vec<Part> {
        let part = |&(name, rows, active): &(&str, u64, bool)| Part {
            name: PartName::parse(name.as_bytes()).unwrap(),
            rows,
            active,
        };
        listed.iter().map(part).collect()
    }

    #[test]
    fn a_part_is_wanted_by_its_own_name_while_that_is_listed() {
        let before = Watermarks::of(&parts(&[("a_0_4_1", 9, true), ("b_2_2_0", 1, true)]));
        let after = parts(&[
            ("a_0_4_1", 9, false),
            ("a_5_5_0", 1, false),
            ("a_0_5_2", 10, true),
            ("b_2_3_1", 2, true),
            ("dropped_7_7_0", 1, false),
        ]);
        assert_eq!(new_parts(&before, &after), [after[1].name.clone(), after[3].name.clone()]);
    }

    #[test]
    fn an_empty_part_in_place_of_a_lost_one_is_no_copy() {
        let wanted = PartName::parse(b"a_5_5_0").unwrap();
        assert!(is_held(&wanted, &parts(&[("a_0_5_2", 10, true)])));
        let others = [("a_5_5_0", 0, true), ("a_0_4_1", 9, true), ("b_5_5_0", 1, true)];
        assert!(!is_held(&wanted, &parts(&others)));
    }
}
