//! A socket with an input buffer, which feeds the decoders of `weir-wire`.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_columns::{Cursor, DecodeError};
use weir_net::Stream;

const READ_BYTES_MIN: usize = 16 << 10;
/// A buffer that has grown past this shrinks once it is mostly empty.
const KEPT_BYTES_MAX: usize = 64 << 10;

pub struct Link {
    stream: Stream,
    input: Vec<u8>,
    /// How much of `input` has been consumed.
    consumed: usize,
}

impl Link {
    pub fn new(stream: Stream) -> Self {
        Self { stream, input: Vec::new(), consumed: 0 }
    }

    /// What has arrived and has not been consumed.
    pub fn buffered(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    pub fn consume(&mut self, bytes: usize) {
        assert!(bytes <= self.buffered().len());
        self.consumed += bytes;
    }

    /// Waits for more bytes. The end of the stream is an error. Cancel-safe.
    pub async fn fill(&mut self) -> io::Result<()> {
        self.input.drain(..std::mem::take(&mut self.consumed));
        if self.input.capacity() > KEPT_BYTES_MAX.max(8 * self.input.len()) {
            self.input.shrink_to_fit();
        }
        // Growing with the input keeps a long packet from being parsed again at every read.
        self.input.reserve(self.input.len().max(READ_BYTES_MIN));
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            _ => Ok(()),
        }
    }

    /// Calls `decode` until it has enough, and consumes what it passes, handing those bytes to
    /// `passed`. Past `bytes_max` of waiting input the packet counts as too large. Cancel-safe.
    pub async fn read<T>(
        &mut self,
        bytes_max: usize,
        mut decode: impl FnMut(&mut Cursor<'_>) -> Result<T, DecodeError>,
        mut passed: impl FnMut(&[u8]),
    ) -> io::Result<Result<T, DecodeError>> {
        loop {
            let mut input = Cursor::new(self.buffered());
            let decoded = decode(&mut input);
            let used = self.buffered().len() - input.rest().len();
            passed(&self.buffered()[..used]);
            self.consume(used);
            match decoded {
                Err(DecodeError::Incomplete) if self.buffered().len() > bytes_max => {
                    return Ok(Err(DecodeError::TooLarge));
                }
                Err(DecodeError::Incomplete) => self.fill().await?,
                done => return Ok(done),
            }
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }
}
