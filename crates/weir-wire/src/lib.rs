//! ClickHouse's native packets and compressed frames, in both directions. No sockets.
//!
//! Decoders read from a [`Cursor`](weir_columns::Cursor) and return
//! [`Incomplete`](weir_columns::DecodeError::Incomplete) until a whole packet has arrived. The
//! caller drops the bytes that the cursor has passed, reads more and calls again.

mod client;
mod code;
mod data;
mod exception;
pub mod frame;
mod hello;
mod query;
mod revision;
mod server;

pub use client::{ClientDecoder, ClientPacket};
pub use code::Code;
pub use data::{BlockParts, Data, Transport};
pub use exception::Exception;
pub use hello::{ClientHello, ServerHello};
pub use query::{Query, Setting, SettingValue};
pub use revision::{Feature, Revision};
pub use server::{ServerDecoder, ServerPacket};
