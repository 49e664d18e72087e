//! The same traffic straight into three replicas and through weir.

mod corrections;
mod script;
mod side;
mod summary;

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use weir_testbed::events::{EventsTable, Format, Money};
use weir_testbed::traffic::Topic;
use weir_testbed::{Shard, Weir};

use self::script::{DEDUP_WINDOW_BLOCKS, Script};
use self::side::Contents;
use crate::binary::WeirBinary;
use crate::setup;

/// ClickHouse's default.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(10);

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
    setup::replicas()?;

    let script = Script::new();
    let shard = Shard::start(KEEPER_TIMEOUT);
    shard.create_database("direct");
    let [direct_table, weir_table] = ["direct", "default"].map(|database| {
        let table = EventsTable::create_replicated(&shard, database);
        // The server trims the window every 30 s or more, and the demo does not wait that long.
        shard.query(&format!(
            "ALTER TABLE {} MODIFY SETTING replicated_deduplication_window = {DEDUP_WINDOW_BLOCKS}, \
             cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0",
            table.name()
        ));
        table.load(&shard.replicas[0], Format::JsonEachRow, &script.history);
        table
    });
    shard.grant_weir(&weir_table.name());
    shard.on_each(
        "GRANT SELECT, INSERT, ALTER DELETE, CREATE TABLE, DROP TABLE ON default.* TO weir",
    );
    let [direct_pay, weir_pay] =
        ["direct", "default"].map(|database| corrections::create(&shard, database));
    let weir = Weir::start(
        binary,
        &(shard.weir_config() + &weir_table.weir_config() + &weir_pay.weir_config()),
    );
    let corrected = [
        corrections::play(&shard, &direct_pay, None)?,
        corrections::play(&shard, &weir_pay, Some(&weir))?,
    ];

    // weir goes first, because the direct side leaves the servers with thousands of parts to remove.
    let through_weir = side::play(&script, &shard, &weir_table, Some(&weir))?;
    let direct = side::play(&script, &shard, &direct_table, None)?;
    let true_rows = script.true_rows();
    summary::print(&shard, &script, &true_rows, &direct, &through_weir);
    summary::print_corrections(&shard, &corrected);
    let right = (corrections::true_total().to_string(), true);
    ensure!(
        corrected[1].iter().all(|found| *found == right),
        "behind weir, a report is wrong:\n{}",
        weir.log()
    );
    let exact = Contents {
        rows: true_rows.len() as u64,
        duplicates: 0,
        report_total: Money::total(&true_rows).to_string(),
    };
    for (replica, contents) in shard.replicas.iter().zip(&through_weir.contents) {
        ensure!(
            *contents == exact,
            "behind weir, {} has {contents:?} in place of {exact:?}. weir's log:\n{}",
            replica.name,
            weir.log()
        );
    }
    println!("\nBehind weir, the tables and their reports are exact on all three replicas.");
    if options.keep {
        keep(&shard, &weir);
    }
    Ok(())
}

/// Ctrl-C ends this process, and the testbed then removes the servers and their data.
fn keep(shard: &Shard, weir: &Weir) -> ! {
    let settle_ms = Topic::new(0).group().rows[0].key.settle_ms;
    let url = format!("http://127.0.0.1:{}", weir.http_port());
    println!(
        "\nSend this row as often as you like:\n\n  \
         curl {url} -d 'INSERT INTO events FORMAT JSONEachRow \
         {{\"id\":\"mine\",\"settle_ms\":{settle_ms},\"rev\":1,\"amount\":9.5}}'\n\n\
         It is stored once, within about a second:\n\n  \
         curl {url} -d \"SELECT id, amount FROM events WHERE id = 'mine'\"\n\n\
         Metrics are at http://127.0.0.1:{}/metrics, and ClickHouse itself is at http://127.0.0.1:{}.\n\
         Ctrl-C stops all servers and removes their data.",
        weir.admin_port(),
        shard.http_front.port(),
    );
    loop {
        thread::park();
    }
}
