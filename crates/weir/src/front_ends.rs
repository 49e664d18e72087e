//! Opens the three listeners.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use tokio::task::JoinSet;

use crate::admin::{self, guard};
use crate::config::Config;
use crate::listener::{Door, Guest, serve_http};
use crate::proxy::Proxy;
use crate::{http, native};

/// How often the certificates' files are compared with those in use.
const CERTIFICATE_POLL: Duration = Duration::from_secs(2);

/// Returns the tasks of the two client listeners. The admin listener serves until the very end.
pub async fn listen(proxy: &Arc<Proxy>) -> anyhow::Result<JoinSet<()>> {
    let config = &proxy.config;
    let for_http = Door::open(config, &config.listen.http)?;
    let for_native = Door::open(config, &config.listen.native)?;
    let for_admin = Door::open(config, &config.listen.admin)?;
    tracing::info!(
        http = %for_http.address()?,
        native = %for_native.address()?,
        admin = %for_admin.address()?,
        filter = if config.redis.is_some() { "redis" } else { "in process" },
        "weir {} is listening",
        env!("CARGO_PKG_VERSION")
    );
    let mut front_ends = JoinSet::new();
    let (shared, front) = (proxy.clone(), http::FrontEnd::new(proxy.clone()).await?);
    front_ends.spawn(async move {
        for_http.accept(shared.stopped(), move |guest| front.clone().serve(guest)).await;
    });
    let (shared, front) = (proxy.clone(), native::FrontEnd::new(proxy.clone()));
    front_ends.spawn(async move {
        for_native.accept(shared.stopped(), move |guest| front.clone().serve(guest)).await;
    });
    let shared = proxy.clone();
    tokio::spawn(for_admin.accept(pending(), move |guest| serve_admin(shared.clone(), guest)));
    tokio::spawn(watch_certificates(config.clone()));
    Ok(front_ends)
}

async fn serve_admin(proxy: Arc<Proxy>, guest: Guest) {
    let Guest { peer, surplus, .. } = guest;
    let (proxy, token) = (&proxy, proxy.config.listen.admin_token.as_deref());
    let answer = |request: Request<Incoming>| async move {
        match guard::refusal(&request, peer, token) {
            Some(refusal) => refusal,
            None => admin::answer(proxy, request).await,
        }
    };
    if !surplus {
        serve_http(guest, (&proxy.config.limits, &proxy.budget), pending(), answer).await;
    }
}

async fn watch_certificates(config: Arc<Config>) {
    loop {
        tokio::time::sleep(CERTIFICATE_POLL).await;
        let config = config.clone();
        let _ = tokio::task::spawn_blocking(move || config.reload_tls()).await;
    }
}
