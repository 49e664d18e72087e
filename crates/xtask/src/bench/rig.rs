//! A weir with everything on: fsync, Redis, and a key for each table.

use anyhow::Result;
use weir_testbed::http::Request;
use weir_testbed::{Redis, Weir};

use super::generator::{Generator, http_url};
use super::process::Process;
use super::server::{Ports, Server};

pub struct Rig {
    pub weir: Weir,
    redis: Redis,
}

impl Rig {
    /// All else is left at weir's defaults.
    pub fn start(generator: &Generator, server: &Server, tables: &[String]) -> Self {
        Self::launch(server, tables, |config| Weir::start(&generator.binary, config))
    }

    pub fn discarding(generator: &Generator, server: &Server, tables: &[String]) -> Self {
        Self::launch(server, tables, |config| Weir::start_discarding(&generator.binary, config))
    }

    fn launch(server: &Server, tables: &[String], start: impl Fn(&str) -> Weir) -> Self {
        let redis = Redis::start();
        let keys = tables.iter().map(|table| {
            format!(
                "[tables.\"{table}\"]\nkey = [\"settle_ms\", \"id\", \"rev\"]\ntime = \"settle_ms\"\n"
            )
        });
        let config = server.weir_config() + &redis.weir_config() + &keys.collect::<String>();
        Self { weir: start(&config), redis }
    }

    pub fn ports(&self) -> Ports {
        Ports { http: self.weir.http_port(), native: self.weir.native_port() }
    }

    pub fn url(&self) -> String {
        http_url(self.weir.http_port())
    }

    pub fn weir_process(&self) -> Result<Process> {
        Process::listening_on(self.weir.http_port())
    }

    pub fn redis_process(&self) -> Result<Process> {
        Process::listening_on(self.redis.port())
    }

    /// Keeps the last batch from sitting out its delay. A long backlog can outlast the reply.
    pub fn hurry(&self) {
        self.weir.admin(&Request::post("/flush"));
    }
}
