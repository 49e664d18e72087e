//! The checks that concern no single table: each address, the servers' clocks, Redis and the
//! listeners.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::join_all;
use hyper::Method;
use weir_catalog::now_ms;
use weir_config::Config;
use weir_fleet::Durability;
use weir_net::Endpoint;
use weir_upstream::{Dialer, Error};

use super::report::{Findings, Promise};
use crate::output::bytes;
use crate::shard::{Shard, number};
use crate::web;

const PING_TIME_MAX: Duration = Duration::from_secs(10);
const CLOCK_SKEW_SECONDS_MAX: u64 = 5;

/// Tries both ports of each configured replica. Returns whether weir's account got in anywhere.
pub async fn check_addresses(config: &Config, findings: &mut Findings) -> bool {
    let (dialer, servers) = (config.dialer(), &config.clickhouse);
    let (logins, pings) = tokio::join!(
        join_all((0..servers.own.len()).map(|address| dialer.dial(address))),
        join_all(servers.http.iter().map(ping)),
    );
    for (endpoint, login) in servers.own.iter().zip(&logins) {
        let (user, how) = (&servers.account.user, describe(endpoint));
        let (error, fix) = match login {
            Ok(session) => {
                findings.ok("native", format!("{how} is {}, and lets {user} in", session.server()));
                continue;
            }
            Err(error @ Error::Refused(_)) => (error, "correct `user` and its password"),
            Err(error @ Error::TooOld(..)) => (error, "upgrade ClickHouse"),
            Err(error) => (error, "start the server, or correct `native` in `replicas`"),
        };
        findings.fault("native", format!("{how}: {error}")).fix(fix);
    }
    for (endpoint, pong) in servers.http.iter().zip(pings) {
        match pong {
            Ok(()) => findings.ok("http", format!("{} answers", describe(endpoint))),
            Err(error) => drop(
                findings
                    .fault("http", format!("{}: {error:#}", describe(endpoint)))
                    .fix("start the server, or correct `http` in `replicas`"),
            ),
        }
    }
    let exposed = servers.own.iter().chain(&servers.http).filter(|endpoint| is_exposed(endpoint));
    let exposed = Vec::from_iter(exposed.map(Endpoint::to_string)).join(", ");
    if !exposed.is_empty() {
        findings
            .warning("tls", format!("passwords and rows travel in the clear to {exposed}"))
            .fix("use https:// and tls://, unless the network is private");
    }
    logins.iter().any(Result::is_ok)
}

async fn ping(endpoint: &Endpoint) -> anyhow::Result<()> {
    let reply = web::exchange(endpoint, Method::GET, "/ping", None, PING_TIME_MAX).await?;
    let is_pong = reply.status().is_success() && reply.body().starts_with(b"Ok.");
    ensure!(is_pong, "it is no HTTP port of ClickHouse: GET /ping gave {}", reply.status());
    Ok(())
}

fn describe(endpoint: &Endpoint) -> String {
    format!("{endpoint}{}", if endpoint.tls.is_some() { " (TLS)" } else { "" })
}

fn is_exposed(endpoint: &Endpoint) -> bool {
    let is_local = endpoint.address.starts_with("localhost:")
        || endpoint.address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
    endpoint.tls.is_none() && !is_local
}

