//! A request and its bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// A request. Only `Host` and the header that frames the body are added to it.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    path: String,
    params: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    chunk_bytes: Option<usize>,
    pub(super) cut_after: Option<usize>,
}

impl Request {
    /// A request with no body, hence with neither `Content-Length` nor `Transfer-Encoding`.
    pub fn new(method: &str, path: &str) -> Self {
        Self {
            method: method.to_owned(),
            path: path.to_owned(),
            params: Vec::new(),
            headers: Vec::new(),
            body: None,
            chunk_bytes: None,
            cut_after: None,
        }
    }

    pub fn get(path: &str) -> Self {
        Self::new("GET", path)
    }

    /// A POST with an empty body.
    pub fn post(path: &str) -> Self {
        Self::new("POST", path).body([])
    }

    /// Appends a URL parameter, which is percent-encoded when sent.
    pub fn param(mut self, name: &str, value: &str) -> Self {
        self.params.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn params(self, params: &[(&str, &str)]) -> Self {
        let add = |request: Self, &(name, value): &(&str, &str)| request.param(name, value);
        params.iter().fold(self, add)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        let credentials = STANDARD.encode(format!("{user}:{password}"));
        self.header("Authorization", &format!("Basic {credentials}"))
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Sends the body in chunks of at most this size, in place of giving its length.
    pub fn chunked(mut self, chunk_bytes: usize) -> Self {
        self.chunk_bytes = Some(chunk_bytes);
        self
    }

    /// Closes the sending half of the connection after this many bytes of the body. A sized body
    /// still announces its full length, and a chunked one lacks its closing chunk.
    pub fn cut_after(mut self, body_bytes: usize) -> Self {
        self.cut_after = Some(body_bytes);
        self
    }

    pub fn succeeds(&self, port: u16) -> bool {
        self.send(port).is_ok_and(|reply| reply.status == 200)
    }

    pub(super) fn is_head(&self) -> bool {
        self.method == "HEAD"
    }

    pub(super) fn encode(&self, port: u16) -> Vec<u8> {
        let mut wire = self.head(port).into_bytes();
        let Some(body) = &self.body else {
            return wire;
        };
        let sent = &body[..self.cut_after.unwrap_or(usize::MAX).min(body.len())];
        let Some(chunk_bytes) = self.chunk_bytes else {
            wire.extend_from_slice(sent);
            return wire;
        };
        let closing_chunk = self.cut_after.is_none().then_some(&[][..]);
        for chunk in sent.chunks(chunk_bytes).chain(closing_chunk) {
            wire.extend_from_slice(format!("{:x}\r\n", chunk.len()).as_bytes());
            wire.extend_from_slice(chunk);
            wire.extend_from_slice(b"\r\n");
        }
        wire
    }

    fn head(&self, port: u16) -> String {
        let (method, target) = (&self.method, self.target());
        let mut head = format!("{method} {target} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n");
        head.extend(self.headers.iter().map(|(n, v)| format!("{n}: {v}\r\n")));
        match (&self.body, self.chunk_bytes) {
            (None, _) => {}
            (Some(_), Some(_)) => head += "Transfer-Encoding: chunked\r\n",
            (Some(body), None) => head += &format!("Content-Length: {}\r\n", body.len()),
        }
        head + "\r\n"
    }

    fn target(&self) -> String {
        if self.params.is_empty() {
            return self.path.clone();
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.path, query.extend_pairs(&self.params).finish())
    }
}
