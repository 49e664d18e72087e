//! `weir status`: the status page, in a terminal.

use anyhow::Context;
use weir_status::{
    Books, Instance, KafkaOffset, Mode, Replica, ReplicaTable, Severity, Status, Table, Trouble,
};

use crate::outcome::Outcome;
use crate::output::{Screen, Tone, bytes, counted, grouped, print_json, span};
use crate::remote::{ConfigFile, Target};
use crate::runtime::block_on;
use crate::sites::on_shard;

/// Rates are averaged over this long.
const RECENT_MS: u64 = 30_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print weir's answer to GET /status
    #[arg(long)]
    json: bool,
    /// Only the instance that is asked, and not all that share its Redis
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let admin = arguments.target.resolve(arguments.config.load()?.as_ref())?;
    let body = block_on(admin.get("/status"))?;
    let status =
        serde_json::from_slice::<Status>(&body).ok().filter(|status| !status.version.is_empty());
    let mut status =
        status.context("the answer is no status of weir's: is that its admin port?")?;
    // As it came, with any field that a newer weir has.
    let mut json = serde_json::from_slice::<serde_json::Value>(&body)?;
    if arguments.local {
        status.instances.truncate(1);
        status.troubles.retain(|trouble| trouble.kind != "instance_silent");
        json["instances"] = serde_json::to_value(&status.instances)?;
        json["troubles"] = serde_json::to_value(&status.troubles)?;
    }
    if arguments.json {
        print_json(&json)?
    } else {
        render(&status).print()?
    }
    let live = status.instances.iter().filter(|instance| !instance.silent);
    let held = live.flat_map(|instance| &instance.tables).flat_map(|table| &table.troubles);
    let own = status.tables.iter().flat_map(|table| &table.troubles);
    let mut troubles = own.chain(&status.troubles).chain(held);
    Ok(Outcome::found(!status.ready || troubles.any(|trouble| trouble.severity > Severity::Notice)))
}

fn render(status: &Status) -> Screen {
    let mut screen = Screen::default();
    let up = span(status.now_ms.saturating_sub(status.started_ms) as f64 / 1000.0);
    let state = if status.ready { "taking rows" } else { "NOT taking rows" };
    screen.heading(&format!("weir {}, up for {up}, {state}", status.version));
    if status.discard {
        screen.item(Tone::Bad, "DISCARD", "rows are acknowledged and thrown away");
    }
    let filter = status.redis.as_ref().map_or("in the process".into(), |redis| {
        let state = if redis.up { "up" } else { "DOWN" };
        format!("Redis is {state}, namespace {}", redis.namespace)
    });
    screen.item(Tone::Faint, "filter", &filter);
    troubles(&mut screen, &status.troubles);
    for table in &status.tables {
        show_table(&mut screen, table, status);
    }
    if status.tables.is_empty() {
        screen.item(Tone::Faint, "tables", "none has had an INSERT yet");
    }
    for (number, instance) in status.instances.iter().enumerate() {
        show_instance(&mut screen, instance, number == 0, status.discard);
    }
    if !status.replicas.is_empty() {
        screen.heading("Replicas");
    }
    status.replicas.iter().for_each(|replica| show_replica(&mut screen, replica));
    screen
}

fn troubles(screen: &mut Screen, troubles: &[Trouble]) {
    for trouble in troubles {
        let (tone, label) = match trouble.severity {
            Severity::Notice => (Tone::Strong, "notice"),
            Severity::Warning => (Tone::Warning, "warning"),
            Severity::Error => (Tone::Bad, "ERROR"),
        };
        screen.item(tone, label, &trouble.message);
        screen.advice(&trouble.next_step);
    }
}

fn show_table(screen: &mut Screen, table: &Table, status: &Status) {
    let key = table.key.join(", ");
    let mode = match table.mode {
        Mode::Unkeyed => "no key".into(),
        Mode::Enforce => format!("key {key}"),
        Mode::Shadow => format!("key {key}; SHADOW: duplicates are stored"),
    };
    let paused = if table.paused { ", PAUSED" } else { "" };
    screen.heading(&format!("Table {}{} ({mode}){paused}", table.name, on_shard(&table.shard)));
    troubles(screen, &table.troubles);
    let mut fact = |label, text: String| screen.item(Tone::Faint, label, &text);
    fact("books", books(table.books, status.discard));
    if let Some(shadow) = table.shadow {
        let counts = [shadow.duplicate, shadow.stale, shadow.conflict, shadow.unchecked];
        let [duplicate, stale, conflict, unchecked] = counts.map(grouped);
        let verdicts = format!("{duplicate} duplicate, {stale} stale, {conflict} in conflict");
        fact("shadow", format!("{verdicts}, {unchecked} unchecked"));
    }
    let (inserts, parts) = (counted(table.inserts, "INSERT"), counted(table.parts, "part"));
    let pin = table.pin.as_ref().map_or(String::new(), |pin| format!(", sent to {pin}"));
    fact("batching", format!("{inserts} became {parts}{pin}"));
    rates(table, status.now_ms).into_iter().for_each(|rates| fact("lately", rates));
    let backlog = table.backlog;
    let oldest = backlog.oldest_seconds.map(|age| format!(", the oldest row {} old", span(age)));
    let (used, quota) = (bytes(backlog.bytes), bytes(backlog.quota_bytes));
    let counting = if backlog.counting { ", still being counted" } else { "" };
    fact("backlog", format!("{used} of {quota}{}{counting}", oldest.unwrap_or_default()));
    if let waiting @ 1.. = table.views.groups_waiting {
        let oldest = span(table.views.oldest_seconds.unwrap_or(0.));
        fact("reports", format!("{} waiting, the oldest for {oldest}", counted(waiting, "group")));
    }
    show_offsets(screen, &table.kafka);
}

