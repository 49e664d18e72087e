//! `weir flush`, `weir pause`, `weir resume` and `weir forget`.

use std::time::{Duration, Instant};

use hyper::StatusCode;
use weir_config::table_name;
use weir_upstream::TableName;

use crate::output::{Screen, Tone};
use crate::remote::{Admin, ConfigFile, Declined, Target, parameter};
use crate::runtime::block_on;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: every table]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    table: Option<TableName>,
    /// Only the instance that is asked, and not all that share its Redis
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Waiting {
    /// Keep asking for this long, where weir gives up after 30 s
    #[arg(long, value_name = "SECONDS", default_value = "0")]
    wait: u64,
    #[command(flatten)]
    arguments: Arguments,
}

#[derive(clap::Args)]
pub struct Forget {
    /// As `weir status` gives it
    #[arg(value_name = "ID")]
    instance: String,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    target: Target,
}

pub fn forget(Forget { instance, config, target }: &Forget) -> anyhow::Result<()> {
    let admin = target.resolve(config.load()?.as_ref())?;
    block_on(admin.post("/forget", &[("instance", instance)]))?;
    let mut screen = Screen::default();
    screen.line(&[(Tone::Plain, &format!("the instance {instance} is forgotten"))]);
    Ok(screen.print()?)
}

pub fn flush(Waiting { wait, arguments }: &Waiting) -> anyhow::Result<()> {
    arguments.ask("/flush", *wait, "flushed: every row acknowledged before now is settled")
}

pub fn pause(Waiting { wait, arguments }: &Waiting) -> anyhow::Result<()> {
    arguments.ask("/pause", *wait, "paused: rows are journaled, and none is sent")
}

pub fn resume(arguments: &Arguments) -> anyhow::Result<()> {
    arguments.ask("/resume", 0, "resumed")
}

impl Arguments {
    fn ask(&self, path: &str, wait_seconds: u64, done: &str) -> anyhow::Result<()> {
        let admin = self.target.resolve(self.config.load()?.as_ref())?;
        block_on(post_until_done(
            &admin,
            path,
            (self.table.as_ref(), self.local),
            Duration::from_secs(wait_seconds),
        ))?;
        let subject = self.table.as_ref().map_or("every table".into(), TableName::to_string);
        let place = if self.local { "on this instance, " } else { "" };
        let mut screen = Screen::default();
        screen.line(&[(Tone::Plain, &format!("{place}{subject} is {done}"))]);
        Ok(screen.print()?)
    }
}

/// Asks again for as long as weir says "not yet", within `patience`.
pub async fn post_until_done(
    admin: &Admin,
    path: &str,
    (table, local): (Option<&TableName>, bool),
    patience: Duration,
) -> anyhow::Result<()> {
    let (name, started) = (table.map(parameter), Instant::now());
    let of_table = name.iter().map(|name| ("table", name.as_str()));
    let parameters = Vec::from_iter(of_table.chain(local.then_some(("local", "1"))));
    loop {
        let Err(error) = admin.post(path, &parameters).await else { return Ok(()) };
        let status = error.downcast_ref::<Declined>().map(|declined| declined.status);
        if status != Some(StatusCode::SERVICE_UNAVAILABLE) || started.elapsed() >= patience {
            return Err(error);
        }
        tracing::info!("still waiting: {error}");
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
