//! The `troubles` of `/status`: each problem in plain words, with the operator's next step.

use weir_delivery::{ANY_PARTITION, Cause, ViewStatus};
use weir_status::Severity::{Error, Notice, Warning};
use weir_status::{Instance, Replica, ReplicaTable, Severity, Status, Table, Trouble};
use weir_wire::Code;

use crate::reporter::Reporter;

/// ClickHouse slows INSERTs down at 1000 parts in a partition.
const PARTS_MANY: u64 = 300;
const DELAY_SECONDS_LONG: u64 = 60;
const LOG_USED_MUCH: f64 = 0.8;
const LOG_DAYS_FEW: f64 = 30.;
const NAMES_SHOWN: usize = 5;
const LETTERS_STEP: &str =
    "Read the reasons with `weir dead-letters list`, then replay or drop each.";

#[derive(Default)]
struct List(Vec<Trouble>);

impl List {
    fn add(&mut self, severity: Severity, kind: &str, message: impl ToString, step: &str) {
        let (kind, message, next_step) = (kind.into(), message.to_string(), step.into());
        self.0.push(Trouble { severity, kind, message, next_step });
    }

    fn worst_first(mut self) -> Vec<Trouble> {
        self.0.sort_by_key(|trouble| std::cmp::Reverse(trouble.severity));
        self.0
    }
}

pub fn for_table(
    table: &Table,
    delivery: Option<weir_delivery::DeliveryError>,
    copy_obstacle: Option<String>,
    views: &ViewStatus,
) -> Vec<Trouble> {
    let mut list = List::default();
    if let Some(why) = copy_obstacle {
        let step = "Restore Redis or make room in it. `weir check` tries the settings.";
        list.add(Warning, "no_copy", format!("No INSERT is acknowledged: {why}"), step);
    }
    if let Some(why) = delivery {
        let (severity, kind, state) = match why.held || why.cause == Cause::StrayPart {
            true => (Error, "held", "are held"),
            false => (Warning, "waiting", "wait"),
        };
        list.add(severity, kind, format!("Rows {state}: {why}"), delivery_step(&why));
    }
    if table.paused {
        let step = format!("Run `weir resume {}` when the work is done.", table.name);
        list.add(Notice, "paused", "Delivery is paused. Rows are still accepted.", &step);
    }
    if table.backlog.bytes >= table.backlog.quota_bytes / 5 * 4 && table.backlog.bytes > 0 {
        let percent = table.backlog.bytes * 100 / table.backlog.quota_bytes.max(1);
        let message = format!("The journal is at {percent}% of its quota, where INSERTs get 252.");
        let step = "Get delivery going, or raise `journal_quota` and restart weir.";
        list.add(Warning, "journal_filling", message, step);
    }
    for_views(&mut list, table, views);
    if table.dead_letters > 0 {
        let message = format!("Rows could not be stored. Dead letters: {}.", table.dead_letters);
        list.add(Error, "dead_letters", message, LETTERS_STEP);
    }
    if !table.unknown_fields.is_empty() {
        let fields = some(table.unknown_fields.keys());
        let message = format!("Fields matched no column, and were skipped: {fields}.");
        let step = "If one was renamed upstream, its column is filling with defaults.";
        list.add(Warning, "unknown_fields", message, step);
    }
    list.worst_first()
}

fn for_views(list: &mut List, table: &Table, views: &ViewStatus) {
    let repair = |partitions: &[&String]| {
        let flag = |name: &&String| format!(" --partition '{}'", name.replace('\'', r"'\''"));
        let is_all =
            partitions.len() > NAMES_SHOWN || partitions.iter().any(|name| *name == ANY_PARTITION);
        let flags = if is_all { String::new() } else { partitions.iter().map(flag).collect() };
        format!("`weir repair {}{flags}`", table.name)
    };
    let (raised, waiting): (Vec<_>, Vec<_>) = views
        .partitions
        .iter()
        .partition(|name| views.raised.iter().any(|(other, _)| other == *name));
    if let Some((_, reason)) = views.raised.first() {
        let message =
            format!("Reports may be wrong for {}: {reason}.", some(raised.iter().copied()));
        list.add(
            Error,
            "view_gaps",
            message,
            &format!("Run {}, and read its plan.", repair(&raised)),
        );
    }
    if !waiting.is_empty() && !views.obstacles.is_empty() {
        let message = format!(
            "Reports may be wrong for {}: {}",
            some(waiting.iter().copied()),
            views.obstacles.join(". ")
        );
        let step =
            format!("Remove the cause, and weir mends them. Otherwise run {}.", repair(&waiting));
        list.add(if views.is_pending { Warning } else { Error }, "view_gaps", message, &step);
    }
}

fn delivery_step(why: &weir_delivery::DeliveryError) -> &'static str {
    match why.cause {
        Cause::Unreachable => "Restore ClickHouse. The rows are safe on disk meanwhile.",
        Cause::NoTable => "Create the table again, or grant weir's account access to it.",
        Cause::Redis => "Restore Redis, or set `verify = \"all\"` and reload to do without it.",
        Cause::Copy => "Restore Redis. Without it, another instance could deliver the rows too.",
        Cause::Disagreement => "Give all instances of the table the same key. No row is lost.",
        Cause::Disk => "Make room on the data directory's disk.",
        Cause::StrayPart => {
            "Wait: the replica checks the part within 5 minutes, and other rows flow."
        }
        Cause::Replicas => "If it lasts, look for a replica that is down, read-only or behind.",
        Cause::Refused(code) => match code {
            Code::READONLY | Code::ACCESS_DENIED => {
                "Give weir's account its grants back. `weir check` lists them."
            }
            Code::UNKNOWN_USER
            | Code::WRONG_PASSWORD
            | Code::REQUIRED_PASSWORD
            | Code::AUTHENTICATION_FAILED => {
                "Correct the user and password in [clickhouse], and restart weir."
            }
            Code::TOO_MANY_PARTS => "Find out why merges lag. weir keeps trying.",
            Code::TABLE_IS_READ_ONLY
            | Code::TOO_FEW_LIVE_REPLICAS
            | Code::UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE
            | Code::UNKNOWN_STATUS_OF_INSERT
            | Code::KEEPER_EXCEPTION => "Look at Keeper and the replicas. weir keeps trying.",
            _ if why.held => "Change the table so that it takes these rows again.",
            _ => "weir keeps trying. If it lasts, remove the cause in ClickHouse.",
        },
        Cause::Other if why.held => "Undo the change to the table or to its key. No row is lost.",
        Cause::Other => "weir keeps trying. This usually passes.",
    }
}

