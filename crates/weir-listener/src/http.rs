//! HTTP/1.1 on one connection.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use weir_config::Limits;
use weir_ingest::Budget;

use crate::connection::Connection;
use crate::reply::Body;
use crate::timed_stream::{HeadMeter, TimedStream};

/// ClickHouse takes a URL of 1 MiB.
const HEAD_BYTES_MAX: usize = 2 << 20;
/// How long a connection past the limit has to make the request that will be refused.
pub const EXCESS_TIME_MAX: Duration = Duration::from_secs(2);

/// Answers one connection's requests. After `stop`, the request in progress is the last.
pub async fn serve_http<F: Future<Output = Response<Body>>>(
    Connection { stream, is_excess, .. }: Connection,
    limits: &Limits,
    budget: &Budget,
    stop: impl Future<Output = ()>,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let meter = HeadMeter::new(budget.empty_for_received());
    let stream = TimedStream::new(stream, limits.slow_client_timeout, Some(meter.clone()));
    // Boxed, so that an idle connection does not keep room for a request.
    let service = service_fn(|request| {
        Box::pin(async {
            meter.lock().paused = true;
            let reply = answer(request).await;
            meter.lock().restart();
            Ok::<_, Infallible>(reply)
        })
    });
    let mut builder = http1::Builder::new();
    let idle = if is_excess { EXCESS_TIME_MAX } else { limits.idle_timeout };
    builder.timer(TokioTimer::new()).header_read_timeout(idle).keep_alive(!is_excess);
    builder.max_buf_size(HEAD_BYTES_MAX).title_case_headers(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let ended = tokio::select! {
        ended = &mut connection => ended,
        () = stop => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
