//! The INSERTs of a run.

use crate::error::Error;
use crate::options::Options;
use crate::quote::quote;
use crate::rows::{Encoder, Format, Row};

/// What the Kafka sink sends with each INSERT.
const SINK_SETTINGS: [(&str, &str); 3] = [
    ("input_format_skip_unknown_fields", "1"),
    ("wait_end_of_query", "1"),
    ("send_progress_in_http_headers", "1"),
];

/// Newer servers turn it on by default.
const SYNCHRONOUS: (&str, &str) = ("async_insert", "0");

/// What all INSERTs of a run share.
#[derive(Default)]
pub struct Statement {
    pub text: String,
    pub settings: Vec<(String, String)>,
    pub has_tokens: bool,
    pub compress: bool,
    pub reconnect: bool,
}

impl Statement {
    pub fn new(options: &Options, format: Format) -> Result<Self, Error> {
        let Options { url, shape, .. } = options;
        let usual = SINK_SETTINGS.iter().filter(|_| !url.is_native()).chain([&SYNCHRONOUS]);
        let usual = usual.filter(|(name, _)| shape.settings.iter().all(|(given, _)| given != name));
        let usual = usual.map(|(name, value)| (name.to_string(), value.to_string()));
        Ok(Self {
            text: format.statement(&quote(&options.table.name)?),
            settings: usual.chain(shape.settings.iter().cloned()).collect(),
            has_tokens: shape.has_tokens(),
            compress: shape.compress,
            reconnect: options.connection.reconnect,
        })
    }
}

pub struct Insert<'a> {
    pub statement: &'a Statement,
    pub encoder: &'a Encoder,
    /// Its query id, and its token.
    pub id: &'a str,
    pub rows: &'a [Row],
}
