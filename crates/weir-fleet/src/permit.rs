//! Keeps an instance from delivering before it has heard of pauses, or under a disputed key.

use async_trait::async_trait;
use weir_delivery::{Cause, DeliveryError, DeliveryMode, Peers, Policy};
use weir_upstream::TableName;

use crate::fleet::Fleet;
use crate::heartbeat::FRESH;
use crate::view::View;

/// All of a policy that the instances of one table must agree on, in the configuration's words.
pub fn key_description(policy: &Policy) -> String {
    let DeliveryMode::Enforce(key) = &policy.mode else { return "no key".into() };
    let mut parts = vec![format!("key = {:?}", key.columns)];
    let upsert = key.upsert.as_ref();
    let on_conflict = upsert.map(|upsert| if upsert.merges { "merge" } else { "replace" });
    for (name, value) in [
        ("time", key.time.as_deref()),
        ("version", key.version.as_deref()),
        ("on_conflict", on_conflict),
        ("deleted", upsert.and_then(|upsert| upsert.deleted.as_deref())),
    ] {
        parts.extend(value.map(|value| format!("{name} = {value:?}")));
    }
    parts.join(", ")
}

impl View {
    /// Names an instance that has another key for the table.
    pub fn disagreement(&self, table: &TableName) -> Option<String> {
        let own = self.own.keys.get(table)?;
        self.live_peers().find_map(|peer| {
            let (name, other) =
                (&peer.instance.name, peer.keys.get(table).filter(|key| *key != own)?);
            Some(format!(
                "the instances disagree on the key: this one has {own}, and {name} has {other}"
            ))
        })
    }
}

#[async_trait]
impl Peers for Fleet {
    /// A heartbeat writes and reads in one step. So of two instances that publish different keys,
    /// the later one sees the other's before it delivers.
    async fn permit(&self, table: &TableName, policy: &Policy) -> Result<(), DeliveryError> {
        let key = key_description(policy);
        let is_current = |view: &View| {
            view.asked.is_some_and(|asked| asked.elapsed() < FRESH)
                && view.own.keys.get(table) == Some(&key)
        };
        let mut view = self.view();
        for _ in 0..2 {
            if !is_current(&view) {
                view = self.refresh().await;
            }
        }
        match view.disagreement(table) {
            _ if !is_current(&view) => {
                let message = "this instance has yet to tell the others of its key".into();
                Err(DeliveryError { message, held: false, cause: Cause::Other })
            }
            Some(message) => Err(DeliveryError { message, held: true, cause: Cause::Disagreement }),
            None => Ok(()),
        }
    }
}
