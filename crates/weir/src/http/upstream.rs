//! Sends requests to ClickHouse's HTTP port.

use std::time::Duration;

use hyper::body::Incoming;
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use weir_wire::Code;

use super::upload::Replay;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
/// Below the 3 s after which older servers close an idle connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(2);
/// Notices a server that vanishes during a long query.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// A long query sends a progress header ten times a second.
const HEADERS_MAX: usize = 20_000;
const HEAD_BYTES_MAX: usize = 8 << 20;

pub struct Upstream(Client<HttpConnector, Replay>);

pub struct Outgoing {
    pub method: Method,
    pub path_and_query: String,
    pub headers: HeaderMap,
    pub body: Replay,
    /// The configured address to try first.
    pub address: Option<usize>,
}

impl Upstream {
    pub fn new() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIME_MAX));
        connector.set_keepalive(Some(KEEPALIVE));
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIME_MAX);
        builder.http1_max_headers(HEADERS_MAX).http1_max_buf_size(HEAD_BYTES_MAX);
        builder.http1_title_case_headers(true).http1_preserve_header_case(true);
        Self(builder.build(connector))
    }

    /// Tries the next address only while nothing has been sent.
    pub async fn send(
        &self,
        proxy: &Proxy,
        outgoing: Outgoing,
    ) -> Result<Response<Incoming>, Refusal> {
        let mut failure = String::new();
        for address in proxy.addresses(outgoing.address) {
            let address = &proxy.config.http_addresses[address];
            let url = format!("http://{address}{}", outgoing.path_and_query);
            let mut request = Request::new(outgoing.body.clone());
            *request.method_mut() = outgoing.method.clone();
            *request.headers_mut() = outgoing.headers.clone();
            *request.uri_mut() =
                url.parse().map_err(|error| Refusal::new(Code::BAD_ARGUMENTS, error))?;
            let error = match self.0.request(request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let connected = !error.is_connect();
            failure = format!("{address}: {}", anyhow::Error::new(error).root_cause());
            if connected {
                break;
            }
        }
        Err(Refusal::unreachable(format!("ClickHouse does not answer: {failure}")))
    }
}
