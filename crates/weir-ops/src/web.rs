//! One HTTP request on a connection of its own.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use weir_net::Endpoint;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const REPLY_BYTES_MAX: usize = 64 << 20;

pub async fn exchange(
    endpoint: &Endpoint,
    method: Method,
    target: &str,
    token: Option<&str>,
    limit: Duration,
) -> anyhow::Result<Response<Bytes>> {
    let mut request = Request::builder().method(method).uri(target).header(HOST, &endpoint.address);
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, format!("Bearer {token}"));
    }
    let request = request.body(String::new()).context("the token cannot stand in a header")?;
    let stream = timeout(CONNECT_TIME_MAX, endpoint.connect()).await.context("no connection")??;
    let exchanging = async {
        let (mut sender, link) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(link);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body =
            Limited::new(body, REPLY_BYTES_MAX).collect().await.map_err(|why| anyhow!(why))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    timeout(limit, exchanging).await.map_err(|_| anyhow!("no reply in {} s", limit.as_secs()))?
}
