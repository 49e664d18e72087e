//! When each INSERT is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::options::Pace;

pub struct Schedule {
    pub start: Instant,
    duration: Duration,
    rate: Option<f64>,
    /// `None` if only the clock ends the run.
    inserts: Option<u64>,
    /// INSERTs that a sender has claimed, and those of them whose time has come.
    taken: AtomicU64,
    started: AtomicU64,
    /// In an open loop, one permit for each INSERT that is due. Closed to stop the run.
    due: Semaphore,
}

impl Pace {
    /// How many INSERTs the run sends, if that is known beforehand.
    pub fn planned(&self) -> Option<u64> {
        let scheduled = self.rate.map(|rate| (rate * self.duration.as_secs_f64()).ceil() as u64);
        self.inserts.map(|inserts| inserts as u64).or(scheduled)
    }
}

impl Schedule {
    pub fn start(pace: &Pace) -> Arc<Self> {
        let schedule = Arc::new(Self {
            start: Instant::now(),
            duration: pace.duration,
            rate: pace.rate,
            inserts: pace.planned(),
            taken: AtomicU64::new(0),
            started: AtomicU64::new(0),
            due: Semaphore::new(0),
        });
        if let (Some(rate), Some(inserts)) = (schedule.rate, schedule.inserts) {
            let schedule = schedule.clone();
            // tokio's timers round up to a millisecond, which is more than a fast reply takes.
            thread::spawn(move || schedule.tick(rate, inserts));
        }
        schedule
    }

    fn tick(&self, rate: f64, inserts: u64) {
        for number in (0..inserts).take_while(|_| !self.due.is_closed()) {
            thread::sleep(self.time_of(number, rate).saturating_duration_since(Instant::now()));
            self.due.add_permits(1);
        }
    }

    fn time_of(&self, number: u64, rate: f64) -> Instant {
        self.start + Duration::from_secs_f64(number as f64 / rate)
    }

    /// Waits until an INSERT is due, and returns its number and the time that its latency counts
    /// from. In an open loop that is its place in the schedule, so a wait for a free sender counts.
    pub async fn next(&self) -> Option<(u64, Instant)> {
        let number = self.taken.fetch_add(1, Ordering::Relaxed);
        let now = Instant::now();
        let is_over = self.inserts.map_or(now - self.start >= self.duration, |all| number >= all);
        if is_over || self.due.is_closed() {
            return None;
        }
        let Some(rate) = self.rate else { return Some((number, now)) };
        self.due.acquire().await.ok()?.forget();
        Some((number, self.time_of(self.started.fetch_add(1, Ordering::Relaxed), rate)))
    }

    pub fn stop(&self) {
        self.due.close();
    }

    /// The share of the run that is done, once this many INSERTs are acknowledged.
    pub fn progress(&self, acknowledged: u64) -> f64 {
        match self.inserts {
            Some(all) => acknowledged as f64 / all as f64,
            None => self.start.elapsed().div_duration_f64(self.duration).min(1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sender_that_is_behind_gets_the_scheduled_times() {
        let duration = Duration::from_millis(30);
        let pace = Pace { senders: 1, rate: Some(100.0), duration, inserts: None, threads: 1 };
        let schedule = Schedule::start(&pace);
        tokio::time::sleep(2 * duration).await;
        let mut offsets = Vec::new();
        while let Some((_, due)) = schedule.next().await {
            offsets.push((due - schedule.start).as_millis());
        }
        assert_eq!(offsets, [0, 10, 20]);
    }
}
