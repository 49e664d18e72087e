//! The list of suites, one for each language, and of their cases.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use weir_testbed::installed::workspace_root;

use super::build;
use super::table::{ORDERS, PAYMENTS, Table};

pub struct Suite {
    /// Its directory under `tests/clients`, and under `target/clients`.
    pub name: &'static str,
    /// The programs that must be on `PATH`.
    pub tools: &'static [&'static str],
    /// Lints the source directory, and builds it into the output directory.
    build: fn(&Path, &Path) -> Result<()>,
    /// The command line for a case, given the output directory.
    pub program: fn(&Path, &str) -> Result<Vec<OsString>>,
    pub cases: &'static [Case],
}

/// One client in one configuration. It writes a table of the same name.
pub struct Case {
    pub name: &'static str,
    pub wire: Wire,
    pub table: &'static Table,
}

pub enum Wire {
    Http,
    Native,
}

const fn http(name: &'static str) -> Case {
    Case { name, wire: Wire::Http, table: &PAYMENTS }
}

const fn native(name: &'static str) -> Case {
    Case { wire: Wire::Native, ..http(name) }
}

pub const SUITES: [Suite; 6] = [
    Suite {
        name: "curl",
        tools: &["curl", "bash", "diff", "gzip"],
        build: build::shell,
        program: |_, _| Ok(vec!["bash".into(), source("curl/suite.sh").into()]),
        cases: &[http("curl")],
    },
    Suite {
        name: "go",
        tools: &["go", "gofmt"],
        build: build::go,
        program: |output, _| Ok(vec![output.join("suite").into()]),
        cases: &[native("clickhouse_go_native"), http("clickhouse_go_http"), native("ch_go")],
    },
    Suite {
        name: "java",
        tools: &["java", "javac", "mvn"],
        build: build::java,
        program: java,
        cases: &[
            http("java_v1"),
            http("java_v2"),
            http("jdbc"),
            http("jdbc_row_binary"),
            Case { table: &ORDERS, ..http("datax") },
            Case { table: &ORDERS, ..http("datax_legacy") },
        ],
    },
    Suite {
        name: "node",
        tools: &["node", "npm"],
        build: build::node,
        program: |output, _| Ok(vec!["node".into(), output.join("suite.js").into()]),
        cases: &[http("node"), http("node_gzip")],
    },
    Suite {
        name: "python",
        tools: &["python3"],
        build: build::python,
        program: |output, _| {
            Ok(vec![output.join("bin/python").into(), source("python/suite.py").into()])
        },
        cases: &[http("clickhouse_connect"), native("clickhouse_driver")],
    },
    Suite {
        name: "rust",
        tools: &["cargo", "rustfmt", "cargo-clippy"],
        build: build::rust,
        program: |output, _| Ok(vec![output.join("suite").into()]),
        cases: &[http("rust"), http("rust_unvalidated")],
    },
];

impl Suite {
    pub fn output(&self) -> PathBuf {
        workspace_root().join("target/clients").join(self.name)
    }

    pub fn prepare(&self) -> Result<()> {
        fs::create_dir_all(self.output())?;
        (self.build)(&source(self.name), &self.output())
    }
}

fn source(path: &str) -> PathBuf {
    workspace_root().join("tests/clients").join(path)
}

fn java(output: &Path, case: &str) -> Result<Vec<OsString>> {
    let module = match case {
        "java_v1" | "java_v2" => "connector-clients",
        "datax_legacy" => "legacy-jdbc",
        _ => "jdbc",
    };
    let class_path = build::class_path(output, module)?;
    Ok(["java", build::BRIEF_JVM, "-cp", &class_path, "Suite"].map(OsString::from).into())
}
