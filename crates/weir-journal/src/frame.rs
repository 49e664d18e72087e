//! The header in front of each payload.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{PAYLOAD_BYTES_MAX, Seq};

pub const HEADER_BYTES: u64 = 32;
const FIELD_BYTES: usize = 24;

/// What a payload of this size takes on disk and of the quota.
pub fn cost(payload_bytes: u64) -> u64 {
    payload_bytes.saturating_add(HEADER_BYTES)
}

/// Where a frame lies. A header is valid in one place of one journal only, so that neither a
/// client's bytes nor a copy of a real frame inside a payload can pass for one.
#[derive(Clone, Copy)]
pub struct Place {
    pub salt: u64,
    pub base: Seq,
    pub offset: u64,
}

impl Place {
    fn checksum(self, fields: &[u8]) -> u64 {
        let mut input = [0; FIELD_BYTES + 16];
        let mut rest = &mut input[..];
        rest.put_slice(fields);
        rest.put_u64_le(self.base);
        rest.put_u64_le(self.offset);
        xxh3_64_with_seed(&input, self.salt)
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub seq: Seq,
    /// All records before this one had been synced when the frame was written.
    pub synced: Seq,
    pub payload_bytes: u32,
    payload_crc: u32,
}

impl Header {
    pub fn new(seq: Seq, synced: Seq, payload: &[u8]) -> Self {
        assert!(payload.len() as u64 <= PAYLOAD_BYTES_MAX);
        let payload_crc = crc32fast::hash(payload);
        Self { seq, synced, payload_bytes: payload.len() as u32, payload_crc }
    }

    pub fn encode(&self, place: Place, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u64_le(self.seq);
        out.put_u64_le(self.synced);
        out.put_u32_le(self.payload_bytes);
        out.put_u32_le(self.payload_crc);
        out.put_u64_le(place.checksum(&out[start..]));
    }

    /// Decodes exactly [`HEADER_BYTES`].
    pub fn decode(stored: &[u8], place: Place) -> Option<Self> {
        let mut rest = stored;
        let header = Self {
            seq: rest.get_u64_le(),
            synced: rest.get_u64_le(),
            payload_bytes: rest.get_u32_le(),
            payload_crc: rest.get_u32_le(),
        };
        let checksum = rest.get_u64_le();
        let plausible = (place.base..=header.seq).contains(&header.synced)
            && u64::from(header.payload_bytes) <= PAYLOAD_BYTES_MAX;
        (plausible && checksum == place.checksum(&stored[..FIELD_BYTES])).then_some(header)
    }

    pub fn frame_bytes(&self) -> u64 {
        cost(self.payload_bytes.into())
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        self.has_checksum(crc32fast::hash(payload))
    }

    pub fn has_checksum(&self, payload_crc: u32) -> bool {
        payload_crc == self.payload_crc
    }
}
