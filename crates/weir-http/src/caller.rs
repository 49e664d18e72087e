//! Asks ClickHouse in the name of an HTTP client, with its own headers and URL parameters.
//!
//! weir never interprets credentials, so every form of them works as it does on the server.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::select_all;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, ORIGIN, WWW_AUTHENTICATE};
use hyper::http::response::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use tokio::time::timeout;
use weir_catalog::authorization::{
    Blob, Caller, EXTERNAL, External, LARGE_PARSE_TIME_MAX, ResponseTemplate, Sink, TOKEN_SETTING,
    shapes_results, stand_in,
};
use weir_catalog::cache::{Key, KeyBuilder, digest};
use weir_catalog::{HttpRefusal, Refusal};
use weir_columns::native::{Framing, read_block};
use weir_columns::{Block, Cursor};
use weir_wire::{Code, Exception};

use crate::parameters::{decode, encode};
use crate::replay::Replay;
use crate::request::Head;
use crate::sessions::Sessions;
use crate::upstream::{Outgoing, Upstream};

/// Under the 30 s after which the Kafka sink gives up.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(20);
const ANSWER_BYTES_MAX: usize = 1 << 30;
/// A question that has no answer by then is also put to the next address, or on another connection.
const SECOND_TRY_AFTER: Duration = Duration::from_secs(3);
const TRIES: usize = 3;

/// Parameters that belong to one request's statement, body or reply.
const OWN: [&str; 11] = [
    "close_session",
    "query",
    "query_id",
    "compress",
    "decompress",
    "compression",
    "default_format",
    "output_format",
    "client_protocol_version",
    "send_progress_in_http_headers",
    "stacktrace",
];

/// In a multipart form, parameters that end so describe its tables.
const OF_A_FORM: [&str; 4] = ["_format", "_types", "_structure", "_decompress"];

pub struct HttpCaller<'a> {
    pub upstream: &'a Upstream,
    pub sessions: &'a Sessions,
    pub head: &'a Head,
}

impl HttpCaller<'_> {
    fn parameters(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let all = self.head.parameters.iter();
        let is_form = self.head.form_boundary().is_some();
        let is_of_form =
            move |name: &str| is_form && OF_A_FORM.iter().any(|end| name.ends_with(end));
        all.filter(move |(name, _)| !OWN.contains(name) && !is_of_form(name))
            .map(|(name, value)| (name, stand_in(name, value).map_or(value, str::as_bytes)))
    }

    fn headers(&self) -> impl Iterator<Item = (&HeaderName, &hyper::header::HeaderValue)> {
        self.head.parts.headers.iter().filter(|(name, _)| match name.as_str() {
            "x-clickhouse-query-id" | "x-clickhouse-format" => false,
            other => other.starts_with("x-clickhouse-") || [AUTHORIZATION, ORIGIN].contains(name),
        })
    }

    /// It leaves out the parameters that `is_dropped` picks.
    fn request(
        &self,
        sql: &str,
        external: Option<External<'_>>,
        is_dropped: fn(&str) -> bool,
    ) -> Outgoing {
        let mut headers: HeaderMap = self.headers().map(|(n, v)| (n.clone(), v.clone())).collect();
        let (body, more) = match external {
            None => (sql.as_bytes().to_vec().into(), Vec::new()),
            Some(external) => form(sql, external, &mut headers),
        };
        let more = more.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let path_and_query = format!(
            "/?{}",
            encode(self.parameters().filter(|(name, _)| !is_dropped(name)).chain(more))
        );
        Outgoing { method: Method::POST, path_and_query, headers, body, address: None }
    }

    async fn ask(
        &self,
        sql: &str,
        external: Option<External<'_>>,
    ) -> Result<(Parts, Bytes), Refusal> {
        let request = self.request(sql, external, |_| false);
        let exchange = |(attempt, address): (u32, usize)| {
            let outgoing = Outgoing { address: Some(address), ..request.clone() };
            Box::pin(async move {
                if attempt > 0 {
                    tokio::time::sleep(SECOND_TRY_AFTER * attempt).await;
                }
                let (parts, body) = self.upstream.send(outgoing).await?.into_parts();
                Ok::<_, Refusal>((parts, collect(body).await?))
            })
        };
        // A session lives on one replica and takes one query at a time, and parsing may be slow.
        let alone = external.is_some() || self.head.parameter("session_id").is_some();
        let addresses: Vec<_> = self.upstream.cluster.addresses(None).collect();
        let addresses = addresses.into_iter().cycle().take(if alone { 1 } else { TRIES });
        let first = select_all((0..).zip(addresses).map(exchange));
        let patience = ANSWER_TIME_MAX + external.map(|it| it.extra_time()).unwrap_or_default();
        let (parts, body) = timeout(patience, first).await.map_err(|_| silent())?.0?;
        if has_succeeded(&parts) { Ok((parts, body)) } else { Err(refusal(&parts, &body)) }
    }
}

async fn collect(body: Incoming) -> Result<Bytes, Refusal> {
    Ok(Limited::new(body, ANSWER_BYTES_MAX)
        .collect()
        .await
        .map_err(Refusal::unreachable)?
        .to_bytes())
}

fn silent() -> Refusal {
    Refusal::unreachable("ClickHouse does not answer")
}

fn has_succeeded(parts: &Parts) -> bool {
    parts.status == StatusCode::OK && !parts.headers.contains_key("x-clickhouse-exception-code")
}