pub fn for_process(reporter: &Reporter, status: &Status) -> Vec<Trouble> {
    let mut list = List::default();
    if status.discard {
        let message = "This is a load-test target: every row is thrown away.";
        list.add(Warning, "discard", message, "Send it nothing that must be kept.");
    }
    if !reporter.tables.disk_reserve.has_room() {
        let message = "The data directory's disk is nearly full, so weir takes no rows.";
        list.add(Error, "disk_full", message, "Make room on it.");
    }
    if let Some(error) = status.redis.as_ref().and_then(|redis| redis.error.as_ref()) {
        let step = "Delivery to keyed tables needs it. `weir check` tries the settings.";
        list.add(Warning, "redis", format!("Redis is not usable: {error}"), step);
    }
    let fleet = reporter.membership.as_ref().map(|membership| membership.fleet.view());
    let is_up = status.redis.as_ref().is_some_and(|redis| redis.up);
    if let Some(error) = fleet.as_ref().and_then(|view| view.error.as_ref()).filter(|_| is_up) {
        let message = format!("The other instances cannot be reached: {error}");
        list.add(Warning, "fleet", message, "`weir check` tries the commands that this takes.");
    }
    status.instances.iter().filter(|it| it.silent).for_each(|it| for_silent(&mut list, it));
    if !status.dead_letters.is_empty() {
        let message =
            format!("Dropped tables left dead letters: {}.", some(status.dead_letters.keys()));
        list.add(Error, "dead_letters", message, LETTERS_STEP);
    }
    let reloaded = reporter.reloaded.lock();
    if let Some(error) = &reloaded.error {
        let message = format!("The last reload failed, and the old settings stand: {error}");
        list.add(Error, "reload_failed", message, "Correct the file, and send SIGHUP again.");
    }
    if !reloaded.needs_restart.is_empty() {
        let message = format!("Changed, and not in effect: {}.", some(&reloaded.needs_restart));
        list.add(Notice, "restart_needed", message, "Restart weir.");
    }
    if status.replicas.is_empty()
        && let Some(error) = reporter.health.search_error()
    {
        let step = "Check [clickhouse] with `weir check`.";
        list.add(Warning, "no_replica", format!("No replica has answered yet: {error}"), step);
    }
    status.replicas.iter().for_each(|replica| for_replica(&mut list, replica));
    list.worst_first()
}

fn for_silent(list: &mut List, Instance { id, name, tables, .. }: &Instance) {
    let lost =
        Vec::from_iter(tables.iter().filter(|table| table.holds_anything() && !table.in_redis));
    if !lost.is_empty() {
        let rows: u64 = lost.iter().map(|table| table.books.pending).sum();
        let letters: u64 = lost.iter().map(|table| table.dead_letters).sum();
        let names = some(lost.iter().map(|table| &table.name));
        let message = format!(
            "{name} is silent, and only its disk has what it held of {names}. Rows: {rows}. Dead \
             letters: {letters}. It may have taken more in its last second."
        );
        let step = format!(
            "Start it again. If its disk is gone, send the rows again and run `weir forget {id}`."
        );
        list.add(Error, "instance_silent", message, &step);
    }
}

fn for_replica(list: &mut List, Replica { name: replica, error, tables, .. }: &Replica) {
    if let Some(error) = error {
        let step = "Bring it back, or drop it. Lookups wait for it at first.";
        list.add(Warning, "replica_down", format!("{replica} is down: {error}"), step);
    }
    for ReplicaTable { name, parts, read_only, delay_seconds, log_used, log_days_left, .. } in
        tables
    {
        if *read_only == Some(true) {
            let message = format!("{name} is read-only on {replica}.");
            list.add(Warning, "read_only", message, "Look at that replica's link to Keeper.");
        }
        if let Some(parts) = parts.filter(|parts| *parts >= PARTS_MANY) {
            let message = format!("A partition of {name} has {parts} parts on {replica}.");
            let step = "Find out why merges lag, and who else writes to the table.";
            list.add(Warning, "many_parts", message, step);
        }
        if let Some(delay) = delay_seconds.filter(|delay| *delay >= DELAY_SECONDS_LONG) {
            let message = format!("{name} is {delay} s behind on {replica}.");
            list.add(Warning, "replica_behind", message, "Read its system.replication_queue.");
        }
        let is_short = log_days_left.is_some_and(|days| days < LOG_DAYS_FEW);
        if let Some(used) = log_used.filter(|used| *used >= LOG_USED_MUCH || is_short) {
            let percent = used * 100.;
            let message =
                format!("{name} has used {percent:.0}% of its replication log's numbers.");
            let step = "Move the data to a table with a new Keeper path before they run out.";
            if !list.0.iter().any(|known| known.message == message) {
                list.add(Error, "log_sequence", message, step);
            }
        }
    }
}

fn some<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
