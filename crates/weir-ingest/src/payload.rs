//! An INSERT's data.

use weir_catalog::authorization::Blob;

/// The bytes that follow an INSERT's head.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub format: &'a str,
    pub data: &'a [u8],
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
