//! Passes a request through to ClickHouse, and streams the reply back.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use hyper::{HeaderMap, Response};
use weir_catalog::Refusal;
use weir_formats::sql::Kind;
use weir_ingest::Passthrough;
use weir_listener::Body;
use weir_wire::frame;

use crate::front_end::FrontEnd;
use crate::parameters::decode;
use crate::replay::Replay;
use crate::reply::is_framed;
use crate::request::Head;
use crate::upstream::Outgoing;

/// Headers that concern one connection.
const HOP_BY_HOP: [&str; 8] =
    ["connection", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
/// How much of a reply is held back until its statement has ended. DDL answers with next to
/// nothing.
const HELD_BYTES_MAX: usize = 1 << 20;
const FLUSH_TIME: Duration = Duration::from_millis(100);

impl FrontEnd {
    pub(super) async fn forward(
        self: &Arc<Self>,
        head: &Arc<Head>,
        body: Replay,
        passthrough: Passthrough,
        kind: Kind,
    ) -> Result<Response<Body>, Refusal> {
        let outgoing = outgoing(head, body, passthrough.address);
        let reply = if passthrough.awaits_end() || kind == Kind::Session {
            // The statement goes on if the client leaves, so what follows its end must too.
            let (front, head) = (self.clone(), head.clone());
            let task = tokio::spawn(async move {
                let reply = front.until_end(outgoing).await;
                let succeeded = reply.as_ref().is_ok_and(|reply| reply.status().is_success());
                if succeeded || reply.is_err() {
                    front.sessions.note_change(&head);
                }
                passthrough.finish(succeeded).await;
                reply
            });
            task.await.map_err(Refusal::unreachable)??
        } else {
            self.upstream.send(outgoing).await?.map(BodyExt::boxed_unsync)
        };
        let (mut parts, mut body) = reply.into_parts();
        drop_hop_by_hop(&mut parts.headers);
        drop_stale_progress(&mut parts.headers);
        if compresses_itself(head) && is_framed(head, parts.status) {
            parts.headers.remove(CONTENT_LENGTH);
            body = body.map_frame(|piece| piece.map_data(|data| framed(&data))).boxed_unsync();
        }
        Ok(Response::from_parts(parts, flush_before_error(body)))
    }

    async fn until_end(&self, outgoing: Outgoing) -> Result<Response<Body>, Refusal> {
        let (parts, mut body): (_, Incoming) = self.upstream.send(outgoing).await?.into_parts();
        let (mut held, mut bytes) = (Vec::new(), 0);
        while bytes < HELD_BYTES_MAX
            && let Some(piece) = body.frame().await
        {
            bytes += piece
                .as_ref()
                .map_or(HELD_BYTES_MAX, |piece| piece.data_ref().map_or(0, |data| data.len()));
            held.push(piece);
        }
        let pieces = stream::iter::<Vec<Result<Frame<_>, _>>>(held).chain(BodyStream::new(body));
        Ok(Response::from_parts(parts, StreamBody::new(pieces).boxed_unsync()))
    }
}

/// Current servers answer `compress=1` in zstd, which the Java clients cannot read, and do not let
/// a read-only user choose LZ4. So unless the client names a method, weir compresses the reply.
fn compresses_itself(head: &Head) -> bool {
    head.flag("compress") && head.parameter("network_compression_method").is_none()
}

fn outgoing(head: &Head, body: Replay, address: Option<usize>) -> Outgoing {
    let (uri, mut headers) = (&head.parts.uri, head.parts.headers.clone());
    let mut path_and_query = uri.path_and_query().map_or("/", |whole| whole.as_str()).to_owned();
    drop_hop_by_hop(&mut headers);
    if compresses_itself(head) {
        headers.remove(ACCEPT_ENCODING);
        let pairs = uri.query().unwrap_or_default().split('&');
        let kept =
            pairs.filter(|pair| decode(pair.split('=').next().unwrap_or(pair)) != b"compress");
        path_and_query = format!("{}?{}", uri.path(), kept.collect::<Vec<_>>().join("&"));
    }
    Outgoing { method: head.parts.method.clone(), path_and_query, headers, body, address }
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    HOP_BY_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
}

/// Progress headers arrive all at once here, so only the last says anything.
fn drop_stale_progress(headers: &mut HeaderMap) {
    const PROGRESS: &str = "x-clickhouse-progress";
    if let Some(last) = headers.get_all(PROGRESS).iter().next_back().cloned() {
        headers.insert(PROGRESS, last);
    }
}

/// ClickHouse ends a reply that fails midway with the error's text and no last chunk. hyper drops
/// what it has not yet written as soon as it sees that, so it is given time to write first.
fn flush_before_error(body: Body) -> Body {
    let pieces = BodyStream::new(body).then(async |piece| {
        if piece.is_err() {
            tokio::time::sleep(FLUSH_TIME).await;
        }
        piece
    });
    StreamBody::new(pieces).boxed_unsync()
}

fn framed(data: &[u8]) -> bytes::Bytes {
    let mut frames = Vec::new();
    frame::write(data, &mut frames);
    frames.into()
}
