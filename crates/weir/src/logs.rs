//! The log, which goes to standard error.

use std::fmt;
use std::io::stderr;

use anstream::{AutoStream, ColorChoice};
use clap::ValueEnum;
use tracing::field::Field;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use weir_ops::Usage;
use weir_ops::output::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// The flag's, or else the environment's.
    pub fn chosen(flag: Option<Self>) -> Result<Self, Usage> {
        let variable = std::env::var("WEIR_LOG_FORMAT").ok().filter(|name| !name.is_empty());
        match (flag, variable) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(Self::Text),
            (None, Some(name)) => Self::from_str(&name, true)
                .map_err(|_| Usage(format!("WEIR_LOG_FORMAT is `{name}`, not `text` or `json`"))),
        }
    }

    pub fn start(self) {
        let level = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| "info".into());
        let log = tracing_subscriber::fmt().with_env_filter(level).with_target(false);
        let log = log.with_writer(stderr);
        match self {
            Self::Text => {
                let log = log.with_ansi(AutoStream::choice(&stderr()) != ColorChoice::Never);
                log.fmt_fields(debug_fn(write_field).delimited(" ")).init();
            }
            Self::Json => log.json().flatten_event(true).with_span_list(false).init(),
        }
    }
}

/// A name or a server's message may hold a line end, and must not forge a line of the log.
fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    out.write_str(&printable(&format!("{value:?}")))
}
