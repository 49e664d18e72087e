//! Group commit. Requests queue up, and one worker at a time serves all that it finds.
//!
//! The worker belongs to no caller, so a caller that goes away stalls nobody. It is a task, and
//! only the disk's work runs on another thread: a group then wakes a thread twice, whatever its
//! size.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::{spawn_blocking, yield_now};

use crate::error::{AppendError, Error};
use crate::writer::{ReleasedSegments, Writer};
use crate::{Options, PAYLOAD_BYTES_MAX, Seq, frame};

/// A sync costs as much CPU as two small INSERTs, so a group may go on filling for this long, and
/// up to this size.
const GATHER_TIME_MAX: Duration = Duration::from_millis(1);
const GATHER_BYTES_MAX: u64 = 256 << 10;

type Reply<T> = oneshot::Sender<Result<T, AppendError>>;
/// Tells the callers of a request's outcome.
type Replies = Box<dyn FnOnce() + Send>;

pub enum Request {
    /// Its size must have been reserved.
    Append(Bytes, Reply<Seq>),
    Release(Seq, Reply<()>),
    SyncMark(Reply<()>),
}

#[derive(Default)]
struct Waiting {
    requests: VecDeque<Request>,
    worker_runs: bool,
}

struct Status {
    pending_bytes: u64,
    /// Admitted, and not yet durable.
    reserved_bytes: u64,
    failure: Option<Error>,
}

impl Status {
    fn admits(&self, payload_bytes: u64, quota_bytes: u64) -> bool {
        let used = self.pending_bytes + self.reserved_bytes;
        payload_bytes <= PAYLOAD_BYTES_MAX
            && (used == 0 || used + frame::cost(payload_bytes) <= quota_bytes)
    }
}

pub struct Queue {
    waiting: Mutex<Waiting>,
    writer: Mutex<Writer>,
    status: Mutex<Status>,
    changed: Notify,
    end: watch::Sender<Seq>,
    options: Options,
    blocks: bool,
    path: String,
}

impl Queue {
    pub fn new(writer: Writer, options: Options) -> Self {
        let pending_bytes = writer.reader.index.lock().pending_bytes();
        Self {
            waiting: Mutex::default(),
            status: Mutex::new(Status { pending_bytes, reserved_bytes: 0, failure: None }),
            changed: Notify::new(),
            end: watch::Sender::new(writer.control.state().synced),
            options,
            blocks: writer.reader.folder.disk().blocks(),
            path: writer.reader.folder.disk().path(""),
            writer: Mutex::new(writer),
        }
    }

    pub fn end(&self) -> watch::Receiver<Seq> {
        self.end.subscribe()
    }

    pub fn pending_bytes(&self) -> u64 {
        self.status.lock().pending_bytes
    }

    pub fn check(&self) -> Result<(), Error> {
        self.status.lock().failure.clone().map_or(Ok(()), Err)
    }

    pub async fn room(&self, payload_bytes: u64) {
        loop {
            // Made before the test, so that no change in between is missed.
            let changed = self.changed.notified();
            let fits = self.status.lock().admits(payload_bytes, self.options.quota_bytes);
            if fits || self.check().is_err() {
                return;
            }
            changed.await;
        }
    }

    pub fn reserve(&self, payload_bytes: u64) -> Result<(), AppendError> {
        self.check().map_err(AppendError::Failed)?;
        let mut status = self.status.lock();
        if !status.admits(payload_bytes, self.options.quota_bytes) {
            return Err(AppendError::Full);
        }
        status.reserved_bytes += frame::cost(payload_bytes);
        Ok(())
    }

    pub fn submit(self: &Arc<Self>, request: Request) {
        let mut waiting = self.waiting.lock();
        waiting.requests.push_back(request);
        if std::mem::replace(&mut waiting.worker_runs, true) {
            return;
        }
        drop(waiting);
        let worker = Worker { queue: self.clone(), finished: false };
        if self.blocks {
            tokio::spawn(worker.run());
        } else {
            worker.run_inline();
        }
    }

    /// The error for requests whose worker panicked or was never run.
    pub fn abandoned(&self) -> Error {
        Error::io(&self.path, "write", io::Error::other("the journal's writer has stopped"))
    }

