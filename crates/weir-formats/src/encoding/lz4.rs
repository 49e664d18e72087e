//! The LZ4 frame format.
//!
//! The frame decoder gives the same answer for an end mark, an empty block and a cut between
//! blocks. So frames are taken apart here, and it gets one whole block at a time.

use std::io;
use std::io::{BufRead, Cursor, Read};

use lz4_flex::frame::FrameDecoder;

use super::end::End;

const MAGIC: u32 = 0x184D_2204;
/// The lowest four bits are free.
const SKIPPABLE_MAGIC: u32 = 0x184D_2A50;
const BLOCK_BYTES_MAX: usize = 4 << 20;
/// However short a frame is, its decoder may clear a buffer of megabytes. So past this many,
/// frames must be paid for with content.
const FREE_FRAMES: usize = 4096;
const CONTENT_BYTES_PER_FRAME: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Lz4 {
    frame: Option<Frame>,
    frames: usize,
    content_bytes: usize,
}

struct Frame {
    decoder: FrameDecoder<Cursor<Vec<u8>>>,
    flags: u8,
    has_ended: bool,
}

impl Lz4 {
    pub fn read(&mut self, source: &mut impl BufRead, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(frame) = &mut self.frame else {
                if source.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.frames += 1;
                if self.frames > FREE_FRAMES + self.content_bytes / CONTENT_BYTES_PER_FRAME {
                    return Err(End::TooLarge.into());
                }
                self.frame = Frame::open(source)?;
                continue;
            };
            match frame.decoder.read(out).map_err(|_| End::Corrupt)? {
                0 if frame.has_ended => self.frame = None,
                0 => frame.take_block(source)?,
                bytes => {
                    self.content_bytes = self.content_bytes.saturating_add(bytes);
                    return Ok(bytes);
                }
            }
        }
    }
}

impl Frame {
    /// `None` for a frame that is skipped.
    fn open(source: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        match take_word(source, &mut head)? {
            MAGIC => take(source, 3, &mut head)?,
            magic if magic & !0xF == SKIPPABLE_MAGIC => {
                let bytes = take_word(source, &mut head)?.into();
                let skipped = io::copy(&mut source.take(bytes), &mut io::sink())?;
                return if skipped == bytes { Ok(None) } else { Err(End::Cut.into()) };
            }
            _ => return Err(End::Corrupt.into()),
        }
        let flags = head[4];
        let (dictionary, content_size) = (optional(flags, 0, 4), optional(flags, 3, 8));
        take(source, dictionary + content_size, &mut head)?;
        Ok(Some(Self { decoder: FrameDecoder::new(Cursor::new(head)), flags, has_ended: false }))
    }

    /// Gives the decoder the next block or the end mark, with its checksum.
    fn take_block(&mut self, source: &mut impl BufRead) -> io::Result<()> {
        self.decoder.get_mut().set_position(0);
        let block = self.decoder.get_mut().get_mut();
        block.clear();
        let word = take_word(source, block)?;
        self.has_ended = word == 0;
        // The top bit marks a block that is stored as it is.
        match (word & 0x7FFF_FFFF) as usize {
            _ if self.has_ended => take(source, optional(self.flags, 2, 4), block),
            size @ ..=BLOCK_BYTES_MAX => take(source, size + optional(self.flags, 4, 4), block),
            _ => Err(End::Corrupt.into()),
        }
    }
}

/// The size of a field that a flag announces.
fn optional(flags: u8, bit: u8, bytes: usize) -> usize {
    if flags >> bit & 1 == 1 { bytes } else { 0 }
}

fn take(source: &mut impl BufRead, mut bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
    while bytes > 0 {
        let input = source.fill_buf()?;
        let taken = input.len().min(bytes);
        if taken == 0 {
            return Err(End::Cut.into());
        }
        out.extend_from_slice(&input[..taken]);
        source.consume(taken);
        bytes -= taken;
    }
    Ok(())
}

fn take_word(source: &mut impl BufRead, out: &mut Vec<u8>) -> io::Result<u32> {
    take(source, 4, out)?;
    Ok(out.last_chunk().copied().map_or(0, u32::from_le_bytes))
}
