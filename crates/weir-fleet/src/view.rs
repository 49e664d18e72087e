//! What an instance says about itself, and what it has heard of the others. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_status::Instance;
use weir_upstream::TableName;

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
}

impl From<Report> for Peer {
    fn from(Report { instance, keys }: Report) -> Self {
        Self { instance, keys: keys.into_iter().map(|(name, key)| (name.into(), key)).collect() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct View {
    /// When the last heartbeat began. `None` until one has ended.
    pub asked: Option<Instant>,
    /// Why that one failed.
    pub error: Option<String>,
    /// Since when none has.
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

    pub fn peer(&self, id: &str) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.instance.id == id)
    }

    /// For a message.
    pub fn name(&self, id: &str) -> String {
        self.peer(id).map_or(id.to_owned(), |peer| peer.instance.name.clone())
    }
}
