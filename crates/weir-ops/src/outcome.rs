//! How a command ends, which decides the exit status.

/// How a command ended that did its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    /// It found something that needs an operator.
    Findings,
}

impl Outcome {
    pub fn found(any: bool) -> Self {
        if any { Self::Findings } else { Self::Clean }
    }
}

/// The command line asks for something that cannot be done so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
