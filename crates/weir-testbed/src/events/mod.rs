//! The events table: its schema, seeded rows for it, and their encodings.

mod encode;
mod generate;
mod row;
mod table;

pub use encode::Format;
pub use generate::Generator;
pub(crate) use generate::uuid;
pub use row::{Event, Key, Money, distinct};
pub use table::{EventsTable, SCHEMA};
