//! Why a decoder leaves an INSERT to the server.

use weir_columns::DecodeError;

/// The decoder cannot tell what ClickHouse would store. The input may well be valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Unsure {
    pub reason: UnsureReason,
    /// The row, the column and what was met there. It never quotes a cell.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnsureReason {
    Syntax,
    Value,
    Type,
    Field,
    Default,
    TimeZone,
    Setting,
    TooLarge,
}

impl UnsureReason {
    /// The value of the metrics' `reason` label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Syntax => "syntax",
            Self::Value => "value",
            Self::Type => "type",
            Self::Field => "field",
            Self::Default => "default",
            Self::TimeZone => "time_zone",
            Self::Setting => "setting",
            Self::TooLarge => "too_large",
        }
    }
}

/// An [`Unsure`] without its position: one byte, so that the hot path returns it in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UnsureCause {
    #[error("unexpected syntax")]
    Syntax,
    #[error("the data ends early")]
    Cut,
    #[error("an unusual escape sequence")]
    Escape,
    #[error("a header that may be read in more than one way")]
    Header,
    #[error("a value that is out of range or unusually spelled")]
    Value,
    #[error("the arrays of a Nested column may differ in length")]
    NestedLengths,
    #[error("a type other than the column's")]
    OtherType,
    #[error("a type that is not decoded in this format")]
    Unsupported,
    #[error("a field that matches no column")]
    UnknownField,
    #[error("a field that matches a column only in another case")]
    FieldCase,
    #[error("a field that comes twice")]
    RepeatedField,
    #[error("NULL for a type that is not Nullable")]
    Null,
    #[error("no value, and the server's choice of a default is not certain")]
    Default,
    #[error("a local time whose offset from UTC is not certain")]
    Zone,
    #[error("the decoded rows are too large")]
    TooLarge,
}

impl UnsureCause {
    pub(crate) fn reason(self) -> UnsureReason {
        match self {
            Self::Syntax | Self::Cut | Self::Escape | Self::Header => UnsureReason::Syntax,
            Self::Value | Self::NestedLengths => UnsureReason::Value,
            Self::OtherType | Self::Unsupported => UnsureReason::Type,
            Self::UnknownField | Self::FieldCase | Self::RepeatedField => UnsureReason::Field,
            Self::Null | Self::Default => UnsureReason::Default,
            Self::Zone => UnsureReason::TimeZone,
            Self::TooLarge => UnsureReason::TooLarge,
        }
    }

    /// Raises this doubt unless `sure`.
    #[inline]
    pub(crate) fn unless(self, sure: bool) -> Result<(), Self> {
        if sure { Ok(()) } else { Err(self) }
    }
}

impl From<DecodeError> for UnsureCause {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Incomplete => Self::Cut,
            DecodeError::Type(_) => Self::Unsupported,
            DecodeError::TooLarge => Self::TooLarge,
            DecodeError::Invalid(_) => Self::Syntax,
        }
    }
}
