//! The replies of the admin routes.

use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde::Serialize;
use weir_listener::{Body, text_reply};

/// A failure is its status and its reason.
pub type Outcome<T = Response<Body>> = Result<T, (StatusCode, String)>;

pub fn ok() -> Outcome {
    Ok(text_reply(StatusCode::OK, "Ok.\n"))
}

pub fn json(value: &impl Serialize) -> Outcome {
    Ok(typed("application/json", serde_json::to_string(value).map_err(failed)? + "\n"))
}

pub fn typed(content_type: &'static str, body: String) -> Response<Body> {
    let mut reply = text_reply(StatusCode::OK, body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}

pub fn unavailable(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}

pub fn failed(why: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}"))
}

pub fn not_allowed(method: &'static str) -> Response<Body> {
    let mut reply = text_reply(StatusCode::METHOD_NOT_ALLOWED, format!("Use {method}.\n"));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(method));
    reply
}

pub fn bad(why: impl Into<String>) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, why.into())
}
