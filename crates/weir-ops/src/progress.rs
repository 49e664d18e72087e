//! How far a long command is.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::printable;

const BAR: &str = "{prefix} {wide_bar} {percent}%, {eta} left: {msg}";
const LINE_INTERVAL_SECONDS: u64 = 10;

/// A bar on standard error. Where that is no terminal, as in a nightly job, a line now and then.
pub struct Progress {
    bar: ProgressBar,
    /// When the last line was written, in seconds from the start.
    written: AtomicU64,
}

impl Progress {
    pub fn new(subject: &str) -> Self {
        let bar = ProgressBar::new(1)
            .with_style(ProgressStyle::with_template(BAR).expect("a valid template"))
            .with_prefix(printable(subject))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(250));
        Self { bar, written: AtomicU64::new(0) }
    }

    pub fn show(&self, done: usize, total: usize, next: &str) {
        let (bar, seconds) = (&self.bar, self.bar.elapsed().as_secs());
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(printable(next));
        if !stderr().is_terminal()
            && seconds >= self.written.load(Ordering::Relaxed) + LINE_INTERVAL_SECONDS
        {
            self.written.store(seconds, Ordering::Relaxed);
            let _ = writeln!(stderr(), "{}: {done} of {total}: {}", bar.prefix(), bar.message());
        }
    }
}
