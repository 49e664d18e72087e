//! The admin routes.

pub mod guard;
mod page;

use std::time::Duration;

use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use tokio::time::timeout;

use crate::config::table_name;
use crate::http::{Body, text_reply};
use crate::proxy::Proxy;
use crate::tables::Hosted;

const FLUSH_TIME_MAX: Duration = Duration::from_secs(30);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn answer(proxy: &Proxy, request: Request<Incoming>) -> Response<Body> {
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    if let Some(reply) = page::file(request.uri().path()).filter(|_| reads) {
        return reply;
    }
    match request.uri().path() {
        "/health" if reads => text_reply(StatusCode::OK, "Ok.\n"),
        "/ready" if reads => ready(proxy),
        "/metrics" if reads => metrics(proxy),
        "/flush" if request.method() == Method::POST => flush(proxy, request.uri().query()).await,
        "/health" | "/ready" | "/metrics" => not_allowed("GET"),
        "/flush" => not_allowed("POST"),
        _ => text_reply(
            StatusCode::NOT_FOUND,
            "The routes are /health, /ready, /metrics and /flush.\n",
        ),
    }
}

fn not_allowed(method: &'static str) -> Response<Body> {
    let mut reply = text_reply(StatusCode::METHOD_NOT_ALLOWED, format!("Use {method}.\n"));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(method));
    reply
}

/// An outage of ClickHouse or Redis does not count: the journal is there for that.
fn ready(proxy: &Proxy) -> Response<Body> {
    if *proxy.stopping.borrow() || proxy.tables.has_failed() {
        return text_reply(StatusCode::SERVICE_UNAVAILABLE, "weir is stopping.\n");
    }
    text_reply(StatusCode::OK, "Ok.\n")
}

fn metrics(proxy: &Proxy) -> Response<Body> {
    proxy.tables.all().iter().for_each(|hosted| hosted.table.measure());
    let mut text = String::new();
    if prometheus_client::encoding::text::encode(&mut text, &proxy.registry).is_err() {
        return text_reply(StatusCode::INTERNAL_SERVER_ERROR, "The metrics cannot be encoded.\n");
    }
    let mut reply = text_reply(StatusCode::OK, text);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
    reply
}

async fn flush(proxy: &Proxy, query: Option<&str>) -> Response<Body> {
    let mut parameters = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let tables =
        match parameters.find(|(name, _)| name == "table").map(|(_, name)| table_name(&name)) {
            None => proxy.tables.all(),
            Some(Ok(name)) => proxy.tables.get(&name).into_iter().collect(),
            Some(Err(why)) => return text_reply(StatusCode::BAD_REQUEST, why + "\n"),
        };
    let flush_one = async |hosted: &Hosted| {
        timeout(FLUSH_TIME_MAX, hosted.table.flush()).await.err().map(|_| {
            let why =
                hosted.table.trouble().map_or("the backlog is long".into(), |why| why.message);
            format!("{}: {why}\n", hosted.table.name())
        })
    };
    let failures = join_all(tables.iter().map(|hosted| flush_one(hosted))).await;
    match failures.into_iter().flatten().collect::<String>() {
        reasons if reasons.is_empty() => text_reply(StatusCode::OK, "Ok.\n"),
        reasons => text_reply(StatusCode::SERVICE_UNAVAILABLE, reasons),
    }
}
