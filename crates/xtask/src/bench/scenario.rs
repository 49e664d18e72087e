//! What is compared: a path into the table, and the traffic that takes it.

use std::str::FromStr;

use anyhow::{Context, Result};

/// The Kafka sink's pace, in INSERTs a second.
pub const SINK_RATE: u64 = 124;

/// Further inputs, each with its flags for `weir bench` and whether it uses the native protocol.
pub const INPUTS: [(&str, &str, bool); 5] = [
    ("jdbc", "--jdbc", false),
    ("rowbinary", "--format RowBinary", false),
    ("rowbinary-2048", "--format RowBinary --rows 2048", false),
    ("native", "", true),
    ("native-2048", "--rows 2048", true),
];

pub const WAIT: &str = "--setting async_insert=1 --setting wait_for_async_insert=1";
const NO_WAIT: &str = "--setting async_insert=1 --setting wait_for_async_insert=0";

const REPLICATED: [&str; 7] = [
    "direct",
    "async-insert",
    "async-insert-no-wait",
    "weir",
    "limit",
    "weir-rowbinary",
    "weir-native",
];

#[derive(Clone)]
pub struct Proxy {
    pub name: String,
    pub url: String,
}

impl FromStr for Proxy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, url) = text.split_once('=').context("expected NAME=URL")?;
        Ok(Self { name: name.to_owned(), url: url.to_owned() })
    }
}

impl Proxy {
    /// Only the CPU time of a proxy on this machine can be read.
    pub fn local_port(&self) -> Option<u16> {
        let (host, port) = self.url.split_once("://")?.1.trim_end_matches('/').rsplit_once(':')?;
        port.parse().ok().filter(|_| ["127.0.0.1", "localhost", "[::1]"].contains(&host))
    }

    /// The names of its scenarios, with tokens and without.
    pub fn scenarios(&self) -> [String; 2] {
        [self.name.clone(), format!("{}-no-tokens", self.name)]
    }
}

#[derive(Clone)]
pub enum Path {
    Direct,
    Buffer,
    Weir,
    Proxy(Proxy),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// As many INSERTs as fill the time, going by shorter runs. A fixed time would not do:
    /// a proxy can acknowledge minutes of work in a second.
    Saturated,
    Paced,
    OneInsert,
}

pub struct Scenario {
    pub name: String,
    pub path: Path,
    pub flags: String,
    pub is_native: bool,
    pub length: Length,
    /// Whether it is the sink's traffic at full speed, or a yardstick for that.
    pub is_charted: bool,
    /// Whether it also runs on three replicas.
    pub is_replicated: bool,
}

impl Scenario {
    fn new(name: impl Into<String>, path: Path, flags: &str) -> Self {
        let (name, flags) = (name.into(), flags.to_owned());
        let (is_replicated, length) = (REPLICATED.contains(&&*name), Length::Saturated);
        Self { name, path, flags, is_native: false, length, is_charted: true, is_replicated }
    }
}

pub fn all(proxies: &[Proxy], has_async_insert: bool) -> Vec<Scenario> {
    let mut all =
        vec![Scenario::new("direct", Path::Direct, ""), Scenario::new("buffer", Path::Buffer, "")];
    all.push(Scenario::new("async-insert", Path::Direct, WAIT));
    all.push(Scenario::new("async-insert-no-wait", Path::Direct, NO_WAIT));
    for proxy in proxies {
        for (name, flags) in proxy.scenarios().into_iter().zip(["", "--no-tokens"]) {
            all.push(Scenario::new(name, Path::Proxy(proxy.clone()), flags));
        }
    }
    let bulk = Scenario::new("bulk-json", Path::Direct, "--senders 1 --rows 500000");
    let sorted_blocks = "--senders 2 --rows 200000 --format Native --sorted";
    all.extend([
        Scenario::new("weir", Path::Weir, ""),
        Scenario {
            is_charted: false,
            ..Scenario::new("weir-no-tokens", Path::Weir, "--no-tokens")
        },
        Scenario { length: Length::OneInsert, ..bulk },
        Scenario::new("limit", Path::Direct, sorted_blocks),
    ]);
    for (name, path, flags) in
        [("async-insert-no-wait-64", Path::Direct, NO_WAIT), ("weir-64", Path::Weir, "")]
    {
        let scenario = Scenario::new(name, path, &format!("{flags} --senders 64"));
        all.push(Scenario { is_charted: false, is_replicated: true, ..scenario });
    }
    all.extend(pair(&SINK_RATE.to_string(), &format!("--rate {SINK_RATE}"), false, Length::Paced));
    for (input, flags, is_native) in INPUTS {
        all.extend(pair(input, flags, is_native, Length::Saturated));
    }
    all.retain(|scenario| has_async_insert || !scenario.name.starts_with("async-insert"));
    all
}

fn pair(suffix: &str, flags: &str, is_native: bool, length: Length) -> [Scenario; 2] {
    [("direct", Path::Direct), ("weir", Path::Weir)].map(|(name, path)| Scenario {
        is_native,
        length,
        is_charted: false,
        ..Scenario::new(format!("{name}-{suffix}"), path, flags)
    })
}
