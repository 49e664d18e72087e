//! The one layout of everything that is not a frame: a magic, a version, numbers and a checksum.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::File;
use crate::error::Error;

const VERSION: u8 = 1;
const VERSION_AT: usize = 7;

pub type Magic = &'static [u8; VERSION_AT];

/// The size of a preamble with this many numbers.
pub const fn bytes(fields: usize) -> u64 {
    8 * (fields as u64 + 2)
}

pub fn encode(magic: Magic, fields: &[u64]) -> Vec<u8> {
    let mut out = magic.to_vec();
    out.put_u8(VERSION);
    fields.iter().for_each(|field| out.put_u64_le(*field));
    out.put_u64_le(xxh3_64(&out));
    out
}

/// The numbers at `offset`, or `None` if they are cut, torn or damaged.
pub fn read<const N: usize>(
    file: &File,
    offset: u64,
    magic: Magic,
) -> Result<Option<[u64; N]>, Error> {
    let available = file.size()?.saturating_sub(offset).min(bytes(N));
    if available <= VERSION_AT as u64 {
        return Ok(None);
    }
    let mut stored = file.read(offset, available as usize)?;
    stored.resize(bytes(N) as usize, 0);
    let mut numbers = &stored[VERSION_AT + 1..];
    let fields = std::array::from_fn(|_| numbers.get_u64_le());
    let expected = encode(magic, &fields);
    let version = stored[VERSION_AT];
    // A checksum that fits this version shows that only the version byte is damaged.
    if stored.starts_with(magic) && version > VERSION && !expected.ends_with(numbers) {
        let (file, offset) = (file.path.clone(), offset + VERSION_AT as u64);
        return Err(Error::UnknownVersion { file, offset, version });
    }
    Ok((available == bytes(N) && stored == expected).then_some(fields))
}
