//! The `weir` command.

mod admin;
mod budget;
mod cache;
mod commands;
mod config;
mod data_dir;
mod front_ends;
mod headroom;
mod http;
mod intake;
mod lineage;
mod listener;
mod native;
mod passage;
mod proxy;
mod refusal;
mod reload;
mod status;
mod sweep;
mod tables;
mod vitals;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// A ClickHouse ingest proxy: it journals small INSERTs, drops duplicate keys, and sends large
/// sorted blocks.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    #[command(after_help = "Examples:
  weir serve --key default.events=settle_ms,id,rev
  weir serve --replica db1 --replica db2 --redis redis://127.0.0.1:6379 --key shop.orders=id
  weir serve --config weir.toml")]
    Serve(Box<commands::serve::Options>),
    /// Put load on weir or on any ClickHouse endpoint
    Bench(Box<weir_bench::Options>),
    /// Read the rows that could not be stored
    #[command(subcommand)]
    DeadLetters(commands::dead_letters::Command),
    /// Mend a journal that weir refuses to open
    #[command(subcommand)]
    Journal(commands::journal::Command),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| "info".into()))
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
    let outcome = match command {
        Command::Serve(options) => commands::serve::run(*options),
        Command::Bench(options) => weir_bench::run(*options).map_err(Into::into),
        Command::DeadLetters(command) => commands::dead_letters::run(&command),
        Command::Journal(command) => commands::journal::run(&command),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("weir: {error:#}");
            ExitCode::from(if error.is::<config::ConfigError>() { 2 } else { 1 })
        }
    }
}
