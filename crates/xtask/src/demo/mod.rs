//! The same traffic straight into ClickHouse and through weir.

mod script;
mod side;
mod summary;

use std::path::PathBuf;
use std::process::Stdio;
use std::thread;

use anyhow::{Context, Result, ensure};
use weir_testbed::events::{EventsTable, Format, Money};
use weir_testbed::traffic::Topic;
use weir_testbed::{ClickHouse, Weir};

use crate::{setup, shell};
use script::{DEDUP_WINDOW_BLOCKS, Script};

#[derive(clap::Args)]
pub struct Options {
    /// Leave ClickHouse and weir running until Ctrl-C, and print commands to try
    #[arg(long)]
    keep: bool,
    /// Run this weir in place of a release build of the checkout
    #[arg(long, value_name = "PATH")]
    weir: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let binary = options.weir.map_or_else(build_weir, Ok)?;
    ensure!(binary.is_file(), "there is no file {}", binary.display());
    setup::clickhouse()?;

    let script = Script::new();
    let server = ClickHouse::start();
    let [direct_table, weir_table] = ["direct", "default"].map(|database| {
        let table = EventsTable::create(&server, database);
        table.set_dedup_window(&server, DEDUP_WINDOW_BLOCKS);
        table.load(&server, Format::JsonEachRow, &script.history);
        table
    });
    let weir = Weir::start(binary, &(server.weir_config() + &weir_table.weir_config()));

    let direct = side::play(&script, &server, &direct_table, None)?;
    let through_weir = side::play(&script, &server, &weir_table, Some(&weir))?;
    let true_rows = script.true_rows();
    summary::print(&script, &true_rows, &direct, &through_weir);
    ensure!(
        through_weir.rows == true_rows.len() as u64
            && through_weir.duplicates == 0
            && through_weir.report_total == Money::total(&true_rows).to_string(),
        "the table behind weir is wrong. weir's log:\n{}",
        weir.log()
    );
    if options.keep {
        keep(&server, &weir);
    }
    Ok(())
}

/// Asks cargo where the binary is, since its target directory can be configured.
fn build_weir() -> Result<PathBuf> {
    let build = shell::cargo()
        .args(["build", "--release", "--package", "weir"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(build.status.success(), "cannot build weir");
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter();
    let mut executables = (messages.map_while(Result::ok))
        .filter_map(|message: serde_json::Value| message["executable"].as_str().map(PathBuf::from));
    executables.next().context("cargo built no executable")
}

/// Ctrl-C ends this process, and the testbed then removes the servers and their data.
fn keep(server: &ClickHouse, weir: &Weir) -> ! {
    let settle_ms = Topic::new(0).group().rows[0].key.settle_ms;
    let url = format!("http://127.0.0.1:{}", weir.http_port());
    println!(
        "\nSend this row as often as you like:\n\n  \
         curl {url} -d 'INSERT INTO events FORMAT JSONEachRow \
         {{\"id\":\"mine\",\"settle_ms\":{settle_ms},\"rev\":1,\"amount\":9.5}}'\n\n\
         It is stored once, within about a second:\n\n  \
         curl {url} -d \"SELECT id, amount FROM events WHERE id = 'mine'\"\n\n\
         Metrics are at http://127.0.0.1:{}/metrics, and ClickHouse itself is at {}.\n\
         Ctrl-C stops both servers and removes their data.",
        weir.admin_port(),
        server.http_url(),
    );
    loop {
        thread::park();
    }
}
