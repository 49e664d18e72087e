//! The admin routes.

mod control;
pub mod guard;
mod letters;
mod page;
mod parameters;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use serde::Serialize;

use self::parameters::Parameters;
use crate::http::{Body, text_reply};
use crate::proxy::Proxy;
use crate::status::{self, model};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const READS: [&str; 6] = ["/", "/health", "/ready", "/metrics", "/status", "/drops"];
const ACTS: [&str; 5] =
    ["/flush", "/pause", "/resume", "/dead-letters/replay", "/dead-letters/drop"];
const DROPS_SHOWN: usize = 100;

/// A failure is its status and its reason.
type Outcome<T = Response<Body>> = Result<T, (StatusCode, String)>;

pub async fn answer(proxy: &Proxy, request: Request<Incoming>) -> Response<Body> {
    let (method, path) = (request.method(), request.uri().path());
    let reads = matches!(*method, Method::GET | Method::HEAD);
    if let Some(reply) = page::file(path).filter(|_| reads) {
        return reply;
    }
    if READS.contains(&path) && !reads {
        return not_allowed("GET");
    } else if ACTS.contains(&path) && method != Method::POST {
        return not_allowed("POST");
    }
    let outcome = route(proxy, path, request.uri().query().unwrap_or_default()).await;
    outcome.unwrap_or_else(|(status, why)| text_reply(status, why + "\n"))
}

async fn route(proxy: &Proxy, path: &str, query: &str) -> Outcome {
    let taking = |names| Parameters::parse(query, names);
    match path {
        "/health" => ok(),
        "/ready" if proxy.is_ready() => ok(),
        "/ready" => Err(unavailable("weir is stopping.")),
        "/metrics" => Ok(typed(OPEN_METRICS, status::open_metrics(proxy).await.map_err(failed)?)),
        "/status" => json(&status::snapshot(proxy).await.0),
        "/drops" => drops(proxy, &taking(&["table", "key", "token", "limit"])?),
        "/flush" => control::flush(proxy, taking(&["table"])?.table()?).await,
        "/pause" => control::pause(proxy, taking(&["table"])?.table()?).await,
        "/resume" => control::resume(proxy, taking(&["table"])?.table()?).await,
        "/dead-letters/replay" => letters::replay(proxy, &taking(&["table", "id"])?).await,
        "/dead-letters/drop" => letters::drop(proxy, &taking(&["table", "id"])?).await,
        _ => {
            let (reads, acts) = (READS.join(", "), ACTS.join(", "));
            Err((StatusCode::NOT_FOUND, format!("The routes are GET {reads} and POST {acts}.")))
        }
    }
}

fn drops(proxy: &Proxy, parameters: &Parameters) -> Outcome {
    let (table, limit) = (parameters.table()?, parameters.number("limit")?.unwrap_or(DROPS_SHOWN));
    let wanted = |of: &weir_delivery::Dropped| {
        parameters.get("key").is_none_or(|key| of.key.contains(key))
            && parameters.get("token").is_none_or(|token| of.token.contains(token))
    };
    let mut lines = Vec::new();
    for hosted in proxy.tables.all() {
        let name = hosted.table.name();
        if table.as_ref().is_none_or(|table| table == name) {
            let own = hosted.table.drops().into_iter().filter(wanted).take(limit);
            lines.extend(own.map(|of| model::Dropped {
                table: name.to_string(),
                at_ms: of.at_ms,
                key: of.key,
                rows: of.rows as u64,
                token: of.token,
                reason: of.reason.name().into(),
                letter: of.letter,
                shadow: of.shadow,
            }));
        }
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.at_ms));
    lines.truncate(limit);
    json(&lines)
}

fn ok() -> Outcome {
    Ok(text_reply(StatusCode::OK, "Ok.\n"))
}

fn json(value: &impl Serialize) -> Outcome {
    Ok(typed("application/json", serde_json::to_string(value).map_err(failed)? + "\n"))
}

fn typed(content_type: &'static str, body: String) -> Response<Body> {
    let mut reply = text_reply(StatusCode::OK, body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}

fn unavailable(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}

fn failed(why: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}"))
}

fn not_allowed(method: &'static str) -> Response<Body> {
    let mut reply = text_reply(StatusCode::METHOD_NOT_ALLOWED, format!("Use {method}.\n"));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(method));
    reply
}
