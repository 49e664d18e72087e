//! The versions of ClickHouse that the tests can start.

use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;
use std::{env, fmt};

use crate::installed;

/// Later versions compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V24_8,
    V25_5,
    V25_8,
    V26_11,
}

impl Version {
    pub const ALL: [Self; 4] = [Self::V24_8, Self::V25_5, Self::V25_8, Self::V26_11];
    /// The environment variable that picks the version of every server.
    pub const VARIABLE: &str = "WEIR_TEST_CLICKHOUSE";

    /// The version of a [`ClickHouse`](crate::ClickHouse) that stands alone.
    pub fn of_single_node() -> Self {
        Self::picked().unwrap_or(Self::V26_11)
    }

    /// The version of a [`Shard`](crate::Shard). 26.11 cannot replicate, so it gets the default.
    pub fn of_replicas() -> Self {
        Self::picked().filter(|version| version.is_full_server()).unwrap_or(Self::V25_5)
    }

    /// The version that benchmarks run on: the newest with replicas and `async_insert`.
    pub fn of_benchmarks() -> Self {
        Self::picked().unwrap_or(Self::V25_8)
    }

    fn picked() -> Option<Self> {
        let name = env::var_os(Self::VARIABLE)?;
        let version = name.to_string_lossy().parse();
        Some(version.unwrap_or_else(|error| panic!("{}: {error}", Self::VARIABLE)))
    }

    /// Whether its wheel has all of `clickhouse-server`. That of 26.11 has only the embedded
    /// engine with its listeners: no replication, `CREATE USER` or queue of asynchronous INSERTs.
    pub fn is_full_server(self) -> bool {
        self != Self::V26_11
    }

    /// Whether it has a scalar type that the newest version has.
    pub fn has_type(self, name: &str) -> bool {
        match name.split('(').next() {
            Some("BFloat16") => self >= Self::V25_5,
            // 25.8 has them as an experiment, with other spellings.
            Some("Time" | "Time64") => self >= Self::V26_11,
            _ => true,
        }
    }

    /// The wheel, as pip names it.
    pub fn requirement(self) -> &'static str {
        match self {
            Self::V24_8 => "chdb==3.3.0",
            Self::V25_5 => "chdb==3.6.0",
            Self::V25_8 => "chdb==3.7.2",
            Self::V26_11 => "chdb-core==26.11.1",
        }
    }

    /// The virtual environment that holds the wheel.
    pub fn venv(self) -> PathBuf {
        match self.is_full_server() {
            true => installed::root().join(format!("clickhouse-{self}")),
            false => installed::venv(),
        }
    }

    /// Lists the requirements of the virtual environment. It is written last, so an interrupted
    /// installation has none.
    pub fn stamp(self) -> PathBuf {
        self.venv().join("installed.txt")
    }

    /// The `clickhouse-client` of a full server's wheel, for a port of this machine.
    pub fn client(self, port: u16) -> Command {
        let mut command = Command::new(self.python());
        command.args([
            "-c",
            include_str!("client.py"),
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
        ]);
        command
    }

    /// The interpreter of the virtual environment.
    ///
    /// # Panics
    /// If it is not installed.
    pub fn python(self) -> PathBuf {
        let command = format!("{}={self} cargo xtask setup", Self::VARIABLE);
        assert!(self.stamp().is_file(), "ClickHouse {self} is not installed: run `{command}`");
        self.venv().join("bin/python")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::V24_8 => "24.8",
            Self::V25_5 => "25.5",
            Self::V25_8 => "25.8",
            Self::V26_11 => "26.11",
        })
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.map(|version| version.to_string());
        let position = known.iter().position(|known| known == name);
        position
            .map(|position| Self::ALL[position])
            .ok_or_else(|| format!("{name:?} is not one of {}", known.join(", ")))
    }
}
