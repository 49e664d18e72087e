//! Help, the version, completions and the two forms of log.

use std::process::Command;

use serde_json::Value;
use weir_testbed::{Port, Weir, clickhouse_section};

use super::{Ran, command, configured};
use crate::common::WEIR;

#[test]
fn help_version_and_completions_are_printed() {
    let run = |words: &[&str]| Ran::of(&mut command(words));
    assert_eq!(run(&["--version"]).exits(0).out, format!("weir {}\n", env!("CARGO_PKG_VERSION")));
    run(&["--help"]).exits(0).says("Examples:").says("Exit status:");
    run(&["dead-letters", "drop", "--help"]).exits(0).says("Examples:");
    run(&["staus"]).exits(2).says("status");
    for shell in ["zsh", "fish"] {
        run(&["completions", shell]).exits(0).says("keys-per-query");
    }
    let complete = r#"source <("$0" completions bash); COMP_WORDS=(weir dead-letters re)
        COMP_CWORD=2; _weir weir re dead-letters; echo "${COMPREPLY[@]}""#;
    assert_eq!(Ran::of(Command::new("bash").args(["-c", complete, WEIR])).exits(0).out, "replay\n");
}

#[test]
fn the_log_is_json_on_request_down_to_the_last_error() {
    let closed = Port::reserve();
    let toml = clickhouse_section(&[(closed.number(), closed.number())]);
    let weir = Weir::start_with_environment(WEIR, &toml, &[("WEIR_LOG_FORMAT", "json".as_ref())]);
    assert!(weir.terminate().success());
    let parse = |line: &str| serde_json::from_str::<Value>(line).expect(line);
    let log = Vec::from_iter(weir.log().lines().map(parse));
    let admin = format!("127.0.0.1:{}", weir.admin_port());
    assert!(log.iter().any(|line| line["level"] == "INFO" && line["admin"] == admin), "{log:?}");

    let ran = configured("[bacth]", &["check", "--offline", "--log-format", "json"]).exits(2);
    assert!(parse(&ran.err)["message"].as_str().unwrap().contains("did you mean `batch`"));
    configured("[bacth]", &["check", "--offline"]).exits(2).says("weir: ");
    Ran::of(command(&["completions", "zsh"]).env("WEIR_LOG_FORMAT", "xml")).exits(2).says("xml");
}