fn refusal(parts: &Parts, body: &[u8]) -> Refusal {
    match Exception::parse(&String::from_utf8_lossy(body)) {
        Some(exception) => {
            let challenge = parts.headers.get(WWW_AUTHENTICATE).map(copy);
            Refusal {
                exception,
                http: Some(HttpRefusal { status: parts.status.as_u16(), challenge }),
            }
        }
        // A load balancer's answer.
        None => Refusal::unreachable(format!("ClickHouse's address answers {}", parts.status)),
    }
}

/// A multipart body with the external table, and the URL parameters that go with it.
fn form(
    sql: &str,
    external: External<'_>,
    headers: &mut HeaderMap,
) -> (Replay, Vec<(String, String)>) {
    let (data, format, structure, settings) = match external {
        External::Blob(data) => (data, "RawBLOB", "data String", &[][..]),
        External::Parsed { data, format, structure, settings } => {
            (data, format, structure, settings)
        }
    };
    // A keyed hash that no client sees, so the data cannot contain it.
    let boundary = digest(&fastrand::u128(..).to_le_bytes()).to_hex();
    let content_type = format!("multipart/form-data; boundary={boundary}");
    headers.extend(content_type.parse().ok().map(|value| (CONTENT_TYPE, value)));
    let part = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
    // The query of a wide table does not fit a URL.
    let opening =
        format!("{part}\"query\"\r\n\r\n{sql}\r\n{part}\"{EXTERNAL}\"; filename=\"data\"\r\n\r\n");
    let mut parameters = vec![
        (format!("{EXTERNAL}_format"), format.into()),
        (format!("{EXTERNAL}_structure"), structure.into()),
        // The status must tell of an error that comes after the first rows.
        ("wait_end_of_query".into(), "1".into()),
    ];
    parameters.extend_from_slice(settings);
    (Replay::around(opening, data, format!("\r\n--{boundary}--\r\n")), parameters)
}

#[async_trait]
impl Caller for HttpCaller<'_> {
    fn identity(&self) -> Key {
        let mut key = KeyBuilder::default();
        let changes = self.sessions.counter(self.head).map(|n| n.load(Ordering::Relaxed));
        key.add("http").add(changes.unwrap_or(0).to_le_bytes());
        for (name, value) in self.parameters().filter(|(name, _)| !name.starts_with("param_")) {
            key.add("p").add(name).add(value);
        }
        for (name, value) in self.headers() {
            key.add("h").add(name).add(value);
        }
        key.finish()
    }

    fn user(&self) -> &str {
        &self.head.user
    }

    fn may_write(&self) -> bool {
        self.head.may_write()
    }

    fn shows_database(&self) -> bool {
        self.head.parts.uri.path() == "/" && self.head.form_boundary().is_none()
    }

    fn path(&self) -> Option<String> {
        let path = Some(self.head.parts.uri.path()).filter(|path| *path != "/");
        path.map(|path| String::from_utf8_lossy(&decode(path)).into())
    }

    fn settings(&self) -> Vec<&str> {
        self.parameters().map(|(name, _)| name).collect()
    }

    fn token(&self) -> Option<&[u8]> {
        self.head.parameter(TOKEN_SETTING)
    }

    async fn select(
        &mut self,
        sql: &str,
        external: Option<External<'_>>,
    ) -> Result<Block, Refusal> {
        let (_, body) = self.ask(&format!("{sql} FORMAT Native"), external).await?;
        let (mut input, mut rows) = (Cursor::new(&body), Block::default());
        let unreadable = || Refusal::new(Code::INCORRECT_DATA, "ClickHouse's answer is unreadable");
        while !input.is_empty() {
            let block = read_block(&mut input, Framing::Plain).map_err(|_| unreadable())?;
            match block {
                _ if rows.rows() == 0 => rows = block,
                _ if block.fields != rows.fields => return Err(unreadable()),
                _ => rows.extend_from(&block, &Vec::from_iter(0..block.rows())),
            }
        }
        Ok(rows)
    }

    async fn download(
        &mut self,
        sql: &str,
        data: Blob<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Refusal> {
        let request = self.request(
            &format!("{sql} FORMAT Native"),
            Some(External::Blob(data)),
            shapes_results,
        );
        let download = async {
            let (parts, mut body) = self.upstream.send(request).await?.into_parts();
            if !has_succeeded(&parts) {
                return Err(refusal(&parts, &collect(body).await?));
            }
            while let Some(frame) = body.frame().await {
                sink.push(&frame.map_err(Refusal::unreachable)?.into_data().unwrap_or_default())
                    .await?;
            }
            Ok(())
        };
        timeout(LARGE_PARSE_TIME_MAX, download).await.map_err(|_| silent())?
    }

    async fn insert_nothing(&mut self, head: &str) -> Result<ResponseTemplate, Refusal> {
        let (parts, body) = self.ask(&format!("{head} FORMAT Native"), None).await?;
        // An error that comes after the status has gone out is in the body.
        if let Some(exception) = Exception::parse(&String::from_utf8_lossy(&body)) {
            return Err(exception.into());
        }
        let lasting = |name: &str| {
            name.starts_with("access-control-")
                || ["x-clickhouse-server-display-name", "x-clickhouse-timezone"].contains(&name)
        };
        let headers = parts.headers.iter().filter(|(name, _)| lasting(name.as_str()));
        let http_headers = headers.map(|(name, value)| (copy(name), copy(value))).collect();
        Ok(ResponseTemplate { http_headers, ..ResponseTemplate::default() })
    }
}

fn copy(bytes: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(bytes.as_ref())
}
