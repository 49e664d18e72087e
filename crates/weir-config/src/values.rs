//! The kinds of value that the configuration holds as text.

use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use hyper::Uri;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use weir_net::Identity;
use weir_upstream::TableName;

use crate::problem::Problem;

/// A TOML string, with `${NAME}` taken from the environment, parsed as a `T`.
#[derive(Clone, Debug)]
pub struct Text<T>(pub T);

pub type Optional<T> = Option<Text<T>>;

pub fn or<T: From<&'static str>>(given: Optional<T>, default: &'static str) -> T {
    given.map_or_else(|| default.into(), |value| value.0)
}

pub fn span(given: &Optional<Span>) -> Option<Duration> {
    given.as_ref().map(|span| span.0.0)
}

pub fn size(given: &Optional<Size>) -> Option<u64> {
    given.as_ref().map(|size| size.0.0)
}

/// A secret given as `name`, or as the file that `name_file` names, less its final line end.
pub fn secret(
    name: &str,
    given: &Optional<String>,
    file: &Option<Spanned<Text<PathBuf>>>,
) -> Result<Option<String>, Problem> {
    match (given, file) {
        (Some(_), Some(path)) => Err(Problem::at(path, format!("give `{name}` or this, not both"))),
        (None, Some(path)) => std::fs::read_to_string(&path.get_ref().0)
            .map(|text| Some(text.trim_end_matches(['\r', '\n']).to_owned()))
            .map_err(|error| Problem::at(path, format!("`{name}_file`: {error}"))),
        (given, None) => Ok(given.clone().map(|secret| secret.0)),
    }
}

/// A certificate and its key, of which neither can be given alone.
pub fn identity(
    prefix: &str,
    cert_file: &Optional<PathBuf>,
    key_file: &Optional<PathBuf>,
) -> Result<Option<Identity>, String> {
    match (cert_file.clone(), key_file.clone()) {
        (Some(Text(cert_file)), Some(Text(key_file))) => Ok(Some(Identity { cert_file, key_file })),
        (None, None) => Ok(None),
        _ => Err(format!("give both `{prefix}cert_file` and `{prefix}key_file`")),
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = expand(&String::deserialize(deserializer)?, |name| std::env::var(name).ok());
        let value = text.and_then(|text| text.parse().map_err(|error: T::Err| error.to_string()));
        value.map(Self).map_err(serde::de::Error::custom)
    }
}

/// `$${` stands for a literal `${`.
fn expand(mut text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded += "{";
            text = rest;
            continue;
        }
        let (name, rest) =
            rest.split_once('}').ok_or("`${` has no `}`; write `$${` for a literal")?;
        expanded += &lookup(name).ok_or(format!("the environment variable {name} is not set"))?;
        text = rest;
    }
    Ok(expanded + text)
}

/// The closest of `candidates`, as the end of a message, if one is close.
pub fn suggestion<'a>(given: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let scored = candidates.map(|candidate| (strsim::jaro_winkler(given, candidate), candidate));
    let best = scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or(String::new(), |(_, candidate)| format!("; did you mean `{candidate}`?"))
}

pub fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|(name, _)| *name);
    choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value).ok_or_else(|| {
        let all = names().collect::<Vec<_>>().join("`, `");
        format!("`{text}` is not one of `{all}`{}", suggestion(text, names()))
    })
}

/// A number with a unit, as a multiple of the smallest.
fn quantity(text: &str, units: &[(&str, u64)], example: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let value = number.zip(one_of(unit, units).ok()).map(|(number, unit)| number * unit as f64);
    let units = units.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let value = value.filter(|value| *value < 1e15).map(|value| value as u64);
    value.ok_or(format!("`{text}` is not a number with a unit ({units}), such as \"{example}\""))
}

#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
        quantity(text, &units, "500ms").map(Duration::from_millis).map(Self)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units =
            [("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("TiB", 1 << 40)];
        match quantity(text, &units, "64MiB")? {
            0 => Err("the size must be above zero".into()),
            bytes => Ok(Self(bytes)),
        }
    }
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($text:literal => $variant:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::values::one_of(text, &[$(($text, Self::$variant)),*])
            }
        }
    };
}

#[rustfmt::skip] pub(crate) use choice;

#[derive(Clone, Copy, Debug)]
pub struct ListenAddress(pub SocketAddr);

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
        address.map(Self).ok_or(format!("`{text}` is not an address such as \"127.0.0.1:8124\""))
    }
}

/// A server, given as a URL with a scheme of its protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url<const HTTP: bool> {
    /// `host:port`.
    pub address: String,
    pub tls: bool,
}

impl<const HTTP: bool> FromStr for Url<HTTP> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let schemes =
            if HTTP { [("http", 8123), ("https", 8443)] } else { [("tcp", 9000), ("tls", 9440)] };
        let [(plain, port), (secure, secure_port)] = schemes;
        // The text is not quoted back, since it may hold a password.
        let expected = format!(
            "expected a URL such as \"{plain}://127.0.0.1:{port}\" or \"{secure}://db:{secure_port}\""
        );
        let url: Uri = text.parse().map_err(|_| &expected)?;
        let authority = url.authority().ok_or(&expected)?;
        if authority.as_str().contains('@') {
            return Err("give the account as `user` and `password`, not in the URL".into());
        }
        let bare = matches!(url.path(), "" | "/") && url.query().is_none();
        let known = schemes.into_iter().find(|(name, _)| bare && url.scheme_str() == Some(name));
        let (scheme, port) = known.ok_or(&expected)?;
        let has_port = authority.as_str() != authority.host();
        let port = if has_port { authority.port_u16().ok_or(expected)? } else { port };
        Ok(Self { address: format!("{}:{port}", authority.host()), tls: scheme == secure })
    }
}

/// `database.table`. A part that holds a dot stands in backticks.
pub fn table_name(text: &str) -> Result<TableName, String> {
    let parts = match text.strip_prefix('`') {
        Some(quoted) => quoted.split_once("`."),
        None => text.split_once('.'),
    };
    let (database, name) = parts
        .filter(|(database, name)| !database.is_empty() && !name.is_empty())
        .ok_or(format!("`{text}` is not `database.table`; did you mean \"default.{text}\"?"))?;
    let unquoted = name.strip_prefix('`').and_then(|name| name.strip_suffix('`'));
    Ok(TableName::new(database, unquoted.unwrap_or(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_is_expanded_once() {
        let lookup = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(expand("x${A}y$${A}$", lookup).unwrap(), "x${B}y${A}$");
        assert!(expand("${B}", lookup).unwrap_err().contains("B is not set"));
    }

    #[test]
    fn quantities_need_a_known_unit() {
        assert_eq!("1.5s".parse::<Span>().unwrap().0, Duration::from_millis(1500));
        assert_eq!("2 GiB".parse::<Size>().unwrap().0, 2 << 30);
        for bad in ["1", "s", "-1s", "1y", "99999999999999999d"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }

    #[test]
    fn endpoints_get_their_default_port() {
        assert_eq!("http://db".parse::<Url<true>>().unwrap().address, "db:8123");
        assert_eq!("tcp://[::1]:9".parse::<Url<false>>().unwrap().address, "[::1]:9");
        assert_eq!("tls://db".parse(), Ok(Url::<false> { address: "db:9440".into(), tls: true }));
        for bad in ["db:8123", "tcp://db", "http://u:p@db", "http://db:99999", "http://db/x"] {
            assert!(bad.parse::<Url<true>>().is_err(), "{bad}");
        }
    }
}
