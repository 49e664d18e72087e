//! The `weir` command.

mod allocator;
mod fleet;
mod help;
mod logs;
mod reload;
mod serve;
mod startup;
mod sweep;
mod wiring;

use std::io;
use std::io::Write;
use std::process::ExitCode;

use clap::{Arg, CommandFactory, Parser, Subcommand};
use weir_config::ConfigError;
use weir_ops::{Outcome, Usage};

/// A ClickHouse ingest proxy: it journals small INSERTs, drops duplicate keys, and sends large
/// sorted blocks.
#[derive(Parser)]
#[command(version, after_help = help::WEIR)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of the log, on standard error [env: WEIR_LOG_FORMAT] [default: text]
    #[arg(long, global = true, value_name = "FORMAT", display_order = 900)]
    log_format: Option<logs::Format>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    #[command(after_help = help::SERVE)]
    Serve(Box<serve::Options>),
    /// Try a configuration against the live services, and say which promises hold
    #[command(after_help = help::CHECK)]
    Check(Box<weir_ops::check::Arguments>),
    /// Show a running weir's books, backlog, replicas and troubles
    #[command(after_help = help::STATUS)]
    Status(weir_ops::status::Arguments),
    /// Wait until every row acknowledged so far is stored, dropped as a duplicate or dead-lettered
    #[command(after_help = help::FLUSH)]
    Flush(weir_ops::control::Waiting),
    /// Stop writing to ClickHouse, and go on taking rows
    #[command(after_help = help::PAUSE)]
    Pause(weir_ops::control::Waiting),
    /// End a pause
    #[command(after_help = help::RESUME)]
    Resume(weir_ops::control::Arguments),
    /// Take a silent instance off the list, and give up what only its disk held
    #[command(after_help = help::FORGET)]
    Forget(weir_ops::control::Forget),
    /// Read, replay or drop the rows that could not be stored
    #[command(subcommand, after_help = help::DEAD_LETTERS)]
    DeadLetters(Box<weir_ops::dead_letters::Command>),
    /// Find stored duplicates, replicas that disagree, and reports that differ from their table
    #[command(after_help = help::AUDIT, mut_args = hide_if_of_serving)]
    Audit(Box<weir_ops::audit::Arguments>),
    /// Remove stored duplicates, and recompute the reports
    #[command(after_help = help::REPAIR, mut_args = hide_if_of_serving)]
    Repair(Box<weir_ops::repair::Arguments>),
    /// Put load on weir or on any ClickHouse endpoint
    Bench(Box<weir_bench::Options>),
    /// Mend a journal that weir refuses to open
    #[command(subcommand, after_help = weir_ops::journal::EXAMPLES)]
    Journal(weir_ops::journal::Command),
    /// Print a script that completes weir's commands in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

/// `audit` and `repair` take the flags of `serve`, and have no use for these.
fn hide_if_of_serving(flag: Arg) -> Arg {
    let name = flag.get_id().as_str();
    let unused = name.starts_with("listen_") || ["redis", "discard"].contains(&name);
    flag.hide(unused)
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let format = logs::Format::chosen(cli.log_format);
    let as_json = matches!(format, Ok(logs::Format::Json));
    let outcome = format.map_err(Into::into).and_then(|format| {
        format.start();
        run(cli.command)
    });
    ExitCode::from(match outcome {
        Ok(Outcome::Clean) => 0,
        Ok(Outcome::Findings) => 3,
        Err(error) => {
            report(&error, as_json);
            if error.is::<ConfigError>() || error.is::<Usage>() { 2 } else { 1 }
        }
    })
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Check(arguments) => return weir_ops::check::run(&arguments),
        Command::Status(arguments) => return weir_ops::status::run(&arguments),
        Command::DeadLetters(command) => return weir_ops::dead_letters::run(&command),
        Command::Audit(arguments) => return weir_ops::audit::run(&arguments),
        Command::Repair(arguments) => return weir_ops::repair::run(&arguments),
        Command::Serve(options) => serve::run(*options)?,
        Command::Flush(arguments) => weir_ops::control::flush(&arguments)?,
        Command::Pause(arguments) => weir_ops::control::pause(&arguments)?,
        Command::Resume(arguments) => weir_ops::control::resume(&arguments)?,
        Command::Forget(arguments) => weir_ops::control::forget(&arguments)?,
        Command::Bench(options) => weir_bench::run(*options)?,
        Command::Journal(command) => weir_ops::journal::run(&command)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(Outcome::Clean)
}

/// Says nothing if all that happened is that a reader such as `head` has left.
fn report(error: &anyhow::Error, as_json: bool) {
    let bare = error.chain().next().and_then(|outermost| outermost.downcast_ref::<io::Error>());
    if bare.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return;
    }
    let message = format!("{error:#}");
    if as_json {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(io::stderr(), "weir: {}", weir_ops::output::printable(&message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The arguments of each line that runs weir, up to where the shell takes over.
    fn invocations(text: &str) -> Vec<Vec<String>> {
        let words = |line: &str| {
            let words = line.split_whitespace().take_while(|word| !["|", ">", "#"].contains(word));
            words.map(|word| word.trim_matches(['\'', '"']).to_owned()).collect()
        };
        let text = text.replace("\\\n", " ");
        text.lines().map(str::trim).filter(|line| line.starts_with("weir ")).map(words).collect()
    }

    fn assert_all_parse(text: &str, place: &str) {
        let found = invocations(text);
        assert!(!found.is_empty(), "{place} has no example");
        for words in found {
            assert!(Cli::try_parse_from(&words).is_ok(), "{place}: {}", words.join(" "));
        }
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert_all_parse(help.split("\n\n").next().unwrap(), command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn the_manuals_examples_parse() {
        let manual = include_str!("../../../docs/commands.md");
        let blocks = manual.split("```sh").skip(1).filter_map(|rest| rest.split("```").next());
        assert_all_parse(&String::from_iter(blocks), "docs/commands.md");
    }
}
