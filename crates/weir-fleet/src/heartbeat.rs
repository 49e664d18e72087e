//! Renews the lease, and exchanges reports and pauses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use weir_redis::{Error, TIMEOUT};

use crate::fleet::Fleet;
use crate::keys::TAG;
use crate::pauses::Pauses;
use crate::room::Usage;
use crate::view::{Peer, Report, View};

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// What was heard longer ago than this is out of date: the process must have been frozen.
pub(crate) const FRESH: Duration =
    TIMEOUT.saturating_add(HEARTBEAT_INTERVAL).saturating_add(Duration::from_secs(1));
/// A silent instance that has left nothing behind is listed for this long.
const LISTED_SECONDS: f64 = 3600.;

/// The time, whether the caller's lease was still running, the live instances, the reports, the
/// pauses, and the usage.
type Raw = (u64, bool, Vec<String>, BTreeMap<String, String>, BTreeMap<String, String>, Usage);

/// The outcome of a heartbeat. It counts once it is given to [`Fleet::publish`].
pub struct Heard {
    /// Empty if Redis did not answer.
    pub pauses: Pauses,
    view: View,
}

impl Fleet {
    pub async fn beat(&self, report: Report, pauses: &Pauses) -> Heard {
        let (asked, before) = (Instant::now(), self.view());
        let raw = self.send_report(&report, true, pauses).await;
        let mut view = View { asked: Some(asked), own: report.into(), ..View::default() };
        let (now_ms, had_lease, live, reports, pauses, usage) = match raw {
            Ok(raw) => raw,
            Err(error) => {
                self.copies.note_failure(&error);
                (view.error, view.peers) = (Some(error.to_string()), before.peers.clone());
                view.has_timed_out = asked.elapsed() >= HEARTBEAT_INTERVAL;
                return Heard { pauses: Pauses::default(), view };
            }
        };
        self.copies.note_usage(&usage);
        let is_unbroken = had_lease && before.asked.is_some_and(|last| last.elapsed() < FRESH);
        view.in_contact_since = before.in_contact_since.filter(|_| is_unbroken).or(Some(asked));
        for (id, text) in reports.into_iter().filter(|(id, _)| *id != self.id) {
            let (seen_ms, json) = text.split_once(' ').unwrap_or_default();
            let mut peer = Peer::from(serde_json::from_str::<Report>(json).unwrap_or_default());
            let instance = &mut peer.instance;
            instance.silent_seconds =
                now_ms.saturating_sub(seen_ms.parse().unwrap_or(0)) as f64 / 1000.;
            (instance.silent, instance.id) = (!live.contains(&id), id);
            let is_old = instance.silent_seconds > LISTED_SECONDS;
            if is_old && !instance.has_sole_copy() {
                let _ = self.forget(&instance.id).await;
            }
            view.peers.push(Peer { heard: Some(asked), ..peer });
        }
        view.keep_renewing_peers(&before);
        Heard { pauses: Pauses(pauses), view }
    }

    /// Call once the pauses that were heard of are in force, since delivery then goes on.
    pub fn publish(&self, Heard { view, .. }: Heard) {
        if view.asked.is_some_and(|asked| asked.elapsed() < FRESH) {
            self.view.send_replace(Arc::new(view));
        } else {
            self.wants_heartbeat.notify_one();
        }
    }

    /// Returns when the next heartbeat is due. At a Redis that does not answer, one is thus always
    /// waiting, and shows its return at once.
    pub async fn await_heartbeat(&self, last_began: Instant) {
        let _ = timeout_at(last_began + HEARTBEAT_INTERVAL, self.wants_heartbeat.notified()).await;
    }

    /// If the last heartbeat has failed, waits up to a second to learn whether Redis is back.
    pub async fn recheck(&self) {
        let now = Instant::now();
        let is_current = |view: &View| view.error.is_none() || view.asked >= Some(now);
        if !is_current(&self.view()) {
            self.refresh_until(HEARTBEAT_INTERVAL, is_current).await;
        }
    }

    /// Waits for a heartbeat that begins after now.
    pub async fn refresh(&self) -> Arc<View> {
        let now = Instant::now();
        self.refresh_until(2 * FRESH, |view| view.asked >= Some(now)).await;
        self.view()
    }

    /// Asks for a heartbeat, and waits up to `limit` for a view that is enough.
    pub(crate) async fn refresh_until(&self, limit: Duration, is_enough: impl Fn(&View) -> bool) {
        let mut view = self.view.subscribe();
        self.wants_heartbeat.notify_one();
        let _ = timeout(limit, view.wait_for(|view| is_enough(view))).await;
    }

    /// Gives up the lease, so that others adopt at once. An instance that leaves something on its
    /// disk alone stays listed.
    pub async fn leave(&self, report: &Report) -> Result<(), Error> {
        match report.instance.has_sole_copy() {
            true => self.send_report(report, false, &Pauses::default()).await.map(drop),
            false => self.forget(&self.id).await.map(drop),
        }
    }

    /// Takes a silent instance off the list. False if there is no such instance.
    pub async fn forget(&self, id: &str) -> Result<bool, Error> {
        let call = || {
            let mut call = self.keys.members("forget", &self.id);
            call.arg(id);
            call
        };
        self.link.run(TAG, call).await
    }

    async fn send_report(
        &self,
        report: &Report,
        renews: bool,
        pauses: &Pauses,
    ) -> Result<Raw, Error> {
        let report = serde_json::to_string(report).expect("its maps have text for keys");
        let call = || {
            let mut call = self.keys.members("beat", &self.id);
            call.arg(&report).arg(renews).arg(&pauses.0);
            call
        };
        self.link.run(TAG, call).await
    }
}
