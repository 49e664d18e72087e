//! ClickHouse's types, columns and blocks, with sorting and key expressions. No I/O.

mod block;
mod column;
mod column_reader;
mod column_writer;
mod copy;
mod cursor;
mod fill;
mod key;
mod low_cardinality;
pub mod native;
mod sort;
mod spares;
mod strings;
mod type_name;
mod types;

pub use block::{Block, Field};
pub use column::Column;
pub use cursor::{Cursor, DecodeError, Put};
pub use key::KeyExpr;
pub use sort::SortKeys;
pub use type_name::TypeError;
pub use types::DataType;
