//! Lints and builds each suite with its language's own tools. Nothing is written among the sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, quietly};

/// A JVM that lives for seconds gains nothing from its optimising compiler.
pub const BRIEF_JVM: &str = "-XX:TieredStopAtLevel=1";

pub fn weir() -> Result<PathBuf> {
    cargo_build(["--bin", "weir"])
}

pub fn shell(source: &Path, _: &Path) -> Result<()> {
    quietly(Command::new("bash").arg("-n").arg(source.join("suite.sh")))?;
    Ok(())
}

pub fn go(source: &Path, output: &Path) -> Result<()> {
    let unformatted = quietly(Command::new("gofmt").arg("-l").arg(source))?;
    ensure!(unformatted.is_empty(), "gofmt would change {unformatted}");
    // Without cgo no C compiler is needed.
    let go = || {
        let mut go = Command::new("go");
        go.current_dir(source).env("CGO_ENABLED", "0");
        go
    };
    quietly(go().args(["build", "-buildvcs=false", "-o"]).arg(output.join("suite")))?;
    quietly(go().arg("vet"))?;
    Ok(())
}

pub fn java(source: &Path, output: &Path) -> Result<()> {
    quietly(
        Command::new("mvn")
            .args(["--batch-mode", "--quiet", "--strict-checksums", "dependency:build-classpath"])
            .arg(format!("-Dout={}", output.display()))
            .current_dir(source),
    )?;
    // The JDBC cases use only java.sql, so one class path compiles everything.
    quietly(
        Command::new("javac")
            .arg(format!("-J{BRIEF_JVM}"))
            .args(["-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp"])
            .arg(class_path(output, "connector-clients")?)
            .arg("-d")
            .arg(output)
            .args(files(&source.join("src"))?),
    )?;
    Ok(())
}

/// The compiled suite and the libraries of one Maven module.
pub fn class_path(output: &Path, module: &str) -> Result<String> {
    let libraries = fs::read_to_string(output.join(module).with_extension("classpath"))?;
    Ok(format!("{}:{libraries}", output.display()))
}

/// Node looks for packages beside the script, so the script is copied to where they are installed.
pub fn node(source: &Path, output: &Path) -> Result<()> {
    for file in files(source)? {
        fs::copy(&file, output.join(file.strip_prefix(source)?))?;
    }
    let install = ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
    quietly(Command::new("npm").args(install).current_dir(output))?;
    let eslint = || Command::new(output.join("node_modules/.bin/eslint"));
    quietly(eslint().current_dir(output))?;
    let page = weir_testbed::installed::workspace_root().join("crates/weir-admin/src/page");
    quietly(eslint().arg("--config").arg(output.join("eslint.config.js")).current_dir(page))?;
    Ok(())
}

/// `.ci/run` lints all Python of the project.
pub fn python(source: &Path, output: &Path) -> Result<()> {
    if !output.join("bin/python").exists() || !output.join("bin/pip").exists() {
        quietly(Command::new("python3").args(["-m", "venv", "--clear"]).arg(output))?;
    }
    quietly(
        Command::new(output.join("bin/python"))
            .args(["-m", "pip", "install", "--no-deps", "--no-compile", "--requirement"])
            .arg(source.join("requirements.txt")),
    )?;
    Ok(())
}

pub fn rust(source: &Path, output: &Path) -> Result<()> {
    let target = ["--example", "client-suite"];
    quietly(Command::new("rustfmt").args(["--check", "--edition", "2024"]).args(files(source)?))?;
    fs::copy(cargo_build(target)?, output.join("suite"))?;
    quietly(cargo().args(["clippy", "--workspace"]).args(target).args(["--", "-D", "warnings"]))?;
    Ok(())
}

/// Builds one executable. `--workspace` picks the features that the tests' build has, so that its
/// libraries are reused.
fn cargo_build(target: [&str; 2]) -> Result<PathBuf> {
    let build = ["build", "--workspace", "--message-format=json-render-diagnostics"];
    let messages = quietly(cargo().args(build).args(target))?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().find_map(executable).context("cargo built no executable")
}

fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    Ok(paths.collect::<Result<Vec<_>>>()?.into_iter().filter(|path| path.is_file()).collect())
}
