//! The corrections that wait for their old rows to leave the reports.

use std::collections::BTreeSet;

use weir_columns::Block;

/// A row's values in the columns by which it replaces another.
pub(crate) type Identity = Vec<u8>;

#[derive(Default)]
pub(crate) struct Corrections {
    /// Those whose rows the latest attempts held back, and the same as a block.
    pub waiting: BTreeSet<Identity>,
    pub identities: Block,
    /// Those that waited in the round before. They need no lookup to wait on.
    pub known: BTreeSet<Identity>,
    /// Those that may be sent now, once. This holds only under the lock.
    pub cleared: BTreeSet<Identity>,
    /// Whether an INSERT with a cleared row has failed, so that the old row may stay current.
    pub has_failed: bool,
    /// Whether all versions of a cleared row may go at once.
    pub together: bool,
}

impl Corrections {
    /// `identities` has the values of `identity` in its row `at`.
    pub fn hold(&mut self, identity: &Identity, identities: &Block, at: usize) {
        if self.waiting.is_empty() {
            self.identities = Block::new(identities.fields.clone());
        }
        // Rows with other columns wait for a later pass.
        if self.identities.fields == identities.fields && self.waiting.insert(identity.clone()) {
            self.identities.extend_from(identities, &[at]);
        }
    }
}
