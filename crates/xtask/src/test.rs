//! `cargo xtask test`.
//!
//! Most tests of the binary wait for servers, and most others compute. Running both kinds at once
//! keeps a small machine busy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::{setup, shell};

/// The test programs that start `weir serve`, in order. The drills depend on timing, so they come
/// when the others have ended.
const WAITING: [&str; 2] = ["e2e", "drill"];

/// A test program, which has been built.
pub struct Program {
    pub name: String,
    executable: PathBuf,
    directory: PathBuf,
}

/// It is printed again at the end, which is all that some CI services keep of a log.
struct Failure {
    program: String,
    panics: String,
}

/// With any argument but `--locked`, this is `cargo test --workspace` after the set-up.
pub fn run(arguments: &[OsString]) -> Result<()> {
    if arguments.iter().any(|argument| argument != "--locked") {
        setup::all()?;
        return shell::run(
            with_threads(&mut shell::cargo()).args(["test", "--workspace"]).args(arguments),
        );
    }
    let (installed, built) = both(setup::all, || build(arguments));
    let (mut waiting, computing): (Vec<_>, Vec<_>) =
        installed.and(built)?.into_iter().partition(|program| WAITING.contains(&&*program.name));
    waiting.sort_by_key(|program| WAITING.iter().position(|name| *name == program.name));
    let (computing, waiting) = both(|| failures(&computing, true), || failures(&waiting, false));
    let failed = Vec::from_iter(computing?.into_iter().chain(waiting?));
    failed.iter().for_each(|failure| println!("== {} failed\n{}", failure.program, failure.panics));
    let names = Vec::from_iter(failed.iter().map(|failure| failure.program.as_str()));
    ensure!(failed.is_empty(), "tests failed in {}", names.join(", "));
    Ok(())
}

fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().expect("it has printed why"), second)
    })
}

/// More tests fit than a small machine has cores.
fn with_threads(command: &mut Command) -> &mut Command {
    command.env("RUST_TEST_THREADS", env::var_os("RUST_TEST_THREADS").unwrap_or("4".into()))
}

pub fn build(arguments: &[OsString]) -> Result<Vec<Program>> {
    let mut cargo = shell::cargo();
    cargo.args(["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"]);
    let build = cargo.args(arguments).stderr(Stdio::inherit()).output();
    let build = build.context("cannot start cargo")?;
    ensure!(build.status.success(), "cannot build the tests");
    let program = |message: serde_json::Value| {
        message["profile"]["test"].as_bool().filter(|is_test| *is_test)?;
        Some(Program {
            name: message["target"]["name"].as_str()?.to_owned(),
            executable: message["executable"].as_str()?.into(),
            directory: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
        })
    };
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter();
    Ok(messages.map_while(Result::ok).filter_map(program).collect())
}

/// Runs the programs one after another.
fn failures(programs: &[Program], yields: bool) -> Result<Vec<Failure>> {
    let mut failed = Vec::new();
    for program in programs {
        let output = program.run(&mut program.command(yields))?;
        if !output.status.success() {
            let panics = panics(&String::from_utf8_lossy(&output.stdout));
            failed.push(Failure { program: program.name.clone(), panics });
        }
    }
    Ok(failed)
}

/// The place and the start of the message of each panic.
fn panics(output: &str) -> String {
    const LINES_MAX: usize = 6;
    let panics = output.split("\nthread ").skip(1).flat_map(|panic| {
        panic.lines().take_while(|line| *line != "stack backtrace:").take(LINES_MAX)
    });
    Vec::from_iter(panics).join("\n")
}

impl Program {
    pub fn command(&self, yields: bool) -> Command {
        let mut command = Command::new("nice");
        command.args(["-n", if yields { "5" } else { "0" }]).arg(&self.executable);
        with_threads(&mut command).current_dir(&self.directory);
        command
    }

    /// Prints the output whole, so that it does not mix with another program's.
    pub fn run(&self, command: &mut Command) -> Result<Output> {
        let (name, start) = (&self.name, Instant::now());
        let output = command.output().with_context(|| format!("cannot run {name}"))?;
        let [out, err] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        println!("== {name}, {:.0?}{out}{err}", start.elapsed());
        Ok(output)
    }
}
