//! The senders.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use parking_lot::{Mutex, MutexGuard};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout_at};

use crate::client::{Client, Endpoint, Insert, Statement};
use crate::error::Error;
use crate::options::Options;
use crate::pace::Schedule;
use crate::rows::{Encoder, Format, Source, uuid};
use crate::totals::Totals;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const PROGRESS_STEPS: u64 = 1000;

pub struct Load {
    pub options: Options,
    pub endpoint: Endpoint,
    pub statement: Statement,
    pub format: Format,
    pub encoder: Encoder,
    pub tally: Mutex<Tally>,
}

/// What has been acknowledged.
pub struct Tally {
    /// One entry for each INSERT, in microseconds.
    pub latencies: Histogram<u64>,
    pub retries: u64,
    /// The rows that the table must hold, which are those that were not duplicates.
    pub distinct: Totals,
}

impl Default for Tally {
    fn default() -> Self {
        let latencies = Histogram::new(3).expect("three digits are within its range");
        Self { latencies, retries: 0, distinct: Totals::default() }
    }
}

impl Load {
    /// Sends until the schedule ends, an INSERT fails for good, or Ctrl-C. Each INSERT that was
    /// begun is seen through, so that it is known what the table must hold.
    pub async fn run(self: &Arc<Self>, schedule: &Arc<Schedule>) -> Result<(), Error> {
        let mut senders = JoinSet::new();
        for _ in 0..self.options.pace.senders {
            let (load, schedule) = (self.clone(), schedule.clone());
            senders.spawn(async move { load.send(&schedule).await });
        }
        let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {percent:>3}% {msg}");
        let bar =
            ProgressBar::new(PROGRESS_STEPS).with_style(style.expect("the template is valid"));
        let (mut ticks, mut outcome) = (interval(PROGRESS_INTERVAL), Ok(()));
        loop {
            tokio::select! {
                ended = senders.join_next() => {
                    let Some(ended) = ended else { break };
                    if let Err(error) = ended.expect("a sender has panicked") {
                        schedule.stop();
                        outcome = outcome.and(Err(error));
                    }
                }
                _ = ticks.tick() => self.show(schedule, &bar),
            }
        }
        bar.finish_and_clear();
        outcome
    }

    fn show(&self, schedule: &Schedule, bar: &ProgressBar) {
        let tally = self.tally();
        let rows = tally.latencies.len() * self.options.shape.rows() as u64;
        let rate = HumanCount((rows as f64 / schedule.start.elapsed().as_secs_f64()) as u64);
        bar.set_position((schedule.progress(tally.latencies.len()) * PROGRESS_STEPS as f64) as u64);
        bar.set_message(format!("{} rows, {rate}/s, {} retries", HumanCount(rows), tally.retries));
    }

    async fn send(&self, schedule: &Schedule) -> Result<(), Error> {
        let Self { statement, encoder, .. } = self;
        let mut client = Client::new(&self.endpoint, statement);
        let mut source = Source::new(&self.options.shape, encoder);
        let mut id = [0; 36];
        while let Some((number, due)) = schedule.next().await {
            uuid(fastrand::u64(..), fastrand::u64(..), &mut id);
            let id = str::from_utf8(&id).expect("a UUID is ASCII");
            let insert = Insert { statement, encoder, id, rows: source.draw(number) };
            self.insert(&mut client, &insert).await?;
            let (latency, new) = (due.elapsed().as_micros() as u64, source.acknowledge());
            let mut tally = self.tally();
            tally.latencies.record(latency).expect("the histogram grows");
            tally.distinct += new;
        }
        Ok(())
    }

    /// Retries as the Kafka sink does: the same rows under the same token.
    async fn insert(&self, client: &mut Client<'_>, insert: &Insert<'_>) -> Result<(), Error> {
        let deadline = Instant::now() + self.options.connection.timeout;
        loop {
            let outcome = timeout_at(deadline.into(), client.insert(insert)).await;
            match outcome.map_err(Error::from).flatten() {
                Err(error) if error.is_retriable() && Instant::now() + RETRY_PAUSE < deadline => {
                    self.tally().retries += 1;
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock()
    }
}
