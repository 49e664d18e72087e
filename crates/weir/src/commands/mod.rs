//! One module for each command, and what they share.

pub mod audit;
pub mod check;
pub mod control;
pub mod dead_letters;
pub mod journal;
pub mod serve;
pub mod status;

pub mod help;
pub mod logs;
pub mod output;

mod gaps;
mod key_text;
mod remote;
mod shard;
mod web;

/// How a command ended that did its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    /// It found something that needs an operator.
    Findings,
}

impl Outcome {
    fn found(any: bool) -> Self {
        if any { Self::Findings } else { Self::Clean }
    }
}

/// The command line asks for something that cannot be done so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name that does not resolve must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
