//! Bounds how often data that does not fit a cached schema makes weir read the schema again.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::time::Duration;

use tokio::time::Instant;

const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_millis(500);
const FIELDS_MAX: usize = 1024;

pub struct Misfits {
    /// Hashes of the fields that have matched no column before. A name can be of any length.
    fields: HashSet<u64>,
    /// When the allowance is whole again.
    rested: Instant,
}

impl Default for Misfits {
    fn default() -> Self {
        Self { fields: HashSet::new(), rested: Instant::now() }
    }
}

impl Misfits {
    /// A field never seen before always earns a look: its column may have been added just now.
    pub fn may_look(&mut self, unknown_fields: &[String]) -> bool {
        let mut any_new = false;
        for field in unknown_fields {
            let hash = self.fields.hasher().hash_one(field);
            any_new |= self.fields.len() < FIELDS_MAX && self.fields.insert(hash);
        }
        let now = Instant::now();
        let allowed = self.rested < now + INTERVAL * BURST;
        if allowed {
            self.rested = self.rested.max(now) + INTERVAL;
        }
        any_new || allowed
    }
}
