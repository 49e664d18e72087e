//! Tells the other instances that a journal takes rows, before the first of them is acknowledged.
//!
//! The counts in a heartbeat are up to a second old. By them alone, a disk that has taken rows
//! since would pass for empty when its instance goes silent.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::fleet::Fleet;
use crate::heartbeat::HEARTBEAT_INTERVAL;
use crate::view::View;

/// An empty journal counts as receiving for this long after a write, so that a trickle does not
/// cost a heartbeat for each INSERT.
const LINGER: Duration = Duration::from_secs(60);

/// What the heartbeats say of one journal.
#[derive(Default)]
pub struct Receiving(Mutex<State>);

#[derive(Default)]
struct State {
    last_write: Option<Instant>,
    /// Every heartbeat that began since then has said that the journal is receiving.
    reported_since: Option<Instant>,
}

impl Receiving {
    /// Call before each heartbeat. `has_rows` is asked under the lock, so a write either shows in
    /// it, or finds that it must wait.
    pub fn update(&self, now: Instant, has_rows: impl FnOnce() -> bool) {
        let mut state = self.0.lock();
        let is_receiving = has_rows() || state.last_write.is_some_and(|at| now < at + LINGER);
        state.reported_since = is_receiving.then(|| state.reported_since.unwrap_or(now));
    }

    /// As of the last [`Self::update`].
    pub fn is_reported(&self) -> bool {
        self.0.lock().reported_since.is_some()
    }

    /// From the next heartbeat on, only undelivered rows and new writes count.
    pub fn forget_writes(&self) {
        self.0.lock().last_write = None;
    }

    /// Whether the last heartbeat has said it or tried to, or the next would take too long.
    fn is_announced(&self, view: &View) -> bool {
        view.has_timed_out
            || self.0.lock().reported_since.is_some_and(|since| view.asked >= Some(since))
    }
}

impl Fleet {
    /// Call between a write and its reply. A Redis that does not answer delays the reply by a
    /// second at most.
    pub async fn announce(&self, journal: &Receiving, has_rows: impl Fn() -> bool) {
        journal.0.lock().last_write = Some(Instant::now());
        if !journal.is_announced(&self.view()) {
            let is_enough = |view: &View| journal.is_announced(view) || !has_rows();
            self.refresh_until(HEARTBEAT_INTERVAL, is_enough).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn heartbeat(asked: Instant) -> View {
        View { asked: Some(asked), ..View::default() }
    }

    #[test]
    fn only_a_heartbeat_that_began_after_the_update_has_announced_it() {
        let (journal, start) = (Receiving::default(), Instant::now());
        assert!(!journal.is_announced(&heartbeat(start)));
        journal.update(start + SECOND, || true);
        assert!(!journal.is_announced(&heartbeat(start)));
        journal.update(start + 2 * SECOND, || true);
        assert!(journal.is_announced(&heartbeat(start + SECOND)));
        journal.update(start + 3 * SECOND, || false);
        assert!(!journal.is_announced(&heartbeat(start + 2 * SECOND)));
    }

    #[test]
    fn an_empty_journal_is_receiving_until_a_flush_or_a_quiet_minute() {
        let (journal, start) = (Receiving::default(), Instant::now());
        let is_reported_after = |time| {
            journal.update(start + time, || false);
            journal.is_reported()
        };
        journal.0.lock().last_write = Some(start);
        assert_eq!([LINGER - SECOND, LINGER].map(is_reported_after), [true, false]);
        journal.forget_writes();
        assert!(!is_reported_after(SECOND));
    }
}
