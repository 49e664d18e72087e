//! A connection with an input buffer.

use bytes::Buf;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_net::Stream;

use crate::error::Error;

/// Replies are acknowledgements, errors and single numbers.
pub const REPLY_BYTES_MAX: usize = 16 << 20;
const READ_BYTES: usize = 8 << 10;

pub struct Link {
    stream: Stream,
    input: Vec<u8>,
}

impl Link {
    pub fn new(stream: Stream) -> Self {
        Self { stream, input: Vec::new() }
    }

    /// Writes both parts, in one system call if they fit.
    pub async fn write(&mut self, first: &[u8], second: &[u8]) -> Result<(), Error> {
        self.stream.write_all_buf(&mut Buf::chain(first, second)).await?;
        Ok(self.stream.flush().await?)
    }

    /// Calls `parse` until it has enough, and drops the bytes that it has passed.
    pub async fn read<T>(
        &mut self,
        mut parse: impl FnMut(&mut &[u8]) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        loop {
            let mut rest = &self.input[..];
            let parsed = parse(&mut rest)?;
            let passed = self.input.len() - rest.len();
            self.input.drain(..passed);
            if let Some(value) = parsed {
                return Ok(value);
            }
            if !self.fill().await? {
                return Err(Error::NoReply("the connection was closed".into()));
            }
        }
    }

    pub async fn take(&mut self, bytes: usize) -> Result<Vec<u8>, Error> {
        self.read(|input| Ok(input.split_off(..bytes).map(<[u8]>::to_vec))).await
    }

    /// All that comes until the peer closes the connection.
    pub async fn take_rest(&mut self) -> Result<Vec<u8>, Error> {
        while self.fill().await? {}
        Ok(std::mem::take(&mut self.input))
    }

    /// False at the end of the stream.
    async fn fill(&mut self) -> Result<bool, Error> {
        if self.input.len() > REPLY_BYTES_MAX {
            return Err(Error::Protocol("it is too long".into()));
        }
        self.input.reserve(READ_BYTES);
        Ok(self.stream.read_buf(&mut self.input).await? > 0)
    }
}
