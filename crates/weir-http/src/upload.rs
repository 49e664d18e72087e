//! A request's body: read as far as weir needs it, and kept for passing on.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;
use weir_catalog::Refusal;
use weir_ingest::{Budget, Spool};
use weir_wire::Code;

use crate::replay::Replay;

/// How long a refused request's body is read to no end.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(5);

pub struct Upload {
    raw: Spool,
    /// `None` once the body has ended, or failed.
    rest: Option<Incoming>,
    silence_max: Duration,
}

impl Upload {
    pub fn new(budget: &Arc<Budget>, silence_max: Duration, body: Incoming) -> Self {
        Self { raw: Spool::new(budget), rest: Some(body), silence_max }
    }

    /// What has been read, as it came.
    pub fn raw(&self) -> &Spool {
        &self.raw
    }

    pub fn has_ended(&self) -> bool {
        self.rest.is_none()
    }

    /// How long the body is at least, by what has come and what was declared.
    pub fn bytes_min(&self) -> u64 {
        let declared = self.rest.as_ref().map_or(0, |rest| rest.size_hint().lower());
        declared.saturating_add(self.raw.len() as u64)
    }

    /// Reads until the body ends or is longer than `bytes`.
    pub async fn read(&mut self, bytes: usize) -> Result<(), Refusal> {
        while self.raw.len() <= bytes
            && let Some(piece) = self.next().await?
        {
            self.raw.push(&piece).await?;
        }
        Ok(())
    }

    /// A client that is still sending would meet a closed connection, and not read its error.
    pub async fn drain(&mut self) {
        let all = async { while let Ok(Some(_)) = self.next().await {} };
        let _ = timeout(DRAIN_TIME_MAX, all).await;
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(mut body) = self.rest.take() else { return Ok(None) };
        let frame = timeout(self.silence_max, body.frame()).await.map_err(|_| {
            let why = "the body has paused for longer than [limits] slow_client_timeout";
            Refusal::new(Code::SOCKET_TIMEOUT, why)
        })?;
        let frame = frame.transpose().map_err(|why| {
            Refusal::new(Code::CANNOT_READ_ALL_DATA, format!("the body was cut short: {why}"))
        })?;
        self.rest = (frame.is_some() && !body.is_end_stream()).then_some(body);
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The whole body as it came. The upload is left empty.
    pub fn take_replay(&mut self, budget: &Arc<Budget>) -> Replay {
        Replay::new(std::mem::replace(&mut self.raw, Spool::new(budget)), self.rest.take())
    }
}
