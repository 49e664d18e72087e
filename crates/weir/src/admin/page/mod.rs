//! The status page.

use hyper::Response;

use crate::http::Body;

/// The page, or a file of it, if this is its path.
pub fn file(_path: &str) -> Option<Response<Body>> {
    None
}
