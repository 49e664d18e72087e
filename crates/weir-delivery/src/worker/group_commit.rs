//! When a round starts for clients that wait for their commit. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::pace::batch_delay;

/// Rounds start at least this far apart, which bounds the parts per second.
const INTERVAL_MIN: Duration = Duration::from_millis(20);
/// The clients that have just had their reply get this long to join the next round. Otherwise they
/// would take turns with those that came during the last, and each part would be half as large.
const GATHER_TIME_MAX: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct GroupCommit {
    /// When the last round began and ended.
    last: Option<(Instant, Instant)>,
    /// How many records were awaited at its end.
    expected: u64,
}

impl GroupCommit {
    pub fn note_round(&mut self, started: Instant, awaited: u64) {
        (self.last, self.expected) = (Some((started, Instant::now())), awaited);
    }

    /// `unread` records wait. `load` is the parts of the fullest partition, and the queue.
    pub fn due(&self, unread: u64, load: (u64, u64)) -> Instant {
        let Some((started, ended)) = self.last else { return Instant::now() };
        let gathering = if unread < self.expected { GATHER_TIME_MAX } else { Duration::ZERO };
        (started + batch_delay(INTERVAL_MIN, load.0, load.1)).max(ended + gathering)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_round_waits_for_the_last_ones_clients_and_for_merges() {
        let (mut group, started) = (GroupCommit::default(), Instant::now());
        assert_eq!(group.due(1, (0, 0)), started);
        tokio::time::advance(Duration::from_millis(5)).await;
        group.note_round(started, 8);
        let after = |unread, load| (group.due(unread, load) - started).as_millis();
        assert_eq!([after(8, (0, 0)), after(7, (0, 0)), after(8, (300, 0))], [20, 25, 220]);
    }
}
