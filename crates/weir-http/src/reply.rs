//! Replies of weir's own, in ClickHouse's shape.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::Extensions;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use uuid::Uuid;
use weir_catalog::Refusal;
use weir_ingest::Receipt;
use weir_listener::{Body, PLAIN_TEXT, full, text_reply};
use weir_wire::{Code, frame};

use crate::request::Head;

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

pub fn acknowledgement(
    head: &Head,
    servers: &[(Bytes, Bytes)],
    receipt: &Receipt,
    spent: Duration,
) -> Response<Body> {
    let mut reply = Response::new(full(""));
    let headers = reply.headers_mut();
    headers.reserve(servers.len() + 3);
    headers.insert(CONTENT_TYPE, PLAIN_TEXT);
    for (name, value) in servers {
        if let (Ok(name), Some(value)) = (HeaderName::from_bytes(name), header_value(value)) {
            headers.append(name, value);
        }
    }
    headers.extend(summary(receipt, spent).map(|summary| (SUMMARY, summary)));
    headers.extend(query_id(head).map(|id| (QUERY_ID, id)));
    reply
}

fn summary(receipt: &Receipt, spent: Duration) -> Option<HeaderValue> {
    let [mut a, mut b, mut c] = [itoa::Buffer::new(); 3];
    let (rows, bytes, spent) =
        (a.format(receipt.rows()), b.format(receipt.bytes()), c.format(spent.as_nanos() as u64));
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
    let (status, text) = (status(refusal), format!("{}\n", refusal.exception));
    let mut body = Vec::new();
    if is_framed(head, status) {
        frame::write(text.as_bytes(), &mut body);
    } else {
        body = text.into();
    }
    let mut reply = text_reply(status, body);
    let challenge = refusal.http.as_ref().and_then(|http| header_value(http.challenge.as_ref()?));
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
    let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
    id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).parse().ok()
}

fn header_value(bytes: &Bytes) -> Option<HeaderValue> {
    HeaderValue::from_maybe_shared(bytes.clone()).ok()
}

/// The status that ClickHouse gives with the code.
fn status(refusal: &Refusal) -> StatusCode {
    if let Some(relayed) = &refusal.http {
        return StatusCode::from_u16(relayed.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    }
    match refusal.code() {
        Code::CANNOT_PARSE_TEXT
        | Code::CANNOT_PARSE_QUOTED_STRING
        | Code::CANNOT_PARSE_INPUT_ASSERTION_FAILED
        | Code::BAD_ARGUMENTS
        | Code::CANNOT_PARSE_DATE
        | Code::CANNOT_PARSE_DATETIME
        | Code::TYPE_MISMATCH
        | Code::SYNTAX_ERROR
        | Code::CANNOT_PARSE_NUMBER
        | Code::INCORRECT_DATA => StatusCode::BAD_REQUEST,
        Code::AUTHENTICATION_FAILED => StatusCode::FORBIDDEN,
        Code::UNKNOWN_TABLE | Code::UNKNOWN_DATABASE => StatusCode::NOT_FOUND,
        Code::NOT_IMPLEMENTED => StatusCode::NOT_IMPLEMENTED,
        Code::TIMEOUT_EXCEEDED => StatusCode::REQUEST_TIMEOUT,
        Code::HTTP_LENGTH_REQUIRED => StatusCode::LENGTH_REQUIRED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
