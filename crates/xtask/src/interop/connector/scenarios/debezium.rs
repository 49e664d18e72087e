//! The manual's recipe for mirroring a table, fed with events as Debezium's transform leaves them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_testbed::traffic::PARTITIONS;
use weir_testbed::{Weir, manual};

use crate::interop::connector::case::{CLIENTS, Case, dead_letter_topic};
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;
use crate::interop::connector::wait::wait_for;

const KEYS: u64 = 40;
const RECIPE: [&str; 2] = ["upserts.md", "Mirror a database with Debezium"];
const FIELDS: [(&str, &str); 6] = [
    ("id", "int64"),
    ("status", "string"),
    ("note", "string"),
    ("__op", "string"),
    ("__lsn", "int64"),
    ("__deleted", "string"),
];

pub fn run(rig: &Rig) -> Result<()> {
    let encodings = [Encoding::Schemaless, Encoding::WithSchema];
    let cases = CLIENTS
        .into_iter()
        .flat_map(|client| encodings.map(|encoding| Case::new(client, encoding)));
    cases
        .enumerate()
        .try_for_each(|(number, case)| mirror(rig, &format!("debezium_{number}"), &case))
}

fn mirror(rig: &Rig, name: &str, case: &Case) -> Result<()> {
    let (server, [page, heading]) = (&rig.behind_weir, RECIPE);
    let adapt = |text: &str| text.replace("shop.orders", &format!("{name}.events"));
    server.query(&format!("CREATE DATABASE {name}"));
    manual::statements(page, heading).iter().for_each(|sql| drop(server.query(&adapt(sql))));
    let toml = server.weir_config()
        + &rig.redis.weir_config()
        + &adapt(&manual::block(page, heading, "toml"));
    let weir = Weir::start(&rig.weir_binary, &toml);
    rig.broker.create_topic(name, PARTITIONS)?;
    rig.broker.create_topic(&dead_letter_topic(name), 1)?;
    let (mut config, path) = (case.config(name), format!("/connectors/{name}"));
    config["port"] = json!(weir.http_port().to_string());
    rig.worker.call("PUT", &format!("{path}/config"), &config)?;

    // A key's events go to different partitions, so only their versions order them.
    let (mut source, mut all) = (BTreeMap::new(), Vec::new());
    for wave in 0..4 {
        let events = Vec::from_iter(
            (0..WAVE).map(|at| encode(case, &change(&mut source, wave * WAVE + at))),
        );
        all.extend(events.iter().cloned());
        // The last time, every event comes again.
        rig.broker.produce(name, if wave == 3 { &all } else { &events })?;
        wait_for(&format!("{name} ({case}) to commit its offsets"), || {
            let status =
                rig.worker.call("GET", &format!("{path}/status"), &Value::Null)?.to_string();
            ensure!(!status.contains("FAILED"), "a task failed: {status}");
            Ok(rig.broker.lag(&format!("connect-{name}"), name)? == 0)
        })?;
        weir.flush();
        let found =
            server.query(&format!("SELECT id, status, note FROM {name}.events ORDER BY id"));
        let wanted = Vec::from_iter(source.values().cloned()).join("\n");
        ensure!(found == wanted, "{name} ({case}) has:\n{found}\nand its source:\n{wanted}");
    }
    ensure!(
        weir.metric("weir_rows_total", &[("outcome", "dead_lettered")]) == 0,
        "{name} has dead letters"
    );
    println!("  {case}: {} events leave {} rows", all.len(), source.len());
    rig.worker.call("DELETE", &path, &Value::Null).map(drop)
}

/// Changes the source, whose rows are lines of text, and returns the event. That of a delete has
/// the key alone, as it does under PostgreSQL's default replica identity.
fn change(source: &mut BTreeMap<u64, String>, lsn: usize) -> Value {
    let id = fastrand::u64(..KEYS);
    let was_there = source.remove(&id).is_some();
    if was_there && fastrand::u8(..4) == 0 {
        return json!({ "id": id, "status": "", "note": null, "__op": "d", "__lsn": lsn, "__deleted": "true" });
    }
    let (status, note) = (format!("status {lsn}"), fastrand::bool().then(|| format!("note {lsn}")));
    source.insert(id, format!("{id}\t{status}\t{}", note.as_deref().unwrap_or(r"\N")));
    let operation = if was_there { "u" } else { "c" };
    json!({ "id": id, "status": status, "note": note, "__op": operation, "__lsn": lsn, "__deleted": "false" })
}

fn encode(case: &Case, event: &Value) -> String {
    let fields = FIELDS.map(|(name, kind)| json!({ "field": name, "type": kind, "optional": !["id", "status"].contains(&name) }));
    match case.encoding {
        Encoding::WithSchema => {
            json!({ "schema": { "type": "struct", "fields": fields }, "payload": event })
                .to_string()
        }
        _ => event.to_string(),
    }
}
