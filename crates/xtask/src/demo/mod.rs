//! The same traffic straight into ClickHouse and through weir.

mod script;
mod side;
mod summary;

use std::thread;

use anyhow::{Result, ensure};
use weir_testbed::events::{EventsTable, Format, Money};
use weir_testbed::traffic::Topic;
use weir_testbed::{ClickHouse, Weir};

use crate::binary::WeirBinary;
use crate::setup;
use script::{DEDUP_WINDOW_BLOCKS, Script};

#[derive(clap::Args)]
pub struct Options {
    /// Leave ClickHouse and weir running until Ctrl-C, and print commands to try
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    weir: WeirBinary,
}

pub fn run(options: Options) -> Result<()> {
    let binary = options.weir.path()?;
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
