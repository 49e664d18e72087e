//! One ClickHouse 18.16.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::http::Request;
use crate::process::Supervised;
use crate::scratch::Scratch;
use crate::{Port, Relay, installed};

/// A server with the user `default` and the macro `{replica}`.
pub struct Replica {
    pub name: &'static str,
    /// Carries this replica's connections to ZooKeeper.
    pub keeper_link: Relay,
    server: Supervised,
    http: Port,
    native: Port,
    _interserver: Port,
}

impl Replica {
    pub(super) fn start(name: &'static str, keeper_port: u16, keeper_timeout: Duration) -> Self {
        let program =
            installed::replica_server().expect("no clickhouse-server: run `cargo xtask setup`");
        let [http, native, _interserver] = [(); 3].map(|()| Port::reserve());
        let (scratch, keeper_link) = (Scratch::new(name), Relay::to(&[keeper_port]));
        let config = include_str!("server.xml")
            .replace("{name}", name)
            .replace("{directory}", &scratch.path().to_string_lossy())
            .replace("{http_port}", &http.number().to_string())
            .replace("{native_port}", &native.number().to_string())
            .replace("{interserver_port}", &_interserver.number().to_string())
            .replace("{keeper_port}", &keeper_link.port().to_string())
            .replace("{operation_ms}", &keeper_timeout.as_millis().to_string())
            .replace("{session_ms}", &(keeper_timeout * 3).as_millis().to_string());
        scratch.write("users.xml", include_str!("users.xml"));
        let mut command = Command::new(program);
        command.arg("--config-file").arg(scratch.write("config.xml", &config));
        let server = Supervised::new(name, command, scratch);
        let replica = Self { name, keeper_link, server, http, native, _interserver };
        replica.restart();
        replica
    }

    pub fn http_port(&self) -> u16 {
        self.http.number()
    }

    pub fn native_port(&self) -> u16 {
        self.native.number()
    }

    /// Runs one statement and returns its output, trimmed. Panics on an error.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        match self.try_query(sql) {
            Ok(output) => output,
            Err(error) => panic!("{sql}\nfailed on {}: {error}", self.name),
        }
    }

    /// Runs one statement, and returns its output or else the message of its error.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        let request = Request::post("/").param("wait_end_of_query", "1").body(sql);
        let reply = request.send(self.http_port()).map_err(|error| error.to_string())?;
        let reply = reply.into_result().map_err(|error| error.message)?;
        Ok(reply.text().trim().to_owned())
    }

    /// The server's own log at the level `debug`, over all its runs.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.server.directory().join("server.log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Ends the server with SIGKILL.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills the server if it runs, and starts it on the same ports and data.
    pub fn restart(&self) {
        self.server.restart(|| self.try_query("SELECT 1").is_ok());
    }
}
