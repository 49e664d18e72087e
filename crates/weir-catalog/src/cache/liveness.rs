//! Tells an outage of ClickHouse from a failure that one client has caused, by asking with weir's
//! own account.

use tokio::sync::watch;
use tokio::time::Instant;
use weir_upstream::Cluster;

use crate::refusal::Refusal;

#[derive(Default)]
pub struct Liveness(watch::Sender<State>);

#[derive(Default)]
struct State {
    asking: bool,
    answered: Option<Instant>,
}

impl Liveness {
    /// Whether a replica has answered since then. One question runs at a time, and to its end even
    /// if nobody waits: getting past a frozen replica can take longer than a client is held.
    pub async fn is_up(&self, cluster: &Cluster, since: Instant) -> bool {
        let answered = |state: &State| state.answered >= Some(since);
        let start =
            |state: &mut State| !answered(state) && !std::mem::replace(&mut state.asking, true);
        if self.0.send_if_modified(start) {
            tokio::spawn(ask(cluster.clone(), self.0.clone()));
        }
        let mut states = self.0.subscribe();
        let settled = states.wait_for(|state| answered(state) || !state.asking).await;
        settled.is_ok_and(|state| answered(&state))
    }
}

async fn ask(cluster: Cluster, state: watch::Sender<State>) {
    let answer = async { cluster.any().await?.select("SELECT 1").await }.await;
    let silent = answer.is_err_and(|error| Refusal::from(error).is_outage());
    state.send_modify(|state| {
        state.asking = false;
        state.answered = if silent { state.answered } else { Some(Instant::now()) };
    });
}
