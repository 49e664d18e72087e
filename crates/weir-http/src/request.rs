//! What ClickHouse reads from a request's line and headers.

use std::sync::Arc;

use base64::Engine;
use hyper::Method;
use hyper::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, FORWARDED, HeaderName, TRANSFER_ENCODING,
};
use hyper::http::request::Parts;
use parking_lot::Mutex;
use weir_catalog::Refusal;
use weir_formats::sql::LastScan;

use crate::parameters::Parameters;

/// A server behind a proxy may be set to believe these, and would take them for weir's word.
static CLAIMS_OF_ORIGIN: [HeaderName; 3] =
    [HeaderName::from_static("x-forwarded-for"), HeaderName::from_static("x-real-ip"), FORWARDED];
/// It makes the server log in the user of the connection's certificate, which would be weir's.
static BY_CERTIFICATE: HeaderName = HeaderName::from_static("x-clickhouse-ssl-certificate-auth");
static USER: HeaderName = HeaderName::from_static("x-clickhouse-user");

pub struct Head {
    pub parts: Parts,
    pub parameters: Parameters,
    pub user: String,
    /// Shared by the requests of a connection.
    pub last_scan: Arc<Mutex<LastScan>>,
}

impl Head {
    pub fn new(mut parts: Parts, last_scan: Arc<Mutex<LastScan>>) -> Self {
        CLAIMS_OF_ORIGIN.iter().for_each(|name| drop(parts.headers.remove(name)));
        let parameters = Parameters::parse(parts.uri.query().unwrap_or_default());
        let mut head = Self { parameters, parts, user: String::new(), last_scan };
        head.user =
            head.find_user().filter(|user| !user.is_empty()).unwrap_or_else(|| "default".into());
        head
    }

    /// Refuses the ways to log in that cannot be relayed. ClickHouse judges all others.
    pub fn check_credentials(&self) -> Result<(), Refusal> {
        let has = |name: &HeaderName, start: &[u8]| {
            self.parts.headers.get_all(name).iter().any(|value| {
                value
                    .as_bytes()
                    .get(..start.len())
                    .is_some_and(|prefix| prefix.eq_ignore_ascii_case(start))
            })
        };
        if has(&BY_CERTIFICATE, b"on") {
            return Err(Refusal::unrelayable("a login by client certificate"));
        }
        // A ticket is good for one request, and weir makes several.
        if has(&AUTHORIZATION, b"Negotiate") {
            return Err(Refusal::unrelayable("a login by Kerberos"));
        }
        Ok(())
    }

    pub fn parameter(&self, name: &str) -> Option<&[u8]> {
        self.parameters.iter().find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.parameter(name)
            .is_some_and(|value| value == b"1" || value.eq_ignore_ascii_case(b"true"))
    }

    pub fn header(&self, name: impl hyper::header::AsHeaderName) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    /// ClickHouse runs the others read-only.
    pub fn may_write(&self) -> bool {
        !matches!(self.parts.method, Method::GET | Method::HEAD | Method::OPTIONS)
    }

    /// Other paths and methods may have handlers that read the request in their own way.
    pub fn is_plain(&self) -> bool {
        self.parts.method == Method::POST
            && self.parts.uri.path() == "/"
            && self.form_boundary().is_none()
            && self.parameter("close_session").is_none()
    }

    pub fn lacks_length(&self) -> bool {
        let headers = &self.parts.headers;
        self.parts.method == Method::POST
            && !headers.contains_key(CONTENT_LENGTH)
            && !headers.contains_key(TRANSFER_ENCODING)
    }

    /// Present, though perhaps empty, if the body is a multipart form.
    pub fn form_boundary(&self) -> Option<&str> {
        let rest = self.header(CONTENT_TYPE)?.strip_prefix("multipart/form-data")?;
        let boundary = rest.split_once("boundary=").map_or("", |(_, boundary)| boundary);
        Some(boundary.split(';').next().unwrap_or_default().trim().trim_matches('"'))
    }

    /// The user that ClickHouse will check the password of, unless it refuses the mix of forms.
    fn find_user(&self) -> Option<String> {
        let basic = || {
            let (_, encoded) = self.header(AUTHORIZATION)?.split_once(' ')?;
            let decoded = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok()?;
            Some(decoded[..memchr::memchr(b':', &decoded)?].to_vec())
        };
        let named = self.parts.headers.get(&USER).filter(|user| !user.is_empty());
        let user = match named.map(|user| user.as_bytes()).or(self.parameter("user")) {
            Some(user) => user.to_vec(),
            None if self.parameter("password").is_some() => return None,
            None => basic()?,
        };
        Some(String::from_utf8_lossy(&user).into())
    }
}
