//! The commands of an operator, the status page and the deployment files.

mod audit;
pub mod browser;
mod check;
mod control;
mod dead_letters;
mod deploy;
mod page;
mod usage;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use weir_testbed::Weir;
use weir_testbed::http::Request;

use crate::common::WEIR;

/// A table that a terminal and a browser would both act on, if they were given its name as it is.
const HOSTILE_NAME: &str = "<img src=x onerror=alert(1)>\x1b[2J";

/// A command that has ended.
pub struct Ran {
    status: i32,
    pub out: String,
    err: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let Output { status, stdout, stderr } = output;
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).expect("not UTF-8"));
        Self { status: status.code().expect("a signal ended it"), out, err }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    /// Looks at both streams.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.out, self.err);
        assert!(all.contains(text), "{text:?} is not in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{}", self.out))
    }
}

/// `weir`, with none of this process's `WEIR_` variables.
pub fn command(words: &[&str]) -> Command {
    let mut command = Command::new(WEIR);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("WEIR_")) {
        command.env_remove(name);
    }
    command.args(words);
    command
}

/// Runs `weir` in the directory of a configuration, with that configuration.
fn with_config(file: &Path, words: &[&str]) -> Ran {
    Ran::of(command(words).arg("--config").arg(file).current_dir(file.parent().unwrap()))
}

/// Runs a command with the configuration of a serving weir, which names its ports and its data.
pub fn beside(weir: &Weir, words: &[&str]) -> Ran {
    with_config(&weir.config_file(), words)
}

/// Runs a command with this text as its configuration.
pub fn configured(toml: &str, words: &[&str]) -> Ran {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = directory.path().join("weir.toml");
    std::fs::write(&file, toml).unwrap();
    with_config(&file, words)
}

#[track_caller]
pub fn execute(weir: &Weir, sql: &str) {
    weir.send(&Request::post("/").body(sql)).into_result().expect(sql);
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}
