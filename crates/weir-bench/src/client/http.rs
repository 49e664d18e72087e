//! HTTP/1.1, as far as ClickHouse and the proxies in front of it speak it.

use std::io::Write;

use base64::Engine;
use httparse::{EMPTY_HEADER, Response, Status};
use weir_columns::native::Framing;
use weir_wire::{Exception, frame};

use super::endpoint::Endpoint;
use super::link::Link;
use super::statement::{Insert, Statement};
use crate::error::Error;

/// ClickHouse adds a progress header ten times a second.
const HEADERS_MAX: usize = 4096;
const HEADERS_USUAL: usize = 32;
const QUOTED_CHARACTERS_MAX: usize = 300;

/// The parts of a request that never change, spelled once.
pub struct Spelling {
    /// `host:port`, credentials and the like, each line with its end.
    headers: String,
    /// The start of an INSERT's request line.
    insert: String,
}

impl Spelling {
    pub fn new(endpoint: &Endpoint, statement: &Statement) -> Self {
        let credentials = format!("{}:{}", endpoint.user, endpoint.password);
        let headers = format!(
            "Host: {}\r\nAuthorization: Basic {}\r\nUser-Agent: weir-bench\r\n\
             Content-Type: text/plain; charset=UTF-8\r\n{}",
            endpoint.url.address,
            base64::engine::general_purpose::STANDARD.encode(credentials),
            if statement.reconnect { "Connection: close\r\n" } else { "" },
        );
        let mut parameters = form_urlencoded::Serializer::new(String::new());
        parameters.append_pair("query", &statement.text).extend_pairs(&statement.settings);
        parameters.extend_pairs(statement.compress.then_some(("decompress", "1")));
        Self { headers, insert: format!("POST /?{}", parameters.finish()) }
    }
}

#[derive(Default)]
pub struct Request {
    head: Vec<u8>,
    body: Vec<u8>,
    plain: Vec<u8>,
}

impl Request {
    pub fn make_insert(&mut self, spelling: &Spelling, insert: &Insert<'_>) {
        self.body.clear();
        if insert.statement.compress {
            self.plain.clear();
            insert.encoder.write(insert.rows, Framing::Plain, &mut self.plain);
            frame::write(&self.plain, &mut self.body);
        } else {
            insert.encoder.write(insert.rows, Framing::Plain, &mut self.body);
        }
        let token = if insert.statement.has_tokens { insert.id } else { "" };
        let token_name = if token.is_empty() { "" } else { "&insert_deduplication_token=" };
        self.make_head(spelling, &[&spelling.insert, "&query_id=", insert.id, token_name, token]);
    }

    pub fn make_query(&mut self, spelling: &Spelling, sql: &str) {
        self.body = sql.into();
        self.make_head(spelling, &["POST /"]);
    }

    fn make_head(&mut self, spelling: &Spelling, line: &[&str]) {
        self.head.clear();
        line.iter().for_each(|part| self.head.extend_from_slice(part.as_bytes()));
        let (headers, length) = (&spelling.headers, self.body.len());
        write!(self.head, " HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n")
            .expect("a vector takes every write");
    }

    /// Returns the reply's body, and whether the connection can be used again.
    pub async fn send(&self, link: &mut Link) -> Result<(Vec<u8>, bool), Error> {
        let written = link.write(&self.head, &self.body).await;
        // A server that refuses a request may say why, and close before it has read all of it.
        let head = match link.read(Head::parse).await {
            Ok(head) => head,
            Err(error) => return written.and(Err(error)),
        };
        let body = match head.length {
            Length::Given(bytes) => link.take(bytes).await?,
            Length::Chunked => read_chunks(link).await?,
            Length::UntilClosed => link.take_rest().await?,
        };
        if head.status == 200 && !head.has_exception {
            return Ok((
                body,
                written.is_ok() && !head.closes && head.length != Length::UntilClosed,
            ));
        }
        let text = String::from_utf8_lossy(&body);
        let body = text.trim().chars().take(QUOTED_CHARACTERS_MAX).collect();
        Err(Exception::parse(&text)
            .map_or(Error::Status { status: head.status, body }, Error::from))
    }
}

#[derive(PartialEq, Eq)]
enum Length {
    Given(usize),
    Chunked,
    UntilClosed,
}

struct Head {
    status: u16,
    length: Length,
    closes: bool,
    has_exception: bool,
}

impl Head {
    fn parse(input: &mut &[u8]) -> Result<Option<Self>, Error> {
        let parsed = match Self::parse_with(input, &mut [EMPTY_HEADER; HEADERS_USUAL]) {
            Err(httparse::Error::TooManyHeaders) => {
                Self::parse_with(input, &mut vec![EMPTY_HEADER; HEADERS_MAX])
            }
            parsed => parsed,
        };
        parsed.map_err(|error| Error::Protocol(format!("{error}. Is this a plain HTTP port?")))
    }

    fn parse_with<'a>(
        input: &mut &'a [u8],
        headers: &mut [httparse::Header<'a>],
    ) -> Result<Option<Self>, httparse::Error> {
        let mut reply = Response::new(headers);
        let Status::Complete(bytes) = reply.parse(input)? else { return Ok(None) };
        *input = &input[bytes..];
        let header = |name: &str| {
            let found = reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.and_then(|header| str::from_utf8(header.value).ok())
        };
        let length = match (header("transfer-encoding"), header("content-length")) {
            (Some(_), _) => Length::Chunked,
            (_, Some(digits)) => {
                Length::Given(digits.parse().map_err(|_| httparse::Error::HeaderValue)?)
            }
            (None, None) => Length::UntilClosed,
        };
        Ok(Some(Self {
            status: reply.code.unwrap_or_default(),
            length,
            closes: reply.version == Some(0)
                || header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")),
            has_exception: header("x-clickhouse-exception-code").is_some(),
        }))
    }
}

async fn read_chunks(link: &mut Link) -> Result<Vec<u8>, Error> {
    link.read(|input| {
        let (mut rest, mut body) = (*input, Vec::new());
        loop {
            let size = httparse::parse_chunk_size(rest)
                .map_err(|_| Error::Protocol("a chunk has no size".into()))?;
            let Status::Complete((start, size)) = size else { return Ok(None) };
            let chunk = rest[start..].split_at_checked(size.try_into().unwrap_or(usize::MAX));
            let Some((chunk, [_, _, after @ ..])) = chunk else { return Ok(None) };
            body.extend_from_slice(chunk);
            rest = after;
            if size == 0 {
                *input = rest;
                return Ok(Some(body));
            }
        }
    })
    .await
}
