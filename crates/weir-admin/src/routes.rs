//! Leads each request to what answers it.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use weir_catalog::Tables;
use weir_config::Limits;
use weir_ingest::Budget;
use weir_listener::{Body, Connection, serve_http, text_reply};
use weir_status::Dropped;

use crate::control::Control;
use crate::dead_letters::LetterAction;
use crate::metrics::open_metrics;
use crate::parameters::Parameters;
use crate::reply::{Outcome, failed, json, not_allowed, ok, typed, unavailable};
use crate::reporter::Reporter;
use crate::{guard, page};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const READS: [&str; 8] = [
    "/",
    "/health",
    "/ready",
    "/metrics",
    "/status",
    "/drops",
    "/dead-letters",
    "/dead-letters/file",
];

const ACTS: [&str; 6] =
    ["/flush", "/pause", "/resume", "/forget", "/dead-letters/replay", "/dead-letters/drop"];

const OF_TABLE: &[&str] = &["table", "local"];
const OF_LETTER: &[&str] = &["table", "id", "instance", "local"];

const DROPS_SHOWN: usize = 100;

pub struct Admin {
    pub reporter: Arc<Reporter>,
    pub control: Control,
    pub token: Option<String>,
    pub limits: Limits,
    pub budget: Arc<Budget>,
}

impl Admin {
    /// Answers one connection's requests, also while weir stops.
    pub async fn serve(self: Arc<Self>, connection: Connection) {
        let (admin, peer) = (&self, connection.peer);
        let answer = |request: Request<Incoming>| async move {
            match guard::refusal(&request, peer, admin.token.as_deref()) {
                Some(refusal) => refusal,
                None => admin.answer(request).await,
            }
        };
        if !connection.is_excess {
            serve_http(connection, &self.limits, &self.budget, std::future::pending(), answer)
                .await;
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (method, path) = (request.method(), request.uri().path());
        let reads = matches!(*method, Method::GET | Method::HEAD);
        if let Some(reply) = page::file(path).filter(|_| reads) {
            return reply;
        }
        if READS.contains(&path) && !reads {
            return not_allowed("GET");
        } else if ACTS.contains(&path) && method != Method::POST {
            return not_allowed("POST");
        }
        let outcome = self.route(path, request.uri().query().unwrap_or_default()).await;
        outcome.unwrap_or_else(|(status, why)| text_reply(status, why + "\n"))
    }

    async fn route(&self, path: &str, query: &str) -> Outcome {
        let taking = |names| Parameters::parse(query, names);
        if ACTS.contains(&path) && query.contains("table=") {
            self.control.learn_routes().await;
        }
        match path {
            "/health" => ok(),
            "/ready" => self.reporter.unready().map_or_else(ok, |why| Err(unavailable(why))),
            "/metrics" => {
                Ok(typed(OPEN_METRICS, open_metrics(&self.reporter).await.map_err(failed)?))
            }
            "/status" => json(&self.reporter.snapshot().await.0),
            "/drops" => drops(&self.reporter.tables, &taking(&["table", "key", "token", "limit"])?),
            "/flush" => self.flush(&taking(OF_TABLE)?).await,
            "/pause" => self.pause_or_resume(&taking(OF_TABLE)?, true).await,
            "/resume" => self.pause_or_resume(&taking(OF_TABLE)?, false).await,
            "/forget" => self.forget(&taking(&["instance"])?).await,
            "/dead-letters" => self.list_letters(&taking(OF_TABLE)?).await,
            "/dead-letters/file" => self.on_letter(LetterAction::Read, &taking(OF_LETTER)?).await,
            "/dead-letters/replay" => {
                self.on_letter(LetterAction::Replay, &taking(OF_LETTER)?).await
            }
            "/dead-letters/drop" => self.on_letter(LetterAction::Drop, &taking(OF_LETTER)?).await,
            _ => {
                let (reads, acts) = (READS.join(", "), ACTS.join(", "));
                Err((StatusCode::NOT_FOUND, format!("The routes are GET {reads} and POST {acts}.")))
            }
        }
    }
}

fn drops(tables: &Tables, parameters: &Parameters) -> Outcome {
    let (table, limit) =
        (parameters.table(tables)?, parameters.number("limit")?.unwrap_or(DROPS_SHOWN));
    let wanted = |drop: &weir_delivery::Dropped| {
        parameters.get("key").is_none_or(|key| drop.key.contains(key))
            && parameters.get("token").is_none_or(|token| drop.token.contains(token))
    };
    let mut lines = Vec::new();
    for handle in tables.every_journal() {
        let name = handle.table.name();
        if table.as_ref().is_none_or(|table| table == name) {
            let own = handle.table.drops().into_iter().filter(wanted).take(limit);
            lines.extend(own.map(|drop| Dropped {
                table: name.to_string(),
                at_ms: drop.at_ms,
                key: drop.key,
                rows: drop.rows as u64,
                token: drop.token,
                reason: drop.reason.name().into(),
                letter: drop.letter,
                shadow: drop.shadow,
            }));
        }
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.at_ms));
    lines.truncate(limit);
    json(&lines)
}
