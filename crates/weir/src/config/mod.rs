//! The configuration: a file and flags, checked and with their defaults filled in.

mod file;
mod flags;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use weir_delivery::{KeyPolicy, Policy};
use weir_upstream::{Account, TableName};

use self::file::{File, Problem};
pub use self::flags::Flags;
pub use self::values::{Ack, table_name};
use self::values::{ListenAddress, Size, Span, Text, Verify, suggestion};

pub const DEFAULT_DATA_DIR: &str = "weir-data";
/// An INSERT must fit one journal record, also once it is decoded.
const INSERT_BYTES_CEILING: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

pub struct Config {
    pub data_dir: PathBuf,
    pub listen_http: SocketAddr,
    pub listen_native: SocketAddr,
    pub listen_admin: SocketAddr,
    pub account: Account,
    pub auth_grace: Duration,
    /// Each is `host:port`. The two lists name the same replicas in the same order.
    pub http_addresses: Vec<String>,
    pub native_addresses: Vec<String>,
    /// The URL and the namespace.
    pub redis: Option<(String, String)>,
    pub max_insert_bytes: usize,
    pub max_tables: usize,
    pub filter_memory: usize,
    pub tables: BTreeMap<TableName, TableConfig>,
    unlisted: TableConfig,
}

#[derive(Clone)]
pub struct TableConfig {
    pub ack: Ack,
    pub policy: Policy,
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
            None => ConfigError(message),
        })
    }

    pub fn table(&self, name: &TableName) -> &TableConfig {
        self.tables.get(name).unwrap_or(&self.unlisted)
    }

    /// The tables that have a business key.
    pub fn keyed(&self) -> impl Iterator<Item = &TableName> {
        self.tables.iter().filter(|(_, table)| table.policy.key.is_some()).map(|(name, _)| name)
    }

    fn parse(text: &str, flags: &Flags) -> Result<Self, Problem> {
        let mut file = File::parse(text)?;
        flags.apply(&mut file);
        let listen = |given: Option<Text<ListenAddress>>, port| {
            given.map_or(SocketAddr::from(([127, 0, 0, 1], port)), |address| address.0.0)
        };
        let (http_addresses, native_addresses) = replicas(&file.clickhouse)?;
        let filter_memory = size(&file.limits.filter_memory).unwrap_or(128 << 20) as usize;
        let unlisted = unlisted(&file)?;
        let mut tables = BTreeMap::new();
        for (name, table) in &file.tables {
            let problem = |message| Problem::at(name, format!("table {name}: {message}"));
            let parsed =
                table_name(name.get_ref()).map_err(|message| Problem::at(name, message))?;
            let config = listed(table, &unlisted, filter_memory).map_err(problem)?;
            if tables.insert(parsed, config).is_some() {
                return Err(problem("it is listed twice".into()));
            }
        }
        Ok(Self {
            account: account(&file.clickhouse)?,
            auth_grace: span(&file.clickhouse.auth_grace).unwrap_or(Duration::from_secs(15 * 60)),
            max_insert_bytes: max_insert_bytes(&file.limits)?,
            max_tables: file.limits.max_tables.map_or(256, Into::into),
            redis: file.redis.map(|redis| {
                (or(redis.url, "redis://127.0.0.1:6379"), or(redis.namespace, "weir"))
            }),
            data_dir: or(file.data_dir, DEFAULT_DATA_DIR),
            listen_http: listen(file.listen.http, 8124),
            listen_native: listen(file.listen.native, 9001),
            listen_admin: listen(file.listen.admin, 9364),
            http_addresses,
            native_addresses,
            filter_memory,
            tables,
            unlisted,
        })
    }
}

fn or<T: From<&'static str>>(given: Option<Text<T>>, default: &'static str) -> T {
    given.map_or_else(|| default.into(), |value| value.0)
}

fn span(given: &Option<Text<Span>>) -> Option<Duration> {
    given.as_ref().map(|span| span.0.0)
}

fn size(given: &Option<Text<Size>>) -> Option<u64> {
    given.as_ref().map(|size| size.0.0)
}

fn replicas(section: &file::ClickHouse) -> Result<(Vec<String>, Vec<String>), Problem> {
    match &section.replicas {
        None => Ok((vec!["127.0.0.1:8123".into()], vec!["127.0.0.1:9000".into()])),
        Some(list) if list.get_ref().is_empty() => {
            Err(Problem::at(list, "list at least one replica"))
        }
        Some(list) => {
            Ok(list.get_ref().iter().map(|of| (of.http.0.0.clone(), of.native.0.0.clone())).unzip())
        }
    }
}

fn account(section: &file::ClickHouse) -> Result<Account, Problem> {
    let password = match (&section.password, &section.password_file) {
        (Some(_), Some(path)) => {
            return Err(Problem::at(path, "give `password` or this, not both"));
        }
        (Some(password), None) => password.0.clone(),
        (None, Some(path)) => std::fs::read_to_string(&path.get_ref().0)
            .map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
            .map_err(|error| Problem::at(path, format!("`password_file`: {error}")))?,
        (None, None) => std::env::var("WEIR_PASSWORD").unwrap_or_default(),
    };
    Ok(Account { user: or(section.user.clone(), "default"), password })
}

