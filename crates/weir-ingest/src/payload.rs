//! An INSERT's data.

use std::borrow::Cow;

use weir_catalog::authorization::Blob;
use weir_columns::Block;

use crate::blocks::native_slices;

/// The bytes that follow an INSERT's head.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub format: &'a str,
    pub data: &'a [u8],
}

/// An INSERT's data, as far as its front end has decoded it.
#[derive(Clone, Copy)]
pub(crate) enum Received<'a> {
    Bytes(Payload<'a>),
    Block(&'a Block),
}

impl<'a> Received<'a> {
    pub fn format(self) -> &'a str {
        match self {
            Self::Bytes(payload) => payload.format,
            Self::Block(_) => "Native",
        }
    }

    pub fn byte_size(self) -> usize {
        match self {
            Self::Bytes(payload) => payload.data.len(),
            Self::Block(block) => block.byte_size(),
        }
    }

    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::Bytes(payload) => payload.data.into(),
            Self::Block(block) => native_slices(block).flatten().collect(),
        }
    }
}

/// As [`Payload`], on its way to the server.
#[derive(Clone, Copy)]
pub struct Unparsed<'a> {
    pub format: &'a str,
    pub data: Blob<'a>,
}

impl<'a> From<Payload<'a>> for Unparsed<'a> {
    fn from(Payload { format, data }: Payload<'a>) -> Self {
        Self { format, data: Blob::Held(data) }
    }
}
