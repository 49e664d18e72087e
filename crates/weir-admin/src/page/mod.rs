//! The status page: static files that draw what `/status` reports.

use hyper::header::HeaderValue;
use hyper::{Response, StatusCode, header};
use weir_listener::{Body, text_reply};

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Each with its path and type.
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("main.js")),
    ("/page/dom.js", SCRIPT, include_str!("dom.js")),
    ("/page/format.js", SCRIPT, include_str!("format.js")),
    ("/page/table.js", SCRIPT, include_str!("table.js")),
    ("/page/instances.js", SCRIPT, include_str!("instances.js")),
    ("/page/services.js", SCRIPT, include_str!("services.js")),
];
/// Clients choose the names that the page shows, so the browser is told to parse no text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The page, or a file of it, if this is its path.
pub fn file(path: &str) -> Option<Response<Body>> {
    let (_, content_type, content) = FILES.into_iter().find(|(own, ..)| *own == path)?;
    let mut reply = text_reply(StatusCode::OK, content);
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ] {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Some(reply)
}
