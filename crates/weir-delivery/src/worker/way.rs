//! Which way a round's rows take, given the policy and the key that they were acknowledged under.

use std::sync::Arc;

use weir_filter::Filter;
use weir_journal::Seq;

use crate::context::{Context, blocking, lock};
use crate::fault::Fault;
use crate::keyed::Keyed;
use crate::{KeyPolicy, Policy};

#[derive(Default)]
pub(super) struct Way {
    /// The key that is enforced or, in shadow mode, watched.
    pub keyed: Option<Keyed>,
    pub enforces: bool,
    /// Where a key that is no longer configured ends, while its rows are delivered.
    pub former_until: Option<Seq>,
    /// The records from here on may belong to another way.
    pub end: Seq,
}

impl Way {
    /// Returns the policy of the round. `first` is the first record that it will deliver, and
    /// `undelivered` the first of all that are left, which may be held.
    pub fn choose(
        &mut self,
        context: &Context,
        first: Seq,
        undelivered: Seq,
    ) -> Result<Arc<Policy>, Fault> {
        let mut settings = lock(&context.settings);
        // Read under the lock, so that a key that ends after this ends at a later record.
        self.end = *context.journal.end().borrow();
        let former = settings.standing.former_key();
        if let Some((_, until)) = former.as_ref().filter(|of| of.1 <= undelivered) {
            settings.standing.forget_former_key(*until);
        }
        let policy = settings.policy.clone();
        match settings.standing.former_key().filter(|(_, until)| first < *until) {
            Some((key, until)) => {
                let filter = self.keyed.as_ref().map(|keyed| keyed.filter.clone());
                let filter = filter.unwrap_or_else(|| context.new_filter(&key));
                self.adopt(Some((key, filter)));
                (self.enforces, self.former_until) = (true, Some(until));
                self.end = self.end.min(until);
            }
            None => {
                self.adopt(policy.key.clone().zip(settings.filter.clone()));
                (self.enforces, self.former_until) = (policy.enforced().is_some(), None);
            }
        }
        if !settings.standing.is_saved() {
            let saved = blocking(|| settings.standing.save());
            saved.map_err(|error| Fault::disk(format!("the key cannot be noted: {error}")))?;
        }
        Ok(policy)
    }

    fn adopt(&mut self, wanted: Option<(KeyPolicy, Arc<Filter>)>) {
        let fits = |(keyed, (key, filter)): (&Keyed, &(KeyPolicy, Arc<Filter>))| {
            keyed.policy == *key && Arc::ptr_eq(&keyed.filter, filter)
        };
        if !self.keyed.as_ref().zip(wanted.as_ref()).is_some_and(fits) {
            self.keyed = wanted.map(|(key, filter)| Keyed::new(key, filter));
        }
    }
}