fn show_offsets(screen: &mut Screen, offsets: &[KafkaOffset]) {
    for topic in offsets.chunk_by(|a, b| a.topic == b.topic) {
        let offsets = Vec::from_iter(
            topic.iter().map(|offset| format!("{}:{}", offset.partition, offset.offset)),
        );
        screen.item(Tone::Faint, "rewind to", &format!("{} {}", topic[0].topic, offsets.join(" ")));
    }
}

/// The instance that was asked has had its own tables shown.
fn show_instance(screen: &mut Screen, instance: &Instance, is_asked: bool, discard: bool) {
    let state = match instance {
        _ if is_asked => "this one".into(),
        Instance { silent: true, .. } => format!("SILENT for {}", span(instance.silent_seconds)),
        Instance { ready: true, .. } => "taking rows".into(),
        _ => "NOT taking rows".into(),
    };
    screen.heading(&format!("Instance {} ({}), {state}", instance.name, instance.id));
    for table in instance.tables.iter().filter(|table| !is_asked || table.adopted) {
        let flags = [
            (table.adopted, ", adopted"),
            (table.in_redis, ", in Redis"),
            (table.paused, ", PAUSED"),
        ];
        let flags =
            String::from_iter(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag));
        let label = if instance.silent { "held" } else { "books" };
        screen.item(
            Tone::Faint,
            label,
            &format!(
                "{}{}{flags}: {}",
                table.name,
                on_shard(&table.shard),
                books(table.books, discard)
            ),
        );
        match instance.silent {
            true if !table.in_redis => show_offsets(screen, &table.kafka),
            true => {}
            false => troubles(screen, &table.troubles),
        }
    }
}

fn books(rows: Books, discard: bool) -> String {
    let counts =
        [rows.received, rows.stored, rows.duplicate, rows.stale, rows.dead_lettered, rows.pending];
    let [received, stored, duplicate, stale, dead, pending] = counts.map(grouped);
    let rerouted = if rows.rerouted > 0 {
        format!(" + {} rerouted", grouped(rows.rerouted))
    } else {
        String::new()
    };
    let fate = if discard { "DISCARDED" } else { "stored" };
    format!(
        "{received} received = {stored} {fate} + {duplicate} duplicate + {stale} stale + \
         {dead} dead-lettered{rerouted} + {pending} pending"
    )
}

fn rates(table: &Table, now_ms: u64) -> Option<String> {
    let recent =
        || table.history.iter().filter(|sample| now_ms.saturating_sub(sample.at_ms) < RECENT_MS);
    let seconds: f64 = recent().map(|sample| sample.seconds).sum();
    let rows = recent().map(|sample| sample.rows_in as f64).sum::<f64>() / seconds;
    let parts = recent().map(|sample| sample.parts_out as f64).sum::<f64>() / seconds;
    (seconds > 0.0).then(|| format!("{} rows/s in, {parts:.1} parts/s out", grouped(rows as u64)))
}

fn show_replica(screen: &mut Screen, replica: &Replica) {
    let mut facts = vec![replica.name.clone()];
    facts.extend(replica.shard.as_ref().map(|shard| format!("shard {shard}")));
    facts.extend(replica.version.clone().into_iter().chain(replica.error.clone()));
    facts.extend(replica.keeper_requests.map(|count| counted(count, "Keeper request")));
    let episodes = Some(replica.read_only_episodes).filter(|count| *count > 0);
    facts.extend(episodes.map(|count| counted(count, "read-only episode")));
    let (tone, label) = if replica.up { (Tone::Good, "up") } else { (Tone::Bad, "DOWN") };
    screen.item(tone, label, &facts.join(", "));
    for table in replica.tables.iter().filter(|_| replica.up) {
        screen.item(Tone::Plain, "", &format!("{}: {}", table.name, health(table).join(", ")));
    }
}

fn health(table: &ReplicaTable) -> Vec<String> {
    let facts = [
        table.read_only.filter(|read_only| *read_only).map(|_| "READ-ONLY".to_owned()),
        table.parts.map(|parts| format!("{} in the fullest partition", counted(parts, "part"))),
        table.queue.map(|queue| format!("queue {queue}")),
        table.delay_seconds.map(|delay| format!("{delay} s behind")),
        table.log_used.map(|used| format!("{:.1}% of the log's numbers used", used * 100.0)),
        table.log_days_left.map(|days| format!("{} left", counted(days as u64, "day"))),
    ];
    facts.into_iter().flatten().collect()
}
