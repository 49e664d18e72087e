//! Replies of weir's own, in ClickHouse's shape.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::Extensions;
use hyper::{HeaderMap, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_wire::frame;

use super::request::Head;
use crate::intake::Receipt;
use crate::refusal::Refusal;

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;

const PLAIN_TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=UTF-8");
const QUERY_ID: HeaderName = HeaderName::from_static("x-clickhouse-query-id");
const SUMMARY: HeaderName = HeaderName::from_static("x-clickhouse-summary");
const EXCEPTION_CODE: HeaderName = HeaderName::from_static("x-clickhouse-exception-code");

/// Makes hyper spell a reply's header names as ClickHouse does, for clients that compare them case
/// by case. hyper learns a spelling only from a message that it parses, so it is given one.
pub async fn spelling() -> anyhow::Result<Extensions> {
    let names = ["Query-Id", "Summary", "Exception-Code", "Server-Display-Name", "Timezone"];
    let headers = names.map(|name| format!("X-ClickHouse-{name}: \r\n")).concat();
    let sample = format!("HTTP/1.1 204 No Content\r\n{headers}WWW-Authenticate: \r\n\r\n");
    let (ours, mut theirs) = tokio::io::duplex(1024);
    let mut builder = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        builder.preserve_header_case(true).handshake(TokioIo::new(ours)).await?;
    tokio::spawn(connection);
    let reply = sender.send_request(Request::new(String::new()));
    theirs.read_u8().await?;
    theirs.write_all(sample.as_bytes()).await?;
    Ok(reply.await?.into_parts().0.extensions)
}

fn full(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn text_reply(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let mut reply = Response::new(full(text));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, PLAIN_TEXT);
    reply
}

pub fn acknowledgement(
    head: &Head,
    servers: &HeaderMap,
    receipt: Receipt,
    spent: Duration,
) -> Response<Body> {
    let mut reply = Response::new(full(""));
    let headers = reply.headers_mut();
    headers.reserve(servers.len() + 3);
    headers.insert(CONTENT_TYPE, PLAIN_TEXT);
    for (name, value) in servers {
        headers.append(name, value.clone());
    }
    headers.extend(summary(receipt, spent).map(|summary| (SUMMARY, summary)));
    headers.extend(query_id(head).map(|id| (QUERY_ID, id)));
    reply
}

fn summary(Receipt { rows, bytes }: Receipt, spent: Duration) -> Option<HeaderValue> {
    let [mut a, mut b, mut c] = [itoa::Buffer::new(); 3];
    let (rows, bytes, spent) = (a.format(rows), b.format(bytes), c.format(spent.as_nanos() as u64));
    let parts = [
        [r#"{"read_rows":""#, rows],
        [r#"","read_bytes":""#, bytes],
        [r#"","written_rows":""#, rows],
        [r#"","written_bytes":""#, bytes],
        [r#"","total_rows_to_read":"0","result_rows":""#, rows],
        [r#"","result_bytes":""#, bytes],
        [r#"","elapsed_ns":""#, spent],
        [r#""}"#, ""],
    ];
    parts.as_flattened().concat().try_into().ok()
}

/// Says that weir is a load-test target, which stores nothing.
pub fn mark_discarding(reply: &mut Response<Body>) {
    let value = HeaderValue::from_static("rows are not stored");
    reply.headers_mut().insert(HeaderName::from_static("x-weir-discard"), value);
}

pub fn refusal(head: &Head, refusal: &Refusal) -> Response<Body> {
    let (status, text) = (refusal.status(), format!("{}\n", refusal.exception));
    let mut body = Vec::new();
    if is_framed(head, status) {
        frame::write(text.as_bytes(), &mut body);
    } else {
        body = text.into();
    }
    let mut reply = text_reply(status, body);
    let challenge = refusal.http.as_ref().and_then(|(_, challenge)| challenge.clone());
    reply.headers_mut().insert(EXCEPTION_CODE, refusal.code().0.into());
    reply.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
    reply.headers_mut().extend(query_id(head).map(|id| (QUERY_ID, id)));
    reply
}

/// Whether a reply's body goes out in compressed frames. Clients read a failed login as plain text.
pub fn is_framed(head: &Head, status: StatusCode) -> bool {
    head.flag("compress") && ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status)
}

fn query_id(head: &Head) -> Option<HeaderValue> {
    let given = head.parameter("query_id").or(head.parts.headers.get(QUERY_ID).map(AsRef::as_ref));
    if let Some(given) = given.filter(|id| !id.is_empty()) {
        // As ClickHouse does, less its control characters.
        let mut printable = given.to_vec();
        printable.retain(|byte| *byte >= b' ');
        return printable.try_into().ok();
    }
    let hex = format!("{:032x}", fastrand::u128(..));
    let uuid =
        [&hex[..8], "-", &hex[8..12], "-4", &hex[13..16], "-8", &hex[17..20], "-", &hex[20..]];
    uuid.concat().parse().ok()
}
