//! The events table: its schema, seeded rows for it, and their encodings.

mod encode;
mod generate;
mod row;
mod table;

pub use self::encode::Format;
pub use self::generate::Generator;
pub(crate) use self::generate::uuid;
pub use self::row::{Event, Key, Money, distinct};
pub use self::table::{EventsTable, SCHEMA};
