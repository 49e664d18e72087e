//! How a server is set up.

use std::process::Command;

use super::Redis;
use crate::authority::{Authority, Issued};
use crate::installed;
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;

#[derive(Clone, Default)]
pub struct RedisBuilder {
    is_valkey: bool,
    has_tls: bool,
    is_sentinel: bool,
    config: String,
}

impl RedisBuilder {
    pub fn valkey(self) -> Self {
        Self { is_valkey: true, ..self }
    }

    /// Adds a port with TLS, on which a client needs a certificate from `authority`.
    pub fn tls(self, authority: &Authority, own: &Issued) -> Self {
        Self { has_tls: true, ..self }
            .line(&format!("tls-ca-cert-file {:?}", authority.ca_file()))
            .line(&format!("tls-cert-file {:?}\ntls-key-file {:?}", own.cert_file, own.key_file))
            .line("tls-replication yes\ntls-cluster yes")
    }

    /// Adds to the configuration file.
    pub fn line(mut self, line: &str) -> Self {
        self.config += &format!("{line}\n");
        self
    }

    pub(super) fn sentinel(self) -> Self {
        Self { is_sentinel: true, ..self }
    }

    /// Starts a server and waits until it answers.
    pub fn start(&self) -> Redis {
        let program =
            if self.is_valkey { installed::valkey_server() } else { installed::redis_server() };
        let program = program.expect("Redis or Valkey is not installed: run `cargo xtask setup`");
        let (port, tls_port) = (Port::reserve(), self.has_tls.then(Port::reserve));
        let mut config = format!("bind 127.0.0.1\nport {}\n{}", port.number(), self.config);
        config.extend(tls_port.iter().map(|port| format!("tls-port {}\n", port.number())));
        if !self.is_sentinel {
            config += "save \"\"\nrepl-diskless-sync-delay 0\n";
        }
        let (scratch, mut command) = (Scratch::new("redis"), Command::new(program));
        command.arg(scratch.write("redis.conf", &config));
        command.args(self.is_sentinel.then_some("--sentinel"));
        let redis = Redis { server: Supervised::new("Redis", command, scratch), port, tls_port };
        redis.restart();
        redis
    }
}

impl Redis {
    pub fn builder() -> RedisBuilder {
        RedisBuilder::default()
    }
}
