//! The configuration: a file and flags, checked and with their defaults filled in.

mod clickhouse;
mod file;
mod fixed;
mod flags;
mod limits;
mod listen;
mod problem;
mod redis;
mod table_sections;
mod tables;
mod values;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use fixed::Fixed;
pub use flags::Flags;
pub use limits::Limits;
pub use listen::ListenerConfig;
pub use redis::RedisConfig;
pub use table_sections::Ack;
pub use tables::{TableConfig, TableSettings};
pub use values::table_name;
use weir_upstream::{NativeDialer, TableName};

use crate::clickhouse::ClickHouse;
use crate::file::File;
use crate::listen::Listen;
use crate::problem::Problem;
use crate::values::{or, span};

pub const DEFAULT_DATA_DIR: &str = "weir-data";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

pub struct Config {
    pub data_dir: PathBuf,
    pub listen: Listen,
    pub clickhouse: ClickHouse,
    pub auth_grace: Duration,
    pub redis: Option<RedisConfig>,
    pub limits: Limits,
    pub tables: TableSettings,
    /// Rows take their whole path, and are not written.
    pub discard: bool,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self, ConfigError> {
        let Some(path) = &flags.config else {
            return Self::parse("", flags).map_err(|problem| ConfigError(problem.message));
        };
        let name = path.display();
        let text =
            std::fs::read_to_string(path).map_err(|e| ConfigError(format!("{name}: {e}")))?;
        Self::parse(&text, flags).map_err(|Problem { offset, message }| match offset {
            Some(offset) => {
                let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
                ConfigError(format!("{name}, line {line}: {message}"))
            }
            None => ConfigError(format!("{name}: {message}")),
        })
    }

    pub fn table(&self, name: &TableName) -> Arc<TableConfig> {
        self.tables.get(name)
    }

    /// The tables that have a business key.
    pub fn keyed(&self) -> Arc<[TableName]> {
        self.tables.keyed()
    }

    /// The keys that are enforced, at the time of each call.
    pub fn keys(self: &Arc<Self>) -> weir_views::Keys {
        let config = self.clone();
        Arc::new(move |name| match &config.table(name).policy.mode {
            weir_delivery::DeliveryMode::Enforce(key) => Some(key.for_views()),
            _ => None,
        })
    }

    /// Connects as weir's own account.
    pub fn dialer(&self) -> NativeDialer {
        let ClickHouse { own, account, .. } = &self.clickhouse;
        NativeDialer { addresses: own.clone(), account: account.clone() }
    }

    /// As [`Self::dialer`], to the replicas of a shard.
    pub fn shard_dialer(&self, replicas: &[(String, u16)]) -> NativeDialer {
        let addresses =
            replicas.iter().map(|(host, port)| self.clickhouse.shard_endpoint(host, *port));
        NativeDialer { addresses: addresses.collect(), account: self.clickhouse.account.clone() }
    }

    /// Takes up certificates that have changed, and logs the outcome. It blocks.
    pub fn reload_tls(&self) {
        let acceptors = self.listen.all().into_iter().filter_map(|listener| listener.tls.as_ref());
        let ClickHouse { own, native, http, .. } = &self.clickhouse;
        let connectors =
            own.iter().chain(native).chain(http).filter_map(|endpoint| endpoint.tls.as_ref());
        for outcome in acceptors
            .map(|acceptor| acceptor.reload())
            .chain(connectors.map(|connector| connector.reload()))
        {
            match outcome {
                Ok(true) => tracing::info!("TLS certificates reloaded"),
                Ok(false) => {}
                Err(error) => tracing::warn!("the old TLS certificates stay in use: {error}"),
            }
        }
    }

