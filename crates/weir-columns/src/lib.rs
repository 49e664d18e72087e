//! ClickHouse's types, columns and blocks, with sorting and key expressions. No I/O.

mod block;
mod carrier;
mod column;
mod column_reader;
mod column_writer;
mod copy;
mod cursor;
pub mod dynamic;
mod fill;
mod key;
mod low_cardinality;
pub mod native;
mod sort;
mod spares;
mod sparse;
mod strings;
mod type_name;
mod types;

pub use block::{Block, Field};
pub use column::Column;
pub use cursor::{Cursor, DecodeError, Put};
pub use key::{KeyExpr, ShardingKey};
pub use sort::SortKeys;
pub use type_name::TypeError;
pub use types::{DataType, JsonType};