/// weir reads local times and fills in `now()` itself, so zones and clocks must agree.
pub async fn check_servers(shard: &Shard, findings: &mut Findings) {
    let mut zones = BTreeSet::new();
    for server in &shard.names {
        let before = now_ms() / 1000;
        let facts = shard.rows(server, ["version()", "timezone()", "toUInt32(now())"], "").await;
        let Ok(Some([version, zone, now])) = facts.map(|mut rows| rows.pop()) else {
            findings.fault("server", format!("{server} answers no query"));
            continue;
        };
        findings.ok("server", format!("{server} runs {version} in {zone}"));
        let now = number(&now).unwrap_or(before);
        let skew = before.saturating_sub(now).max(now.saturating_sub(now_ms() / 1000));
        if skew > CLOCK_SKEW_SECONDS_MAX {
            findings
                .warning(
                    "clock",
                    format!("{server} is {skew} s off this machine, which fills now()"),
                )
                .fix("synchronise both clocks")
                .affects(&[Promise::DropIn]);
        }
        zones.insert(zone);
    }
    for zone in zones.iter().filter(|zone| jiff::tz::TimeZone::get(zone).is_err()) {
        findings
            .warning("time zone", format!("weir does not know {zone}, so the server reads times"));
    }
    if zones.len() > 1 {
        let zones = Vec::from_iter(zones).join(" and ");
        findings
            .fault(
                "time zone",
                format!("the servers are in {zones}, and read one time differently"),
            )
            .fix("give them one <timezone>")
            .affects(&[Promise::DropIn]);
    }
}

pub async fn check_redis(config: &Config, findings: &mut Findings) {
    let Some(redis) = &config.redis else {
        findings.note("redis", "none, so only one instance may write a table that has a key");
        return;
    };
    let probe = async { anyhow::Ok(redis.store()?.probe().await?) };
    let found = match probe.await {
        Ok(Some(found)) => found,
        Ok(None) => return,
        Err(error) => {
            let message = format!("delivery to tables with a key would wait. {error:#}");
            findings.fault("redis", message).fix("start Redis, or correct `[redis]`");
            return;
        }
    };
    let (tls, used) = (if found.tls { " (TLS)" } else { "" }, bytes(found.used_bytes));
    let what = format!("{} {}, {}", found.product, found.version, found.topology);
    findings.ok("redis", format!("{}{tls} is {what}, and uses {used}", found.address));
    let keeps_journals = config.tables.need_redis();
    if let Some(most) = found.max_bytes.filter(|_| found.eviction_policy == "noeviction") {
        let safe = if keeps_journals { "volatile-lru" } else { "any other maxmemory-policy" };
        findings
            .note("redis", format!("it evicts nothing, so delivery waits at {}", bytes(most)))
            .fix(format!("{safe} is safe for weir"));
    }
    match Durability::ask(&redis.fleet).await {
        Ok(durability) if keeps_journals => check_journals(&durability, findings),
        Ok(_) => {}
        Err(error) if keeps_journals => {
            findings.fault("journal", format!("no INSERT would be acknowledged: {error}"));
        }
        Err(error) => {
            findings.warning("fleet", format!("the instances cannot reach each other: {error}"));
        }
    }
}

/// For `ack = "redis"`.
fn check_journals(durability: &Durability, findings: &mut Findings) {
    if let Some(why) = durability.refusal() {
        return findings
            .fault("journal", format!("weir would not start: {why}"))
            .affects(&[Promise::Kept]);
    } else if let Some(why) = durability.shortfall() {
        findings.fault("journal", format!("no INSERT would be acknowledged: {why}"));
    }
    let limit = bytes(durability.limit_bytes);
    findings.ok(
        "journal",
        format!("rows survive the loss of weir's machine, or of Redis, which holds up to {limit}"),
    );
    for (survives, sentence) in durability.sentences() {
        if survives {
            findings.ok("journal", sentence);
        } else {
            findings.note("journal", sentence);
        }
    }
}

pub fn check_listeners(config: &Config, findings: &mut Findings) {
    let listen = &config.listen;
    let open = listen.all().into_iter().filter(|listener| !listener.address.ip().is_loopback());
    let plain = Vec::from_iter(
        open.filter(|listener| listener.tls.is_none()).map(|listener| listener.name),
    )
    .join(", ");
    if !plain.is_empty() {
        findings
            .warning("tls", format!("these listeners face the network without TLS: {plain}"))
            .fix("add `[listen.tls]`, unless the network is private");
    }
    if !listen.admin.address.ip().is_loopback() && listen.admin_token.is_none() {
        findings
            .warning("admin", "there is no token, so other machines cannot flush, pause or resume")
            .fix("set `admin_token`");
    }
}
