//! Asks one replica about one table, for as long as INSERTs wait for an answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use weir_upstream::{Cluster, TableName};

use super::group::Group;
use super::query::{Answer, TableReader};

/// How long a question waits for the rest of its group. The timer rounds this up, to 2 ms at most.
const GATHER_TIME_MAX: Duration = Duration::from_millis(1);
/// A server that takes longer over a question counts as frozen, and INSERTs go on without it.
const PATIENCE: Duration = Duration::from_secs(1);
/// A server that fails faster than this costs so little to wait for that each INSERT does, and so
/// none misses its return.
const QUICK_FAILURE: Duration = Duration::from_millis(200);
/// The pause between questions to a server that nobody waits for.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// The same for one replica among others, each search for which takes many connections.
const SEARCH_PAUSE: Duration = Duration::from_secs(2);
/// How long after the last INSERT a silent server is still asked.
const RETRY_TIME_MAX: Duration = Duration::from_secs(60);
/// How long the connection is kept from the pool after the last question.
const LINGER: Duration = Duration::from_secs(1);

pub struct Probe {
    table: TableName,
    /// `None` stands for whichever server answers.
    pub server: Option<String>,
    state: watch::Sender<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    has_task: bool,
    /// The arrival of the last INSERT that has asked.
    wanted: Option<Instant>,
    /// When the question that ended last had started.
    settled: Option<Instant>,
    /// Since when an answer has been due.
    due: Option<Instant>,
    /// Nobody waits for the server until it has answered again.
    is_silent: bool,
    group: Group,
    answer: Option<Arc<Answer>>,
}

impl Probe {
    pub fn new(table: TableName, server: Option<String>) -> Self {
        Self { table, server, state: Default::default(), wake: Notify::new() }
    }

    /// Counts an INSERT that is about to ask.
    pub fn join(&self) {
        self.update(|state| state.group.join().then(|| self.wake.notify_one()));
    }

    pub fn ask(self: &Arc<Self>, cluster: &Cluster, since: Instant) {
        self.update(|state| {
            state.wanted = state.wanted.max(Some(since));
            if state.wanted > state.settled && state.due.is_none() {
                state.due = Some(Instant::now());
                match std::mem::replace(&mut state.has_task, true) {
                    true => self.wake.notify_one(),
                    false => drop(tokio::spawn(self.clone().run(cluster.clone()))),
                }
            }
        });
    }

    /// The last answer, once it is to a question from after `since` or no such one is in sight.
    pub async fn answer(&self, since: Instant) -> Option<Arc<Answer>> {
        let mut states = self.state.subscribe();
        loop {
            let due = {
                let state = states.borrow_and_update();
                match state.due {
                    Some(due) if state.settled < Some(since) && !state.is_silent => due,
                    _ => return state.answer.clone(),
                }
            };
            if timeout_at(due + PATIENCE, states.changed()).await.is_err() {
                return self.state.borrow().answer.clone();
            }
        }
    }

    async fn run(self: Arc<Self>, cluster: Cluster) {
        let mut reader = TableReader::new(cluster, self.table.clone(), self.server.clone());
        while self.await_demand().await {
            self.gather().await;
            self.update(|state| state.group.start_question());
            let started = Instant::now();
            let answer = reader.ask(started).await.ok();
            let is_costly = self.server.is_some() || started.elapsed() > QUICK_FAILURE;
            let is_wanted =
                self.state.borrow().wanted.is_some_and(|wanted| wanted.elapsed() < RETRY_TIME_MAX);
            let is_silent = answer.is_none() && is_costly && is_wanted;
            self.state.send_modify(|state| {
                (state.settled, state.is_silent) = (Some(started), is_silent);
                state.group.end_question();
                state.answer = answer.map(Arc::new).or(state.answer.take());
                state.due = (is_silent || state.wanted > state.settled).then(Instant::now);
            });
            if is_silent {
                sleep(if self.server.is_some() { SEARCH_PAUSE } else { RETRY_PAUSE }).await;
            }
        }
    }

    /// False if the task is to end, since it is idle or its watch has let go of it.
    async fn await_demand(self: &Arc<Self>) -> bool {
        while self.state.borrow().due.is_none() {
            if timeout(LINGER, self.wake.notified()).await.is_err() {
                break;
            }
        }
        self.update(|state| {
            state.has_task = state.due.is_some() && Arc::strong_count(self) > 1;
            state.has_task
        })
    }

    async fn gather(&self) {
        let deadline = Instant::now() + GATHER_TIME_MAX;
        while !self.state.borrow().group.is_complete() {
            if timeout_at(deadline, self.wake.notified()).await.is_err() {
                return;
            }
        }
    }

    /// For a change that wakes none of those who wait for an answer.
    fn update<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.state.send_if_modified(|state| {
            result = change(state);
            false
        });
        result
    }
}
