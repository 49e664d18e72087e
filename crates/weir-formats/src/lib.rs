//! The INSERT lexer and ClickHouse's input formats.
//!
//! A decoder is either sure, and then gives exactly the values that ClickHouse would store, or it
//! says [`Unsure`]. It makes up no errors: bad input is unsure too, and the server has the last
//! word on it. So each reader takes a subset of what the server takes, and leaves out whatever the
//! server wraps, clamps, or reads differently from one version to the next.

mod builder;
pub mod encoding;
mod format;
mod key_order;
mod layout;
mod opaque;
mod readers;
mod resemblance;
mod rows;
mod scalar;
mod settings;
mod shape;
pub mod sql;
mod storable;
mod text;
mod unsure;

pub use format::Format;
pub use layout::{Fill, Layout};
pub use readers::{Pieces, decode, decode_block};
pub use resemblance::resembles;
pub use rows::Rows;
pub use settings::{Influence, SettingClass, Settings, classify_setting, influence};
pub use unsure::{Unsure, UnsureReason};
