//! Sends requests to ClickHouse's HTTP port.

use std::time::Duration;

use hyper::body::Incoming;
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use weir_catalog::Refusal;
use weir_net::Endpoint;
use weir_upstream::Cluster;
use weir_wire::Code;

use crate::dial::Dial;
use crate::replay::Replay;

/// Below the 3 s after which older servers close an idle connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(2);
/// A long query sends a progress header ten times a second.
const HEADERS_MAX: usize = 20_000;
const HEAD_BYTES_MAX: usize = 8 << 20;

pub struct Upstream {
    /// Says which address to try first.
    pub cluster: Cluster,
    /// Each configured address, with its pool.
    pools: Vec<(String, Client<Dial, Replay>)>,
}

#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub path_and_query: String,
    pub headers: HeaderMap,
    pub body: Replay,
    /// The configured address to try first.
    pub address: Option<usize>,
}

impl Upstream {
    pub fn new(cluster: Cluster, endpoints: &[Endpoint]) -> Self {
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIME_MAX);
        builder.http1_max_headers(HEADERS_MAX).http1_max_buf_size(HEAD_BYTES_MAX);
        builder.http1_title_case_headers(true).http1_preserve_header_case(true);
        let pool = |endpoint: &Endpoint| (endpoint.to_string(), builder.build(Dial::new(endpoint)));
        Self { cluster, pools: endpoints.iter().map(pool).collect() }
    }

    /// Tries the next address only while nothing has been sent.
    pub async fn send(&self, outgoing: Outgoing) -> Result<Response<Incoming>, Refusal> {
        let mut failure = String::new();
        for address in self.cluster.addresses(outgoing.address) {
            let (address, pool) = &self.pools[address];
            let url = format!("http://{address}{}", outgoing.path_and_query);
            let mut request = Request::new(outgoing.body.clone());
            *request.method_mut() = outgoing.method.clone();
            *request.headers_mut() = outgoing.headers.clone();
            *request.uri_mut() =
                url.parse().map_err(|error| Refusal::new(Code::BAD_ARGUMENTS, error))?;
            let error = match pool.request(request).await {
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
