//! Why an INSERT leaves the fast path. A table without a key then has it passed through. A table
//! with a key has it parsed by the server, or refused.

use weir_formats::{Unsure, UnsureReason};

#[derive(Clone, Debug)]
pub struct Fallback {
    pub reason: FallbackReason,
    /// Completes a message for the client.
    pub detail: String,
}

/// `docs/clients.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FallbackReason {
    Statement,
    Request,
    Refused,
    Engine,
    Setting,
    MaxTables,
    Account,
    Replica,
    TooLarge,
    Encoding,
    Type,
    Columns,
    Key,
    Function,
    Default,
    Format,
    Journal,
    /// weir's decoder leaves the data to the server.
    Unsure(UnsureReason),
}

impl Fallback {
    pub fn new(reason: FallbackReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    pub fn too_large() -> Self {
        Self::new(FallbackReason::TooLarge, "the INSERT is larger than [limits] max_insert_bytes")
    }
}

impl From<Unsure> for Fallback {
    fn from(Unsure { reason, detail }: Unsure) -> Self {
        let reason = match reason {
            UnsureReason::TooLarge => FallbackReason::TooLarge,
            other => FallbackReason::Unsure(other),
        };
        Self { reason, detail }
    }
}

impl FallbackReason {
    /// The value of the metrics' `reason` label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Statement => "statement",
            Self::Request => "request",
            Self::Refused => "refused",
            Self::Engine => "engine",
            Self::Setting => "setting",
            Self::MaxTables => "max_tables",
            Self::Account => "account",
            Self::Replica => "replica",
            Self::TooLarge => "too_large",
            Self::Encoding => "encoding",
            Self::Type => "type",
            Self::Columns => "columns",
            Self::Key => "key",
            Self::Function => "function",
            Self::Default => "default",
            Self::Format => "format",
            Self::Journal => "journal",
            Self::Unsure(reason) => reason.label(),
        }
    }

    /// Whether it is no fault of the client's, which therefore gets a code that it retries.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Account | Self::Replica)
    }
}
