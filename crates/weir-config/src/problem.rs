//! A mistake in the configuration.

use toml::Spanned;

/// What is wrong, and at which byte of the file.
pub struct Problem {
    pub offset: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        let span = place.span();
        Self { offset: (!span.is_empty()).then_some(span.start), message: message.into() }
    }
}