    fn parse(text: &str, flags: &Flags) -> Result<Self, Problem> {
        let mut file = File::parse(text)?;
        flags.apply(&mut file);
        let limits = Limits::new(&file.limits)?;
        let tables = TableSettings::new(&file, &limits)?;
        if tables.need_redis() && file.redis.is_none() {
            let message = "`ack = \"redis\"` needs a [redis] section, or --redis".into();
            return Err(Problem { offset: None, message });
        }
        Ok(Self {
            tables,
            listen: Listen::new(&file.listen)?,
            clickhouse: ClickHouse::new(&file.clickhouse)?,
            auth_grace: span(&file.clickhouse.auth_grace).unwrap_or(Duration::from_secs(15 * 60)),
            redis: file.redis.map(RedisConfig::new).transpose()?,
            data_dir: or(file.data_dir, DEFAULT_DATA_DIR),
            discard: flags.discard,
            limits,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Config, String> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("weir.toml");
        std::fs::write(&path, text).unwrap();
        let mut flags = Flags::default();
        flags.config = Some(path);
        Config::load(&flags).map_err(|error| error.0)
    }

    #[test]
    fn the_manuals_example_loads() {
        let manual = include_str!("../../../docs/configuration.md");
        let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
        let (config, defaults) = (load(example).unwrap(), load("").unwrap());
        let events = TableName::new("default", "events");
        assert_eq!(*config.keyed(), [events]);
        // The manual says that what it shows are the defaults.
        let shown = |config: &Config| {
            let listeners = config.listen.all().map(|listener| listener.address);
            let unlisted = config.table(&TableName::new("a", "b"));
            let batch = (unlisted.ack, &unlisted.policy, config.auth_grace);
            let replica = &config.clickhouse.native[0].address;
            format!("{:?}", (&config.data_dir, listeners, &config.limits, batch, replica))
        };
        assert_eq!(shown(&config), shown(&defaults));
    }

    #[test]
    fn a_table_inherits_what_it_does_not_set() {
        let config = load("[batch]\nmax_rows = 5\nack = 'commit'\n[tables.'a.b']\nack = 'journal'");
        let config = config.unwrap();
        let [listed, other] = ["b", "c"].map(|name| config.table(&TableName::new("a", name)));
        assert_eq!((listed.ack, listed.policy.max_rows), (Ack::Journal, 5));
        assert_eq!(other.ack, Ack::Commit);
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_a_suggestion() {
        for (text, line, hint) in [
            ("[batch]\n\nmax_dealy = '1s'", 3, "did you mean `max_delay`"),
            ("[bacth]", 1, "did you mean `batch`"),
            ("[batch]\nack = 'comit'", 2, "did you mean `commit`"),
            ("[batch]\nmax_delay = '5'", 2, "such as \"500ms\""),
            ("[batch]\nmax_delay = 5", 2, "quotes"),
            ("\n[tables.events]\nkey = ['a']", 2, "did you mean \"default.events\""),
            ("[tables.'a.b']\nkey = ['settle_ms']\ntime = 'setle_ms'", 1, "mean `settle_ms`"),
            ("[tables.'a.b']\nversion = 'v'", 1, "needs a `key`"),
            ("[tables.'a.b']\nkey = []", 1, "one or more"),
            ("[tables.'a.b']\non_conflict = 'merge'", 1, "needs a `key`"),
            ("[tables.'a.b']\nkey = ['a']\ndeleted = 'd'", 1, "needs `on_conflict"),
            ("[tables.'a.b']\nkey = ['a']\non_conflict = 'merge'\ndeleted = 'a'", 1, "cannot be"),
            ("[tables.'a.b']\nkey = ['a']\non_conflict = 'merge'\ndedup = 'shadow'", 1, "never"),
            ("[tables.'a.b']\nkey = ['a']\ntombstone_ttl = '1d'", 1, "needs `deleted`"),
            ("[clickhouse]\nreplicas = []", 2, "at least one"),
            ("[clickhouse]\npassword = '${WEIR_NO_SUCH_VARIABLE}'", 2, "is not set"),
        ] {
            let error = load(text).err().expect(text);
            assert!(error.contains(&format!("line {line}: ")) && error.contains(hint), "{error}");
        }
    }

    #[test]
    fn a_journal_in_redis_needs_a_redis() {
        let table = "[tables.'a.b']\nack = 'redis'\n";
        assert!(load(table).err().unwrap().contains("needs a [redis] section"));
        let config = load(&format!("{table}[redis]")).unwrap();
        let in_redis = |name| config.table(&TableName::new("a", name)).policy.in_redis;
        assert_eq!([in_redis("b"), in_redis("c")], [true, false]);
    }

    #[test]
    fn an_error_does_not_show_a_password() {
        for text in [
            "[clickhouse]\npasword = 'hunter2'",
            "redis = 'redis://:hunter2@a'",
            "[clickhouse]\npassword = 'hunter2",
        ] {
            assert!(!load(text).err().unwrap().contains("hunter2"));
        }
    }
}
