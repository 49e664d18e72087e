//! Takes an INSERT from either wire into the journal.
//!
//! Everything that can be refused is refused before the reply, and by ClickHouse itself wherever
//! it can be asked. No rows of a client reach a keyed table except through here.

mod accept;
mod admit;
mod blocks;
mod bounds;
mod budget;
mod counts;
mod decoding;
mod guard;
mod ingest;
mod input;
mod key_fields;
mod large;
mod passthrough;
mod payload;
mod receipt;
mod record;
mod server_parse;
mod unchecked;
mod upserts;

pub use admit::{Admitted, plain_insert};
pub use blocks::Blocks;
pub use bounds::past;
pub use budget::{Budget, Reservation, SMALL_BYTES_MAX, Spool};
pub use counts::IngestCounts;
pub use decoding::{INLINE_BYTES_MAX, cost};
pub use guard::Forwarded;
pub use ingest::Ingest;
pub use large::{Reader, Source};
pub use passthrough::{Passthrough, StatementRequest};
pub use payload::Payload;
pub use receipt::Receipt;
pub use server_parse::with_fields;
