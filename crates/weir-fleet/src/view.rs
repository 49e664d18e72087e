//! What an instance says about itself, and what it has heard of the others. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_status::Instance;
use weir_upstream::TableName;

use crate::fleet::RENEWAL_TIME;

/// A table in a message: its database and its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String, String);

impl From<&TableName> for Name {
    fn from(table: &TableName) -> Self {
        Self(table.database.clone(), table.name.clone())
    }
}

impl From<Name> for TableName {
    fn from(Name(database, name): Name) -> Self {
        Self::new(&database, &name)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub instance: Instance,
    /// Each table that it has open, with its [`crate::key_description`].
    pub keys: Vec<(Name, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub instance: Instance,
    pub keys: BTreeMap<TableName, String>,
    /// When the heartbeat began that brought this.
    pub(crate) heard: Option<Instant>,
}

impl From<Report> for Peer {
    fn from(Report { instance, keys }: Report) -> Self {
        let keys = keys.into_iter().map(|(name, key)| (name.into(), key)).collect();
        Self { instance, keys, heard: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct View {
    /// When the last heartbeat began. `None` until one has ended.
    pub asked: Option<Instant>,
    /// Why that one failed.
    pub error: Option<String>,
    /// Whether it failed slowly, so that reads and INSERTs had better not wait for another.
    pub has_timed_out: bool,
    /// Since when none has failed, and the lease has been running.
    pub in_contact_since: Option<Instant>,
    /// What this instance said, or tried to say.
    pub own: Peer,
    /// As of the last heartbeat that succeeded.
    pub peers: Vec<Peer>,
}

impl View {
    pub fn live_peers(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(|peer| !peer.instance.silent)
    }

    /// Right after an outage, a lease that is missing says nothing of its holder. So those that
    /// were live before it stay so, until they have had time to renew.
    pub(crate) fn keep_renewing_peers(&mut self, before: &Self) {
        let since = self.in_contact_since;
        if self.asked >= since.map(|since| since + RENEWAL_TIME) {
            return;
        }
        for peer in before.live_peers().filter(|peer| peer.heard < since) {
            if !self.is_live(&peer.instance.id) {
                self.peers.retain(|other| other.instance.id != peer.instance.id);
                self.peers.push(peer.clone());
            }
        }
    }

    pub fn is_live(&self, id: &str) -> bool {
        self.live_peers().any(|peer| peer.instance.id == id)
    }

    pub fn peer(&self, id: &str) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.instance.id == id)
    }

    /// For a message.
    pub fn name(&self, id: &str) -> String {
        self.peer(id).map_or(id.to_owned(), |peer| peer.instance.name.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_peer_that_was_live_before_an_outage_gets_time_to_renew_its_lease() {
        let start = Instant::now();
        let at = |seconds| Some(start + Duration::from_secs(seconds));
        let beat = |before: &View, now, since, listed: &[(&str, bool)]| {
            let peer = |&(id, silent): &(&str, bool)| {
                let instance = Instance { id: id.into(), silent, ..Instance::default() };
                Peer { instance, heard: at(now), ..Peer::default() }
            };
            let (asked, in_contact_since) = (at(now), at(since));
            let peers = listed.iter().map(peer).collect();
            let mut view = View { asked, in_contact_since, peers, ..View::default() };
            view.keep_renewing_peers(before);
            view
        };
        let live = |view: &View| ["a", "b", "c"].map(|id| view.is_live(id));
        let calm = beat(&View::default(), 0, 0, &[("a", false), ("b", false), ("c", true)]);
        assert_eq!(live(&beat(&calm, 1, 0, &[("a", true)])), [false; 3], "there was no outage");

        let back = beat(&calm, 20, 20, &[("a", true)]);
        assert_eq!((live(&back), back.peers.len()), ([true, true, false], 2));
        let renewed = beat(&back, 21, 20, &[("a", false)]);
        let left = beat(&renewed, 24, 20, &[]);
        assert_eq!(live(&left), [false, true, false]);
        assert_eq!(live(&beat(&left, 25, 20, &[])), [false; 3]);
    }
}
