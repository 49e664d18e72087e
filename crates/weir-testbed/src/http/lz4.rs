//! ClickHouse's block framing, which `compress=1` and `decompress=1` select.
//!
//! A block is a CityHash128 of the rest, a method byte, its size without the hash, its size when
//! decompressed, and the payload.

const METHOD_LZ4: u8 = 0x82;
const HEADER_BYTES: usize = 9;
const BLOCK_BYTES_MAX: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a block is cut short")]
    Truncated,
    #[error("compression method {0:#04x} is not LZ4")]
    Method(u8),
    #[error("a block does not match its checksum")]
    Checksum,
    #[error("a block does not decompress to its stated size")]
    Payload,
}

pub fn encode(plain: &[u8]) -> Vec<u8> {
    let mut framed = Vec::new();
    for piece in plain.chunks(BLOCK_BYTES_MAX) {
        let payload = lz4_flex::block::compress(piece);
        let mut block = vec![METHOD_LZ4];
        block.extend(((HEADER_BYTES + payload.len()) as u32).to_le_bytes());
        block.extend((piece.len() as u32).to_le_bytes());
        block.extend(payload);
        framed.extend(checksum(&block));
        framed.extend(block);
    }
    framed
}

/// Verifies and decompresses all blocks. Like the Java clients, it refuses any method but LZ4.
pub fn decode(mut framed: &[u8]) -> Result<Vec<u8>, FrameError> {
    let mut plain = Vec::new();
    while !framed.is_empty() {
        plain.extend(decode_block(&mut framed)?);
    }
    Ok(plain)
}

fn decode_block(framed: &mut &[u8]) -> Result<Vec<u8>, FrameError> {
    let (hash, rest) = framed.split_first_chunk().ok_or(FrameError::Truncated)?;
    let &[method, a, b, c, d, e, f, g, h] = rest.first_chunk().ok_or(FrameError::Truncated)?;
    if method != METHOD_LZ4 {
        return Err(FrameError::Method(method));
    }
    let block_bytes = u32::from_le_bytes([a, b, c, d]) as usize;
    let plain_bytes = u32::from_le_bytes([e, f, g, h]) as usize;
    let (block, rest) = rest.split_at_checked(block_bytes).ok_or(FrameError::Truncated)?;
    let payload = block.get(HEADER_BYTES..).ok_or(FrameError::Truncated)?;
    if checksum(block) != *hash {
        return Err(FrameError::Checksum);
    }
    *framed = rest;
    let plain = lz4_flex::block::decompress(payload, plain_bytes).ok();
    plain.filter(|plain| plain.len() == plain_bytes).ok_or(FrameError::Payload)
}

fn checksum(block: &[u8]) -> [u8; 16] {
    cityhash_rs::cityhash_102_128(block).rotate_right(64).to_le_bytes()
}
