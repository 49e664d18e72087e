//! `Variant`, `Dynamic` and `JSON` values, each held as one *cell* of bytes.
//!
//! Their Native form depends on the whole block, and a cell on its value alone. So rows can be
//! sorted, moved and compared as any others are. Two cells are equal exactly if their values are,
//! and an empty cell is the type's default. `proto/records.md` specifies the bytes.

mod members;
mod reader;
mod rows;
mod type_code;
mod writer;

pub use self::members::Member;
pub(crate) use self::reader::read_native;
pub use self::rows::{RowReader, json_cell, json_entries, write_value};
pub use self::type_code::encode as type_code;
pub(crate) use self::writer::write_native;

/// The discriminator of NULL.
const NULL: u8 = 255;
/// The member of a `Dynamic` column that holds the values of all unlisted types, each with its type.
const SHARED: &str = "SharedVariant";

/// The numbers that open a column, and say how it is laid out.
mod layout {
    pub const VARIANT_BASIC: u64 = 0;
    pub const DYNAMIC_V1: u64 = 1;
    pub const JSON_V1: u64 = 0;
    pub const JSON_TEXT: u64 = 1;
    /// As V1, without the limit on types or paths.
    pub const V2: u64 = 2;
    /// Nothing is shared.
    pub const FLATTENED: u64 = 3;
}
