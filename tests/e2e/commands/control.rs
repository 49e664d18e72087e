//! `weir status`, `flush`, `pause` and `resume`.

use serde_json::json;
use weir_testbed::traffic::Topic;
use weir_testbed::{Authority, Issued, Port, Terminator, Weir, wait_until};

use super::{HOSTILE_NAME, Ran, beside, command, configured, execute, items};
use crate::common::{Bed, HOLD_BATCHES, insert_all, sink_to};

const TOKEN: &str = "open sesame";

#[test]
fn an_operator_pauses_flushes_and_reads_the_books() {
    let bed = Bed::new();
    let weir = bed.weir(HOLD_BATCHES);
    a_pause_holds_rows_and_a_flush_delivers_them(&bed, &weir);
    a_trouble_shows_with_its_next_step_and_no_control_character(&bed, &weir);
    drop(weir);
    the_token_comes_from_the_file_a_flag_or_the_environment(&bed);
    the_admin_listener_is_reached_over_tls(&bed);

    let closed = Port::reserve();
    let closed = format!("127.0.0.1:{}", closed.number());
    Ran::of(&mut command(&["status", "--admin", &closed])).exits(1).says("no weir answers at");
    Ran::of(&mut command(&["status", "--admin", &bed.server.http_url()])).exits(1);
}

fn admin(weir: &Weir) -> String {
    format!("127.0.0.1:{}", weir.admin_port())
}

fn a_pause_holds_rows_and_a_flush_delivers_them(bed: &Bed, weir: &Weir) {
    let groups = Topic::new(1).groups(2);
    beside(weir, &["pause", "default.events"]).exits(0).says("default.events is paused");
    insert_all(&sink_to(weir), &groups);
    insert_all(&sink_to(weir), &groups[..1]);
    beside(weir, &["flush", "--wait", "1"]).exits(1).says("still waiting").says("paused");
    beside(weir, &["status"]).exits(0).says("PAUSED").says("57 pending").says("events 0:0 1:0");
    beside(weir, &["status"]).says("`weir resume default.events`");
    assert_eq!(bed.events.rows(&bed.server), 0);

    Ran::of(command(&["resume", "default.events"]).env("WEIR_ADMIN", admin(weir))).exits(0);
    Ran::of(&mut command(&["flush", "--admin", &admin(weir)])).exits(0).says("is flushed");
    assert_eq!(bed.events.rows(&bed.server), 38);
    beside(weir, &["status"]).exits(0).says("57 received = 38 stored + 19 duplicate + 0 stale");
    let table = &beside(weir, &["status", "--json"]).exits(0).json()["tables"][0];
    assert_eq!([&table["books"]["stored"], &table["paused"]], [&json!(38), &json!(false)]);
    beside(weir, &["pause", "default.evnts"]).exits(1).says("default.evnts");
    beside(weir, &["pause", "events"]).exits(2).says("database.table");
}

fn a_trouble_shows_with_its_next_step_and_no_control_character(bed: &Bed, weir: &Weir) {
    let table = format!("`{HOSTILE_NAME}`");
    let checked = "(n UInt8, CONSTRAINT small CHECK n < 9) ENGINE = MergeTree ORDER BY n";
    bed.server.query(&format!("CREATE TABLE {table} {checked}"));
    execute(weir, &format!("INSERT INTO {table} VALUES (9)"));
    let name = format!("default.{HOSTILE_NAME}");
    let flushed = beside(weir, &["flush", &name]).exits(0);
    wait_until("a trouble", || beside(weir, &["status"]).status == 3);
    let as_json = beside(weir, &["status", "--json"]).exits(3);
    let status = as_json.json();
    let table = items(&status["tables"]).iter().find(|table| table["name"] == name).unwrap();
    let next_step = table["troubles"][0]["next_step"].as_str().unwrap().split('\x1b').next();
    let text = beside(weir, &["status"]).says(r"alert(1)>\u{1b}[2J").says(next_step.unwrap());
    let letters = beside(weir, &["dead-letters", "list"]).exits(0).says("alert(1)");
    let (check, audit) = (beside(weir, &["check", &name]), beside(weir, &["audit", &name]));
    for ran in [flushed, as_json, text, letters, check.exits(0), audit.exits(0)] {
        assert!(!ran.out.contains('\x1b') && !ran.err.contains('\x1b'), "{:?}", ran.out);
    }
    assert!(!weir.log().contains('\x1b'));
}

fn the_token_comes_from_the_file_a_flag_or_the_environment(bed: &Bed) {
    let weir = bed.weir(&format!("[listen]\nadmin_token = {TOKEN:?}"));
    let flush = || command(&["flush", "--admin", &admin(&weir)]);
    Ran::of(&mut flush()).exits(1).says("WEIR_ADMIN_TOKEN");
    Ran::of(flush().env("WEIR_ADMIN_TOKEN", "wrong")).exits(1);
    Ran::of(flush().env("WEIR_ADMIN_TOKEN", TOKEN)).exits(0);
    let file = weir.config_file().with_file_name("token");
    std::fs::write(&file, format!("{TOKEN}\n")).unwrap();
    Ran::of(flush().env("WEIR_ADMIN_TOKEN", "wrong").arg("--token-file").arg(file)).exits(0);
    beside(&weir, &["flush"]).exits(0);
    Ran::of(&mut command(&["status", "--admin", &admin(&weir)])).exits(0);
}

/// The testbed waits for a plain `/ready`, so HAProxy stands in front and asks for a certificate.
fn the_admin_listener_is_reached_over_tls(bed: &Bed) {
    let (weir, authority) = (bed.weir(""), Authority::create());
    let (ca_file, client) = (authority.ca_file(), authority.issue("operator"));
    let ports = [weir.admin_port()];
    let front = Terminator::start(&ports, &authority.issue("weir"), Some(&ca_file));
    let flush = || command(&["flush", "--admin", &format!("https://127.0.0.1:{}", front.port(0))]);
    let stranger = Authority::create();
    Ran::of(flush().arg("--ca-file").arg(stranger.ca_file()))
        .exits(1)
        .says("not from a trusted CA");
    Ran::of(flush().arg("--ca-file").arg(&ca_file)).exits(1);
    let mut known = flush();
    known.env("WEIR_ADMIN_CA_FILE", &ca_file).arg("--cert-file").arg(&client.cert_file);
    Ran::of(&mut known).exits(2).says("give both");
    Ran::of(known.arg("--key-file").arg(&client.key_file)).exits(0);

    let (port, Issued { cert_file, key_file }) = (front.port(0), client);
    let toml = format!(
        "[listen]\nadmin = '0.0.0.0:{port}'\n\
         tls = {{ cert_file = {cert_file:?}, key_file = {key_file:?} }}"
    );
    let [ca, cert, key] = [&ca_file, &cert_file, &key_file].map(|path| path.to_str().unwrap());
    configured(&toml, &["status", "--ca-file", ca, "--cert-file", cert, "--key-file", key])
        .exits(0);
}
