//! Kafka's class path, and the JVMs that run on it.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use weir_testbed::installed;

use crate::shell;

const RESOLVE: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath";
/// Quick to start, and light on a small machine.
const JVM_OPTIONS: [&str; 3] = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

/// The compiled drivers of `tests/connector`, and the directory in which they run.
pub struct Java {
    class_path: String,
    directory: PathBuf,
}

impl Java {
    /// Has Maven fetch Kafka, and compiles the drivers into `directory`.
    pub fn prepare(directory: &Path) -> Result<Self> {
        for program in ["mvn", "javac", "java"] {
            let found = installed::on_path(program).is_some();
            ensure!(found, "{program} is not on PATH: Maven and a JDK 17 or later are needed");
        }
        let listing = directory.join("class-path.txt");
        shell::run(
            Command::new("mvn")
                .args(["--quiet", "--batch-mode", RESOLVE, "--file"])
                .arg(source("pom.xml"))
                .arg(format!("-Dmdep.outputFile={}", listing.display())),
        )?;
        let kafka = fs::read_to_string(listing)?;
        let classes = directory.join("classes");
        shell::run(
            Command::new("javac")
                .args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &kafka, "-d"])
                .arg(&classes)
                .args(["Broker.java", "Worker.java"].map(source)),
        )?;
        fs::copy(source("log4j.properties"), classes.join("log4j.properties"))?;
        Ok(Self { class_path: format!("classes:{kafka}"), directory: directory.to_owned() })
    }

    /// Copies a properties file into the directory, with each `{name}` replaced by its value.
    pub fn configure(&self, file: &str, values: &[(&str, &str)]) -> Result<()> {
        let fill = |text: String, (name, value): &(&str, &str)| {
            text.replace(&format!("{{{name}}}"), value)
        };
        let text = values.iter().fold(fs::read_to_string(source(file))?, fill);
        Ok(fs::write(self.directory.join(file), text)?)
    }

    /// Starts a driver, which logs to `<class>.log`.
    pub fn spawn(&self, class: &str, arguments: &[&str]) -> Result<Jvm> {
        let log = self.directory.join(format!("{class}.log"));
        let child = Command::new("java")
            .args(JVM_OPTIONS)
            .args(["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"])
            .args(["-cp", &self.class_path, class])
            .args(arguments)
            .current_dir(&self.directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(&log)?)
            .spawn()
            .context("cannot start java")?;
        Ok(Jvm { child, log })
    }
}

/// A running driver. It gets SIGKILL when dropped, and ends by itself if this process dies.
pub struct Jvm {
    pub child: Child,
    pub log: PathBuf,
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn source(file: &str) -> PathBuf {
    installed::workspace_root().join("tests/connector").join(file)
}
