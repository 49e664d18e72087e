//! The native front end.
//!
//! Each client gets a connection of its own to ClickHouse, opened with its own credentials. weir
//! decodes what the client sends, and copies the results of reads back without decoding them.

mod backend;
mod client;
mod insert;
mod opening;
mod relay;
mod session;

use std::collections::HashSet;
use std::sync::Arc;

use weir_wire::ServerHello;

use self::session::Session;
use crate::cache::{Cache, KeyBuilder};
use crate::listener::Guest;
use crate::proxy::Proxy;

/// The types that an old client sends as a varint.
const TEXT_SETTINGS: &str = "SELECT name FROM system.settings WHERE type NOT IN \
    ('UInt64', 'NonZeroUInt64', 'Int64', 'UInt32', 'Int32', 'Bool', 'Seconds', 'Milliseconds', 'MaxThreads')";

pub struct FrontEnd {
    proxy: Arc<Proxy>,
    /// The server's Hello for each set of credentials. With it a client can log in during an outage.
    logins: Cache<ServerHello>,
    text_settings: Cache<HashSet<String>>,
}

impl FrontEnd {
    pub fn new(proxy: Arc<Proxy>) -> Arc<Self> {
        let grace = proxy.config.auth_grace;
        Arc::new(Self { proxy, logins: Cache::new(grace), text_settings: Cache::new(grace) })
    }

    pub async fn serve(self: Arc<Self>, guest: Guest) {
        if let Err(error) = Session::run(&self, guest).await {
            tracing::debug!("a native connection ended: {error}");
        }
    }

    /// An old client's settings can be read only by knowing their types, which the server does.
    async fn text_settings(&self) -> Arc<HashSet<String>> {
        let ask = async {
            let rows = self.proxy.cluster.any().await?.select(TEXT_SETTINGS).await?;
            let names = (0..rows.rows()).filter_map(|row| rows.columns.first()?.scalar(row));
            Ok(names.map(|name| String::from_utf8_lossy(name).into()).collect())
        };
        self.text_settings
            .get(KeyBuilder::new().finish(), |_, _| true, ask)
            .await
            .unwrap_or_default()
    }
}
