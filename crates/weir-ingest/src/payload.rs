//! An INSERT's data.

/// The bytes that follow an INSERT's head.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub format: &'a str,
    pub data: &'a [u8],
}