    fn next(&self) -> Option<Request> {
        let mut waiting = self.waiting.lock();
        let request = waiting.requests.pop_front();
        waiting.worker_runs = request.is_some();
        request
    }

    /// Lets the tasks that are ready add their records, for as long as each turn brings more. It
    /// never sleeps, so a lone record is not held up.
    async fn gather(&self) {
        let started = Instant::now();
        let mut bytes = self.status.lock().reserved_bytes;
        while bytes < GATHER_BYTES_MAX && started.elapsed() < GATHER_TIME_MAX {
            yield_now().await;
            let before = std::mem::replace(&mut bytes, self.status.lock().reserved_bytes);
            if bytes == before {
                return;
            }
        }
    }

    fn serve(&self, request: Request) -> Replies {
        // A send fails only if the caller has gone away.
        match request {
            Request::Append(payload, reply) => self.append_group(payload, reply),
            Request::Release(before, reply) => self.release(before, reply),
            Request::SyncMark(reply) => {
                let synced = self.write(0, |writer| writer.sync_mark());
                Box::new(|| drop(reply.send(synced)))
            }
        }
    }

    fn release(&self, before: Seq, reply: Reply<()>) -> Replies {
        let released = self.write(0, |writer| writer.release(before));
        let takes_long = self.blocks && released.as_ref().is_ok_and(|spent| !spent.is_empty());
        let finish = move || drop(reply.send(released.map(ReleasedSegments::remove)));
        if takes_long { Box::new(|| drop(spawn_blocking(finish))) } else { Box::new(finish) }
    }

    /// Commits this append together with those right behind it, up to a segment's worth.
    fn append_group(&self, payload: Bytes, reply: Reply<Seq>) -> Replies {
        let mut bytes = frame::cost(payload.len() as u64);
        let (mut payloads, mut replies) = (vec![payload], vec![reply]);
        let mut waiting = self.waiting.lock();
        while bytes < self.options.segment_bytes
            && let Some(Request::Append(payload, reply)) =
                waiting.requests.pop_front_if(|next| matches!(next, Request::Append(..)))
        {
            bytes += frame::cost(payload.len() as u64);
            payloads.push(payload);
            replies.push(reply);
        }
        drop(waiting);
        let first = self.write(bytes, |writer| writer.append(&payloads));
        Box::new(move || {
            for (number, reply) in (0..).zip(replies) {
                drop(reply.send(first.clone().map(|first| first + number)));
            }
        })
    }

    /// Runs one change unless the journal has failed, and publishes its effect before any reply.
    fn write<T>(
        &self,
        reserved_bytes: u64,
        change: impl FnOnce(&mut Writer) -> Result<T, AppendError>,
    ) -> Result<T, AppendError> {
        let mut writer = self.writer.lock();
        let outcome = self.check().map_err(AppendError::Failed).and_then(|()| change(&mut writer));
        let (end, pending_bytes) = {
            let index = writer.reader.index.lock();
            (index.end(), index.pending_bytes())
        };
        let mut status = self.status.lock();
        status.pending_bytes = pending_bytes;
        status.reserved_bytes -= reserved_bytes;
        if let Err(AppendError::Failed(error)) = &outcome {
            status.failure = Some(error.clone());
        }
        drop(status);
        self.changed.notify_waiters();
        self.end.send_if_modified(|known| std::mem::replace(known, end) != end);
        outcome
    }
}

struct Worker {
    queue: Arc<Queue>,
    finished: bool,
}

impl Worker {
    async fn run(mut self) {
        while let Some(request) = self.queue.next() {
            self.queue.gather().await;
            let queue = self.queue.clone();
            let Ok(reply) = spawn_blocking(move || queue.serve(request)).await else { return };
            reply();
        }
        self.finished = true;
    }

    fn run_inline(mut self) {
        while let Some(request) = self.queue.next() {
            self.queue.serve(request)();
        }
        self.finished = true;
    }
}

impl Drop for Worker {
    /// After a panic, or in a runtime that shuts down, fails the journal so that nobody waits on.
    fn drop(&mut self) {
        if !self.finished {
            self.queue.status.lock().failure.get_or_insert_with(|| self.queue.abandoned());
            *self.queue.waiting.lock() = Waiting::default();
            self.queue.changed.notify_waiters();
        }
    }
}
