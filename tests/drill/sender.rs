//! A client like the Kafka sink: tasks that each send one INSERT at a time, and repeat it until it
//! is acknowledged.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use weir_testbed::http::{Connection, Request};
use weir_testbed::wait_until;

use crate::common::insert_request;

const TASKS: usize = 4;
const ROWS_PER_INSERT: u64 = 2;
const PAUSE: Duration = Duration::from_millis(200);
/// The sink's 30 s, and its back-off, scaled down like the servers' timeouts.
const TIMEOUT: Duration = Duration::from_secs(5);
const BACK_OFF: Duration = Duration::from_secs(3);

pub struct Sender {
    shared: Arc<Shared>,
    tasks: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    ports: Vec<u16>,
    timeout: Duration,
    next_id: AtomicU64,
    retries: AtomicU64,
    /// No new INSERT starts.
    finishing: AtomicBool,
    /// No INSERT is retried either.
    abandoned: AtomicBool,
}

impl Sender {
    /// The tasks are spread over the HTTP ports, and each retry goes to the next one. The ids
    /// before `first_id` count as sent.
    pub fn start(ports: Vec<u16>, first_id: u64) -> Self {
        Self::with_timeout(ports, first_id, TIMEOUT)
    }

    /// As [`start`](Self::start), for a client that waits this long for a reply.
    pub fn with_timeout(ports: Vec<u16>, first_id: u64, timeout: Duration) -> Self {
        let shared =
            Arc::new(Shared { ports, timeout, next_id: first_id.into(), ..Shared::default() });
        let start = |task| {
            let shared = shared.clone();
            thread::spawn(move || shared.run(task))
        };
        Self { tasks: (0..TASKS).map(start).collect(), shared }
    }

    /// The ids that have been sent so far, or are being sent.
    pub fn ids(&self) -> Range<u64> {
        0..self.shared.next_id.load(SeqCst)
    }

    pub fn retries(&self) -> u64 {
        self.shared.retries.load(SeqCst)
    }

    /// Waits until every INSERT that has begun is acknowledged, and returns the ids of them all.
    pub fn finish(&self) -> Range<u64> {
        self.shared.finishing.store(true, SeqCst);
        wait_until("the last acknowledgements", || self.tasks.iter().all(JoinHandle::is_finished));
        self.ids()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, SeqCst);
        // A task must not outlive the ports, which another test may get.
        self.tasks.drain(..).for_each(|task| drop(task.join()));
    }
}

impl Shared {
    fn run(&self, task: usize) {
        let mut unacknowledged = None;
        let mut turn = task;
        while !self.abandoned.load(SeqCst) {
            let first = match unacknowledged.take() {
                Some(first) => first,
                None if self.finishing.load(SeqCst) => return,
                None => self.next_id.fetch_add(ROWS_PER_INSERT, SeqCst),
            };
            if send(
                self.ports[turn % self.ports.len()],
                first..first + ROWS_PER_INSERT,
                self.timeout,
            ) {
                turn = task;
                thread::sleep(PAUSE);
            } else {
                (unacknowledged, turn) = (Some(first), turn + 1);
                self.retries.fetch_add(1, SeqCst);
                thread::sleep(BACK_OFF);
            }
        }
    }
}

/// The client has an account of its own, apart from weir's and from the tests' `default`.
pub fn as_sink(request: Request) -> Request {
    request.basic_auth("sink", "sink-secret")
}

fn send(port: u16, ids: Range<u64>, timeout: Duration) -> bool {
    let reply = Connection::open(port).and_then(|mut connection| {
        connection.set_timeout(timeout)?;
        connection.send(&as_sink(insert_request(ids)))
    });
    reply.is_ok_and(|reply| reply.status == 200)
}
