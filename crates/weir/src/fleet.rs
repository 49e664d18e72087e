//! Joins the fleet, and leaves it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use serde_json::{Value, from_value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weir_admin::{Admin, AdminRequest};
use weir_catalog::{Membership, Tables, adopt_orphans, tend_adoptions};
use weir_config::Config;
use weir_fleet::{Durability, FleetOptions, HEARTBEAT_INTERVAL, Request};
use weir_ingest::{Ingest, StatementRequest};

/// weir starts and stops without Redis, so it does not wait long for an answer.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(1);

pub struct Joined {
    admin: Arc<Admin>,
    membership: Arc<Membership>,
    heartbeat: JoinSet<()>,
    adopting: JoinSet<()>,
}

/// Says what the journals survive in this Redis, and refuses one that is unfit. If Redis does not
/// answer, that is left for when it does.
pub async fn check_durability(config: &Config) -> anyhow::Result<()> {
    let Some(redis) = config.redis.as_ref().filter(|_| config.tables.need_redis()) else {
        return Ok(());
    };
    match timeout(ANSWER_TIME_MAX, Durability::ask(&redis.fleet)).await {
        Ok(Ok(durability)) => match durability.refusal() {
            Some(why) => bail!(why),
            None => log(&durability),
        },
        _ => drop(tokio::spawn(log_later(redis.fleet.clone()))),
    }
    Ok(())
}

async fn log_later(options: FleetOptions) {
    let mut asked = Durability::ask(&options).await;
    asked.as_ref().err().inspect(|error| tracing::warn!("INSERTs wait for Redis: {error}"));
    loop {
        match asked {
            Ok(durability) => return log(&durability),
            Err(_) => sleep(HEARTBEAT_INTERVAL).await,
        }
        asked = Durability::ask(&options).await;
    }
}

fn log(durability: &Durability) {
    if let Some(why) = durability.refusal().or(durability.shortfall()) {
        return tracing::error!("no INSERT is acknowledged under `ack = \"redis\"`: {why}");
    }
    tracing::info!("rows survive the loss of weir's machine, or of Redis");
    for (survives, sentence) in durability.sentences() {
        if survives { tracing::info!("{sentence}") } else { tracing::warn!("{sentence}") }
    }
}

/// Returns once the others know of this instance, or Redis is slow to answer.
pub async fn join(
    membership: Arc<Membership>,
    tables: Arc<Tables>,
    admin: Arc<Admin>,
    ingest: Arc<Ingest>,
) -> Joined {
    let (fleet, answering) = (membership.fleet.clone(), admin.clone());
    tokio::spawn(
        fleet
            .clone()
            .serve(move |topic, body| answer(answering.clone(), ingest.clone(), topic, body)),
    );
    tokio::spawn(tend_adoptions(tables.clone()));
    let (mut heartbeat, mut adopting) = (JoinSet::new(), JoinSet::new());
    heartbeat.spawn(admin.clone().keep_heartbeat(membership.clone()));
    adopting.spawn(adopt_orphans(tables, membership.clone()));
    let _ = timeout(ANSWER_TIME_MAX, fleet.refresh()).await;
    Joined { admin, membership, heartbeat, adopting }
}

async fn answer(
    admin: Arc<Admin>,
    ingest: Arc<Ingest>,
    topic: String,
    body: Value,
) -> Option<Value> {
    match &*topic {
        AdminRequest::TOPIC => Some(json!(admin.answer_peer(from_value(body).ok()?).await)),
        StatementRequest::TOPIC => Some(json!(ingest.answer_peer(from_value(body).ok()?).await)),
        _ => None,
    }
}

impl Joined {
    pub async fn stop_adopting(&mut self) {
        self.adopting.shutdown().await;
    }

    /// Call once the workers have ended.
    pub async fn leave(mut self) {
        self.heartbeat.shutdown().await;
        let report = self.admin.last_report();
        let _ = timeout(ANSWER_TIME_MAX, self.membership.fleet.leave(&report)).await;
    }
}