fn max_insert_bytes(section: &file::Limits) -> Result<usize, Problem> {
    match &section.max_insert_bytes {
        None => Ok(64 << 20),
        Some(size) if size.get_ref().0.0 > INSERT_BYTES_CEILING => {
            Err(Problem::at(size, "`max_insert_bytes` can be at most \"256MiB\""))
        }
        Some(size) => Ok(size.get_ref().0.0 as usize),
    }
}

fn unlisted(file: &File) -> Result<TableConfig, Problem> {
    let insert_life = match &file.clickhouse.insert_timeout {
        None => Duration::from_secs(60),
        Some(life) if life.get_ref().0.0 < Duration::from_secs(2) => {
            return Err(Problem::at(life, "`insert_timeout` must be at least \"2s\""));
        }
        Some(life) => life.get_ref().0.0,
    };
    let batch = &file.batch;
    let policy = Policy {
        max_delay: span(&batch.max_delay).unwrap_or(Duration::from_secs(1)),
        max_rows: batch.max_rows.map_or(200_000, Into::into),
        max_bytes: size(&batch.max_bytes).unwrap_or(96 << 20).min(INSERT_BYTES_CEILING) as usize,
        quota_bytes: size(&batch.journal_quota).unwrap_or(4 << 30),
        insert_life,
        key: None,
    };
    Ok(TableConfig { ack: batch.ack.as_ref().map_or(Ack::Journal, |ack| ack.0), policy })
}

fn listed(table: &file::Table, base: &TableConfig, memory: usize) -> Result<TableConfig, String> {
    let max_bytes = size(&table.max_bytes).map(|bytes| bytes.min(INSERT_BYTES_CEILING) as usize);
    let policy = Policy {
        max_delay: span(&table.max_delay).unwrap_or(base.policy.max_delay),
        max_rows: table.max_rows.map_or(base.policy.max_rows, Into::into),
        max_bytes: max_bytes.unwrap_or(base.policy.max_bytes),
        quota_bytes: size(&table.journal_quota).unwrap_or(base.policy.quota_bytes),
        insert_life: base.policy.insert_life,
        key: key(table, memory)?,
    };
    Ok(TableConfig { ack: table.ack.as_ref().map_or(base.ack, |ack| ack.0), policy })
}

fn key(table: &file::Table, mirror_bytes: usize) -> Result<Option<KeyPolicy>, String> {
    let names =
        |list: &Vec<Text<String>>| list.iter().map(|name| name.0.clone()).collect::<Vec<_>>();
    let name = |given: &Option<Text<String>>| given.as_ref().map(|name| name.0.clone());
    let Some(columns) = table.key.as_ref().map(names) else {
        let of_a_key = [
            ("time", table.time.is_some()),
            ("time_unit", table.time_unit.is_some()),
            ("horizon", table.horizon.is_some()),
            ("verify", table.verify.is_some()),
            ("dedup", table.dedup.is_some()),
            ("version", table.version.is_some()),
            ("ignore", table.ignore.is_some()),
        ];
        let given = of_a_key.into_iter().find(|(_, given)| *given);
        return given.map_or(Ok(None), |(name, _)| Err(format!("`{name}` needs a `key`")));
    };
    let distinct: BTreeSet<_> = columns.iter().filter(|name| !name.is_empty()).collect();
    if columns.is_empty() || distinct.len() < columns.len() {
        return Err("`key` must name one or more columns, each once".into());
    }
    let (time, version) = (name(&table.time), name(&table.version));
    if let Some(time) = time.as_ref().filter(|time| !columns.contains(time)) {
        let hint = suggestion(time, columns.iter().map(String::as_str));
        return Err(format!("`time` must be a column of `key`{hint}"));
    }
    if version.as_ref().is_some_and(|version| columns.contains(version)) {
        return Err("`version` cannot be a column of `key`".into());
    }
    Ok(Some(KeyPolicy {
        time_unit: table.time_unit.as_ref().map(|unit| unit.0.0),
        horizon: span(&table.horizon).unwrap_or(Duration::from_secs(24 * 3600)),
        verify_all: table.verify.as_ref().is_some_and(|verify| verify.0 == Verify::All),
        ignore: table.ignore.as_ref().map(names).unwrap_or_default(),
        columns,
        time,
        version,
        mirror_bytes,
    }))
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
        let manual = include_str!("../../../../docs/configuration.md");
        let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
        let (config, defaults) = (load(example).unwrap(), load("").unwrap());
        let events = TableName::new("default", "events");
        assert_eq!(config.keyed().collect::<Vec<_>>(), [&events]);
        // The manual says that what it shows are the defaults.
        let shown = |config: &Config| {
            let listeners = [config.listen_http, config.listen_native, config.listen_admin];
            let limits = (config.max_insert_bytes, config.max_tables, config.filter_memory);
            let batch = (config.unlisted.ack, &config.unlisted.policy, config.auth_grace);
            format!("{:?}", (&config.data_dir, listeners, limits, batch, &config.native_addresses))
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
            ("[clickhouse]\nreplicas = []", 2, "at least one"),
            ("[clickhouse]\npassword = '${WEIR_NO_SUCH_VARIABLE}'", 2, "is not set"),
        ] {
            let error = load(text).err().expect(text);
            assert!(error.contains(&format!("line {line}: ")) && error.contains(hint), "{error}");
        }
    }

    #[test]
    fn an_error_does_not_show_a_password() {
        for text in ["[clickhouse]\npasword = 'hunter2'", "[clickhouse]\npassword = 'hunter2"] {
            assert!(!load(text).err().unwrap().contains("hunter2"));
        }
    }
}
