//! The delivery mode of a round, given the policy and the key that its rows were acknowledged
//! under.

use std::sync::Arc;

use weir_filter::Filter;
use weir_journal::Seq;

use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::keyed::Keyed;
use crate::policy::{DeliveryMode, KeyPolicy, Policy};

/// A [`DeliveryMode`], with the state that its key needs from one round to the next.
#[derive(Default)]
pub(super) enum ActiveMode {
    #[default]
    Unkeyed,
    Shadow(Keyed),
    Enforce(Keyed),
    /// The key is no longer configured, and still applies to the records before `until`.
    FormerKey {
        keyed: Keyed,
        until: Seq,
    },
}

impl ActiveMode {
    /// Switches to the mode of the next round. Returns its policy, and the first record that may
    /// belong to another mode.
    ///
    /// `first` is the first record that the round will deliver. `undelivered` is the first of all
    /// that are left, which may be held.
    pub fn update(
        &mut self,
        context: &Context,
        first: Seq,
        undelivered: Seq,
    ) -> Result<(Arc<Policy>, Seq), Fault> {
        let mut settings = context.settings.lock();
        // Read under the lock, so that a key that ends after this ends at a later record.
        let mut end = *context.journal.end().borrow();
        let former = settings.persisted.former_key();
        if let Some((_, until)) = former.filter(|(_, until)| *until <= undelivered) {
            settings.persisted.forget_former_key(until);
        }
        let (policy, before) = (settings.policy.clone(), self.take_keyed());
        settings.persisted.follow(&policy, end);
        let former = settings.persisted.former_key().filter(|(_, until)| first < *until);
        *self = match (former, &policy.mode, &settings.filter) {
            (Some((key, until)), ..) => {
                let filter = before.as_ref().map(|keyed| keyed.filter.clone());
                let filter = filter.unwrap_or_else(|| context.new_filter(&key));
                end = end.min(until);
                Self::FormerKey { keyed: reuse(before, &key, &filter), until }
            }
            (None, DeliveryMode::Unkeyed, _) => Self::Unkeyed,
            (None, DeliveryMode::Shadow(key), Some(filter)) => {
                Self::Shadow(reuse(before, key, filter))
            }
            (None, DeliveryMode::Enforce(key), Some(filter)) => {
                Self::Enforce(reuse(before, key, filter))
            }
            (None, _, None) => unreachable!("a key is always configured together with its filter"),
        };
        if !settings.persisted.is_saved() {
            let saved = blocking(|| settings.persisted.save());
            saved.map_err(|error| Fault::disk(format!("the key cannot be noted: {error}")))?;
        }
        Ok((policy, end))
    }

    pub fn enforces_key(&self) -> bool {
        matches!(self, Self::Enforce(_) | Self::FormerKey { .. })
    }

    /// The key in force, if it has `on_conflict`.
    pub fn upserting(&mut self) -> Option<&mut Keyed> {
        let (Self::Enforce(keyed) | Self::FormerKey { keyed, .. }) = self else { return None };
        Some(keyed).filter(|keyed| keyed.policy.upsert.is_some())
    }

    pub fn upserts(&self) -> bool {
        matches!(self, Self::Enforce(keyed) | Self::FormerKey { keyed, .. } if keyed.policy.upsert.is_some())
    }

    fn take_keyed(&mut self) -> Option<Keyed> {
        match std::mem::take(self) {
            Self::Unkeyed => None,
            Self::Shadow(keyed) | Self::Enforce(keyed) | Self::FormerKey { keyed, .. } => {
                Some(keyed)
            }
        }
    }
}

/// Keeps the state of the last round if the key and the filter are still the same.
fn reuse(before: Option<Keyed>, key: &KeyPolicy, filter: &Arc<Filter>) -> Keyed {
    let is_same = |keyed: &Keyed| keyed.policy == *key && Arc::ptr_eq(&keyed.filter, filter);
    before.filter(is_same).unwrap_or_else(|| Keyed::new(key.clone(), filter.clone()))
}
