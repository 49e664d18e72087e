//! Who may call which admin route.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN, WWW_AUTHENTICATE};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use weir_listener::{Body, text_reply};

/// These change nothing and show no rows. A route that is not listed is guarded.
const OPEN: [&str; 5] = ["/", "/health", "/ready", "/metrics", "/status"];
/// The status page's own files.
const OPEN_PREFIX: &str = "/page/";

/// The reply for a request that may not go on.
pub fn refusal<B>(
    request: &Request<B>,
    peer: IpAddr,
    token: Option<&str>,
) -> Option<Response<Body>> {
    let (path, headers) = (request.uri().path(), request.headers());
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    if reads && (OPEN.contains(&path) || path.starts_with(OPEN_PREFIX)) {
        return None;
    }
    if is_from_another_origin(headers) {
        return Some(text_reply(StatusCode::FORBIDDEN, "A web page cannot call this route.\n"));
    }
    let why = match token {
        Some(token) if shows(headers, token) => return None,
        Some(_) => "This route needs `Authorization: Bearer` with [listen] admin_token.\n",
        None if peer.to_canonical().is_loopback() && names_loopback(headers) => return None,
        None => "Off loopback this route needs a token, and [listen] admin_token is not set.\n",
    };
    let mut reply = text_reply(StatusCode::UNAUTHORIZED, why);
    reply.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    Some(reply)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Whether a web page of another origin made the request. Browsers say so in headers that a page
/// cannot set.
fn is_from_another_origin(headers: &HeaderMap) -> bool {
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host(headers))
    };
    text(headers, ORIGIN.as_str()).is_some_and(|origin| !is_own(origin))
        || text(headers, "sec-fetch-site")
            .is_some_and(|site| !["same-origin", "none"].contains(&site))
}

fn host(headers: &HeaderMap) -> Option<&str> {
    text(headers, HOST.as_str())
}

/// A page whose DNS name was pointed at 127.0.0.1 is its own origin, but still sends that name.
fn names_loopback(headers: &HeaderMap) -> bool {
    host(headers).is_none_or(|host| {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
        })
    })
}

/// Whether the request has the token. It compares digests, which takes constant time.
fn shows(headers: &HeaderMap, token: &str) -> bool {
    let given = text(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("Bearer")
            && blake3::hash(given.trim().as_bytes()) == blake3::hash(token.as_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(line: &str, peer: &str, token: Option<&str>, headers: &[(&str, &str)]) -> u16 {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(path);
        let request =
            headers.iter().fold(request, |builder, (name, value)| builder.header(*name, *value));
        let refusal = refusal(&request.body(()).unwrap(), peer.parse().unwrap(), token);
        refusal.map_or(200, |reply| reply.status().as_u16())
    }

    #[test]
    fn off_loopback_only_the_open_routes_need_no_token() {
        let bearer = [("authorization", "Bearer secret")];
        for line in ["POST /flush", "POST /pause", "GET /drops", "POST /status"] {
            assert_eq!(status(line, "10.0.0.7", None, &[]), 401);
            assert_eq!(status(line, "10.0.0.7", None, &bearer), 401);
            assert_eq!(status(line, "10.0.0.7", Some("other"), &bearer), 401);
            assert_eq!(status(line, "10.0.0.7", Some("secret"), &bearer), 200);
            assert_eq!(status(line, "::ffff:127.0.0.1", None, &[]), 200);
        }
        for path in OPEN {
            assert_eq!(status(&format!("GET {path}"), "10.0.0.7", Some("secret"), &[]), 200);
        }
    }
}
