//! What `--help` prints after the options.

pub const WEIR: &str = "Examples:
  weir check --config weir.toml
  weir serve --config weir.toml
  weir status

Exit status:
  0  done, and nothing found
  1  the command could not do its work
  2  a bad flag or configuration
  3  done, and something needs an operator (check, audit, repair, status, dead-letters replay)

WEIR_LOG sets the level of the log, such as `debug`. NO_COLOR turns colours off.";

pub const SERVE: &str = "Examples:
  weir serve --key default.events=settle_ms,id,rev
  weir serve --replica db1 --replica db2 --redis redis://127.0.0.1:6379 --key shop.orders=id
  weir serve --config weir.toml --log-format json";

pub const CHECK: &str = "Examples:
  weir check --config weir.toml
  weir check --replica db1 --key default.events=settle_ms,id,rev
  weir check default.logs --config weir.toml --json
  weir check --offline --config weir.toml

It changes nothing, and can run beside a serving weir. The exit status is 3 if it finds a fault.";

pub const STATUS: &str = "Examples:
  weir status
  weir status --admin https://weir-0.weir:9364 --ca-file ca.pem
  weir status --json | jq .tables

The exit status is 3 if weir reports a warning or an error, and 1 if it does not answer.";

pub const FLUSH: &str = "Examples:
  weir flush
  weir flush default.events --config weir.toml
  weir flush --wait 600";

pub const PAUSE: &str = "Examples:
  weir pause default.events
  weir pause --local --admin weir-1.weir:9364 --token-file token

A pause holds for all instances that share a Redis, and outlasts their restarts.";

pub const FORGET: &str = "Examples:
  weir forget 5f2a9c41d07be386

Until then, a flush or DDL fails for a table of which a silent instance's disk alone holds rows.";

pub const RESUME: &str = "Examples:
  weir resume default.events
  weir resume --config weir.toml";

pub const AUDIT: &str = "Examples:
  weir audit --config weir.toml
  weir audit --config weir.toml --days 60
  weir audit --key default.events=settle_ms,id,rev --partition 20250301 --json

It only reads, from every replica. The exit status is 3 if it finds something.";

pub const REPAIR: &str = "Examples:
  weir repair --config weir.toml
  weir repair default.events --config weir.toml --partition 20250301 --yes
  weir repair --config weir.toml --undo 5f3a09c1
  weir repair --config weir.toml --discard-snapshot 5f3a09c1

Without --yes it only prints the plan. Rows may keep flowing through weir. If it is cut short, run it
again. The exit status is 3 if something is left to do.";

pub const DEAD_LETTERS: &str = "Examples:
  weir dead-letters list
  weir dead-letters show --all
  weir dead-letters replay --all --table default.events";

pub const COMPLETIONS: &str = "Examples:
  weir completions bash > ~/.local/share/bash-completion/completions/weir
  weir completions zsh > ~/.zfunc/_weir
  weir completions fish > ~/.config/fish/completions/weir.fish";
