//! What delivery without a key keeps from one round to the next.

use tokio::time::Instant;
use weir_journal::Seq;

use super::outbox::Outbox;
use super::send::Latest;
use super::token_cache::TokenCache;

pub(crate) struct Unkeyed {
    pub outbox: Outbox,
    pub token_cache: TokenCache,
    /// Since when a repeat has waited for another instance.
    pub(super) awaiting_since: Option<Instant>,
    /// Whether Redis had that original when it was last asked.
    pub(super) was_original_held: bool,
    /// When each record that the outbox replaces was accepted.
    pub(super) accepted_ms: Vec<u64>,
    /// The records whose repeats were dropped while they may be held, each with such a repeat.
    pub(super) repeated: Vec<(Seq, Seq)>,
    pub(super) latest: Latest,
    pub(super) last_server: Option<String>,
}

impl Unkeyed {
    pub fn new(outbox: Outbox, token_cache: TokenCache) -> Self {
        let (awaiting_since, accepted_ms, repeated, latest, last_server) = Default::default();
        Self {
            outbox,
            token_cache,
            awaiting_since,
            was_original_held: false,
            accepted_ms,
            repeated,
            latest,
            last_server,
        }
    }
}
