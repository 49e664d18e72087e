//! The primitives of ClickHouse's binary encodings: little-endian numbers, varints and strings.

use crate::type_name::TypeError;

/// How much a decoder may produce beyond what it reads, unless its caller says otherwise.
const EXPANSION_BYTES_MAX: usize = 1 << 30;

/// The spare capacity with which [`Put::put_prefix`] is quick.
pub(crate) const SLACK_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes so far are fine, and more are needed.
    #[error("the data ends early")]
    Incomplete,
    /// The bytes may be fine, but they decode to more than the caller allows.
    #[error("the data is too large")]
    TooLarge,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Type(#[from] TypeError),
}

impl DecodeError {
    pub fn invalid(what: impl Into<String>) -> Self {
        Self::Invalid(what.into())
    }

    /// Names the column in which something is invalid.
    pub fn in_column(self, name: &str) -> Self {
        match self {
            Self::Invalid(what) => Self::Invalid(format!("column {name:?}: {what}")),
            other => other,
        }
    }
}

/// Reads from a slice. It never allocates for a length before the bytes are there.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    expansion_left: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_expansion(bytes, EXPANSION_BYTES_MAX)
    }

    /// `bytes_max` bounds what dictionaries may expand to.
    pub fn with_expansion(bytes: &'a [u8], bytes_max: usize) -> Self {
        Self { rest: bytes, expansion_left: bytes_max }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> Result<&'a [u8], DecodeError> {
        let (taken, rest) = self.rest.split_at_checked(bytes).ok_or(DecodeError::Incomplete)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Incomplete)?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, DecodeError> {
        self.array().map(i32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, DecodeError> {
        match self.rest {
            [byte @ ..0x80, rest @ ..] => {
                self.rest = rest;
                Ok((*byte).into())
            }
            _ => self.long_varint(),
        }
    }

    fn long_varint(&mut self) -> Result<u64, DecodeError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::invalid("a varint is longer than ten bytes"))
    }

    /// A varint that counts bytes or items.
    #[inline]
    pub fn size(&mut self) -> Result<usize, DecodeError> {
        usize::try_from(self.varint()?).map_err(|_| DecodeError::invalid("absurd size"))
    }

    #[inline]
    pub fn string(&mut self) -> Result<&'a [u8], DecodeError> {
        let bytes = self.size()?;
        self.take(bytes)
    }

    pub fn text(&mut self) -> Result<&'a str, DecodeError> {
        str::from_utf8(self.string()?).map_err(|_| DecodeError::invalid("a name is not UTF-8"))
    }

    /// Takes as many as have arrived of `count` items of `width` bytes, which is not 0.
    #[inline]
    pub(crate) fn take_up_to(&mut self, count: usize, width: usize) -> &'a [u8] {
        let bytes = match count.checked_mul(width) {
            Some(bytes) if bytes <= self.rest.len() => bytes,
            _ => self.rest.len() - self.rest.len() % width,
        };
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// Runs `read`, and moves on only if it succeeds.
    #[inline]
    pub fn atomically<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        let mut ahead = self.clone();
        let value = read(&mut ahead)?;
        *self = ahead;
        Ok(value)
    }

    pub(crate) fn expansion_left(&self) -> usize {
        self.expansion_left
    }

    /// Accounts for `bytes` of output that no input stands for.
    pub fn expand(&mut self, bytes: usize) -> Result<(), DecodeError> {
        let left = self.expansion_left.checked_sub(bytes);
        self.expansion_left = left.ok_or(DecodeError::TooLarge)?;
        Ok(())
    }
}

/// The writing side of [`Cursor`].
pub trait Put {
    fn put_u64(&mut self, value: u64);
    fn put_varint(&mut self, value: u64);
    fn put_string(&mut self, value: impl AsRef<[u8]>);
    /// Adds `source[..bytes]`. The more of `source` follows those, the likelier this is quick.
    fn put_prefix(&mut self, source: &[u8], bytes: usize);

    #[inline]
    fn put_size(&mut self, value: usize) {
        self.put_varint(value as u64);
    }
}

impl Put for Vec<u8> {
    /// Copying a fixed size and taking back the excess needs no call, and no branch on the length.
    #[inline]
    fn put_prefix(&mut self, source: &[u8], bytes: usize) {
        const CHUNK_BYTES: usize = SLACK_BYTES;
        let end = self.len() + bytes;
        match source.first_chunk::<CHUNK_BYTES>() {
            Some(chunk) if bytes <= CHUNK_BYTES && self.capacity() - self.len() >= CHUNK_BYTES => {
                self.extend_from_slice(chunk);
                self.truncate(end);
            }
            _ => self.extend_from_slice(&source[..bytes]),
        }
    }

    #[inline]
    fn put_u64(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_string(&mut self, value: impl AsRef<[u8]>) {
        self.put_size(value.as_ref().len());
        self.extend_from_slice(value.as_ref());
    }
}
