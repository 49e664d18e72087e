//! What a store must do. Each call is atomic; the policy lives above, in `filter` and `mirror`.

use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::time::Duration;

use weir_redis::{Error, Probe};

/// The life of a hash shard after its last use.
pub const SHARD_TTL: Duration = Duration::from_secs(30 * 86_400);
/// How long an instance keeps its place in the queue for the lease without asking again.
pub const WAITER_TTL: Duration = Duration::from_secs(2);
/// The most fingerprints that one call reads, so that a reply never outlasts the timeout.
pub const READ_MAX: usize = crate::SLICE_FINGERPRINTS_MAX;
const DURATION_MAX: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Cuts a duration to what every clock can add.
pub fn bounded(duration: Duration) -> Duration {
    duration.min(DURATION_MAX)
}

/// Keyed by the operating system, so that instances never agree by sharing a seed.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// What a call on slices checks first. Any mismatch starts a new epoch.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub table: &'a str,
    /// `None` leaves the stored definition as it is.
    pub definition: Option<u64>,
    /// What remains of the caller's own hold, which a store that lost it takes up again.
    pub hold: Duration,
}

/// A prefix of one incarnation of a slice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Prefix {
    pub incarnation: u64,
    pub length: usize,
}

/// An append to a slice, together with a read of what the caller has not seen.
pub struct Exchange {
    pub slice: i64,
    pub seen: Option<Prefix>,
    pub tail_max: usize,
    /// Always appended.
    pub unseen: Vec<u64>,
    /// Part of `seen`, and so appended only to another incarnation.
    pub mirrored: Vec<u64>,
}

pub enum Outcome {
    /// The slice is missing or stale, and nothing was appended.
    Absent,
    /// The slice has outgrown its bound, and nothing was appended.
    Overflowed,
    /// Appended; a mirror of the slice would not fit the caller's room.
    Unfit { warm: bool },
    /// Appended; the tail is too long to read.
    Unread { warm: bool },
    /// Appended after `tail`, which follows `seen`, or is all of another incarnation.
    Read { warm: bool, tail: Vec<u64>, now: Prefix },
}

pub trait Backend: Send + Sync {
    /// Describes the server, if there is one.
    fn probe(&self) -> Reply<'_, Option<Probe>>;

    /// Sets what the store is for unless that is set, and returns what stands.
    fn claim_purpose<'a>(&'a self, purpose: &'a str) -> Reply<'a, String>;

    /// Starts a new epoch.
    fn invalidate<'a>(&'a self, scope: Scope<'a>) -> Reply<'a, ()>;

    /// Reads slices, in order, only while their whole lengths add up to at most `room`.
    fn exchange<'a>(
        &'a self,
        scope: Scope<'a>,
        exchanges: &'a [Exchange],
        room: usize,
    ) -> Reply<'a, Vec<Outcome>>;

    /// Creates missing and stale slices. Gives the incarnation of each cold one, none during a
    /// hold.
    fn begin<'a>(
        &'a self,
        scope: Scope<'a>,
        slices: &'a [(i64, Duration)],
    ) -> Reply<'a, Vec<Option<u64>>>;

    /// Appends to this incarnation, and marks it warm if `last`. False if it is gone.
    fn load<'a>(
        &'a self,
        scope: Scope<'a>,
        slice: i64,
        incarnation: u64,
        fingerprints: &'a [u64],
        last: bool,
    ) -> Reply<'a, bool>;

    /// Frees the room that a slice has reserved for further appends.
    fn compact<'a>(&'a self, scope: Scope<'a>, slice: i64) -> Reply<'a, ()>;

    /// Joins or stays in the table's queue, and says whether `owner` is at its head.
    fn take_lease<'a>(&'a self, table: &'a str, owner: u64, ttl: Duration) -> Reply<'a, bool>;

    fn end_lease<'a>(&'a self, table: &'a str, owner: u64) -> Reply<'a, ()>;

    fn remember<'a>(
        &'a self,
        table: &'a str,
        entries: &'a [([u8; 16], Vec<u8>)],
        ttl: Duration,
    ) -> Reply<'a, Vec<Vec<u8>>>;
}

/// The most fingerprints in a slice. One that would pass it is emptied, and calls everything a
/// suspect for the rest of its life.
pub const SLICE_FINGERPRINTS_MAX: usize = 4 << 20;
