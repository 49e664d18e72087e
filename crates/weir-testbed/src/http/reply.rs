//! A reply, and the ClickHouse error that it may carry.

use super::lz4;

/// A whole reply. The body is free of its chunking, but not decompressed.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A refusal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("status {status}, code {code}: {message}")]
pub struct ServerError {
    pub status: u16,
    /// From `X-ClickHouse-Exception-Code`, or 0 without that header.
    pub code: i32,
    pub message: String,
}

impl Reply {
    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(candidate, _)| candidate.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The body as text, decompressed if it is in LZ4 block framing.
    pub fn text(&self) -> String {
        let plain = lz4::decode(&self.body);
        String::from_utf8_lossy(plain.as_ref().unwrap_or(&self.body)).into_owned()
    }

    pub fn exception_code(&self) -> Option<i32> {
        self.header("X-ClickHouse-Exception-Code")?.parse().ok()
    }

    /// The reply itself if it has status 200 and no exception code.
    pub fn into_result(self) -> Result<Self, ServerError> {
        match (self.status, self.exception_code()) {
            (200, None) => Ok(self),
            (status, code) => Err(ServerError {
                status,
                code: code.unwrap_or(0),
                message: self.text().trim().to_owned(),
            }),
        }
    }
}
