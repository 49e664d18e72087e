//! `[redis]`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;
use weir_filter::Store;
use weir_fleet::FleetOptions;
use weir_redis::{Login, RedisOptions, Sentinel};

use crate::problem::Problem;
use crate::values::{Optional, Size, Text, identity, or, secret, size};

type Urls = Option<Spanned<Vec<Text<String>>>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub url: Optional<String>,
    cluster: Urls,
    sentinels: Urls,
    master_name: Optional<String>,
    namespace: Optional<String>,
    user: Optional<String>,
    password: Optional<String>,
    password_file: Option<Spanned<Text<PathBuf>>>,
    sentinel_user: Optional<String>,
    sentinel_password: Optional<String>,
    sentinel_password_file: Option<Spanned<Text<PathBuf>>>,
    ca_file: Optional<PathBuf>,
    cert_file: Optional<PathBuf>,
    key_file: Optional<PathBuf>,
    journal_quota: Optional<Size>,
    min_replicas: Option<usize>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct RedisConfig {
    pub fleet: FleetOptions,
    pub namespace: String,
}

impl RedisConfig {
    pub(super) fn new(section: Section) -> Result<Self, Problem> {
        let namespace: String = or(section.namespace.clone(), "weir");
        let identity = identity("", &section.cert_file, &section.key_file).map_err(problem)?;
        let read_both = |identity: weir_net::Identity| {
            Ok((read("cert_file", &identity.cert_file)?, read("key_file", &identity.key_file)?))
        };
        let options = RedisOptions {
            urls: section.urls()?,
            sentinel: section.sentinel()?,
            login: Login {
                user: text(&section.user),
                password: secret("password", &section.password, &section.password_file)?,
            },
            authorities: section.ca_file.map(|path| read("ca_file", &path.0)).transpose()?,
            identity: identity.map(read_both).transpose()?,
            namespace: namespace.clone(),
        };
        Store::redis_with(&options).map_err(|error| problem(error.to_string()))?;
        let fleet = FleetOptions {
            redis: options,
            quota_bytes: size(&section.journal_quota).unwrap_or(1 << 30),
            min_replicas: section.min_replicas.unwrap_or(0),
        };
        Ok(Self { fleet, namespace })
    }

    /// It connects when it is first used.
    pub fn store(&self) -> anyhow::Result<Store> {
        Ok(Store::redis_with(&self.fleet.redis)?)
    }
}

impl Section {
    fn urls(&self) -> Result<Vec<String>, Problem> {
        match (&self.url, &self.cluster, &self.sentinels) {
            (_, None, None) => Ok(vec![or(self.url.clone(), "redis://127.0.0.1:6379")]),
            (None, Some(list), None) | (None, None, Some(list)) => match &list.get_ref()[..] {
                [] => Err(Problem::at(list, "list at least one URL")),
                urls => Ok(urls.iter().map(|url| url.0.clone()).collect()),
            },
            (_, Some(list), _) | (_, _, Some(list)) => {
                Err(Problem::at(list, "give only one of `url`, `cluster` and `sentinels`"))
            }
        }
    }

    fn sentinel(&self) -> Result<Option<Sentinel>, Problem> {
        let (password, file) = (&self.sentinel_password, &self.sentinel_password_file);
        let password = secret("sentinel_password", password, file)?;
        let login = Login { user: text(&self.sentinel_user), password };
        match (&self.sentinels, text(&self.master_name)) {
            (Some(_), Some(master_name)) => Ok(Some(Sentinel { master_name, login })),
            (Some(list), None) => Err(Problem::at(list, "`sentinels` needs a `master_name`")),
            (None, None) if login == Login::default() => Ok(None),
            (None, _) => Err(problem("`master_name` and `sentinel_*` need `sentinels`".into())),
        }
    }
}

fn text(given: &Optional<String>) -> Option<String> {
    given.clone().map(|text| text.0)
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>, Problem> {
    std::fs::read(path).map_err(|error| problem(format!("`{key}` {}: {error}", path.display())))
}

fn problem(message: String) -> Problem {
    Problem { offset: None, message: format!("[redis]: {message}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistake(text: &str) -> Option<String> {
        RedisConfig::new(toml::from_str(text).unwrap()).err().map(|problem| problem.message)
    }

    #[test]
    fn a_mistake_is_named_and_shows_no_password() {
        const NO_PEM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        for (text, hint) in [
            ("url = 'redis://:hunter2@a:port'", "a URL must be"),
            ("url = 'rediss://:hunter2@a/#insecure'", "always checked"),
            ("url = 'redis://a'\ncluster = ['redis://b']", "only one of"),
            ("cluster = []", "at least one"),
            ("cluster = ['redis://a', 'rediss://b']", "must agree"),
            ("sentinels = ['redis://a']", "needs a `master_name`"),
            ("sentinel_password = 'hunter2'", "need `sentinels`"),
            ("password = 'hunter2'\npassword_file = 'p'", "not both"),
            ("cert_file = 'c'", "give both"),
            ("url = 'rediss://a'\nca_file = '/no/such.pem'", "`ca_file` /no/such.pem"),
            (&format!("url = 'rediss://a'\nca_file = '{NO_PEM}'"), "holds no certificate"),
            (&format!("url = 'redis://a'\nca_file = '{NO_PEM}'"), "rediss://"),
        ] {
            let message = mistake(text).expect(text);
            assert!(message.contains(hint) && !message.contains("hunter2"), "{text}: {message}");
        }
    }
}
