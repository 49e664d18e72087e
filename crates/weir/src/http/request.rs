//! What ClickHouse reads from a request's line and headers.

use base64::Engine;
use hyper::Method;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use hyper::http::request::Parts;

use crate::refusal::Refusal;

/// A server behind a proxy may be set to believe these, and would take them for weir's word.
const CLAIMS_OF_ORIGIN: [&str; 3] = ["x-forwarded-for", "x-real-ip", "forwarded"];
/// It makes the server log in the user of the connection's certificate, which would be weir's.
const BY_CERTIFICATE: &str = "x-clickhouse-ssl-certificate-auth";

pub struct Head {
    pub parts: Parts,
    /// Decoded. A value need not be UTF-8: data can start in the URL.
    pub parameters: Vec<(String, Vec<u8>)>,
    pub user: String,
}

impl Head {
    pub fn new(mut parts: Parts) -> Self {
        CLAIMS_OF_ORIGIN.into_iter().for_each(|name| drop(parts.headers.remove(name)));
        let pairs =
            parts.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let parameters = pairs.map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (String::from_utf8_lossy(&decode(name)).into(), decode(value))
        });
        let mut head = Self { parameters: parameters.collect(), parts, user: String::new() };
        head.user = head.find_user().filter(|user| !user.is_empty()).unwrap_or("default".into());
        head
    }

    /// Refuses the ways to log in that cannot be relayed. ClickHouse judges all others.
    pub fn check_credentials(&self) -> Result<(), Refusal> {
        let has = |name: &str, start: &[u8]| {
            self.parts.headers.get_all(name).iter().any(|value| {
                value.as_bytes().get(..start.len()).is_some_and(|of| of.eq_ignore_ascii_case(start))
            })
        };
        if has(BY_CERTIFICATE, b"on") {
            return Err(Refusal::unrelayable("a login by client certificate"));
        }
        // A ticket is good for one request, and weir makes several.
        if has("authorization", b"Negotiate") {
            return Err(Refusal::unrelayable("a login by Kerberos"));
        }
        Ok(())
    }

    pub fn parameter(&self, name: &str) -> Option<&[u8]> {
        self.parameters.iter().find(|(found, _)| found == name).map(|(_, value)| &value[..])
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
        let named = self.parts.headers.get("x-clickhouse-user").filter(|user| !user.is_empty());
        let user = match named.map(|user| user.as_bytes()).or(self.parameter("user")) {
            Some(user) => user.to_vec(),
            None if self.parameter("password").is_some() => return None,
            None => basic()?,
        };
        Some(String::from_utf8_lossy(&user).into())
    }
}

/// The values of `{name:Type}` among URL parameters or form fields. One given twice is left out,
/// since weir could pick the other value than the server.
pub fn query_parameters<'a>(
    all: impl Iterator<Item = &'a (String, Vec<u8>)> + Clone,
) -> Vec<(String, String)> {
    let mut counts = std::collections::HashMap::<_, usize>::new();
    all.clone().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let parameter = |(name, value): &(String, Vec<u8>)| {
        let short = name.strip_prefix("param_").filter(|_| counts[name] == 1)?;
        Some((short.to_owned(), String::from_utf8(value.clone()).ok()?))
    };
    all.filter_map(parameter).collect()
}

pub fn decode(text: &str) -> Vec<u8> {
    if memchr::memchr2(b'%', b'+', text.as_bytes()).is_none() {
        return text.into();
    }
    percent_encoding::percent_decode_str(&text.replace('+', " ")).collect()
}

pub fn encode<'a>(parameters: impl Iterator<Item = (&'a str, &'a [u8])>) -> String {
    let escape = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let pairs =
        parameters.map(|(name, value)| format!("{}={}", escape(name.as_bytes()), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}
