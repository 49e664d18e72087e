//! The files of `deploy/`, each through the validator that its own tool has.
//! `tests/drill/commands.rs` finds their metrics in a scrape.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use weir_testbed::deployment::{documents, path, read};
use weir_testbed::{Authority, installed};

use super::{Ran, command, items};
use crate::common::WEIR;

const MANIFESTS: [&str; 2] = ["kubernetes/sidecar.yaml", "kubernetes/deployment.yaml"];
/// What the sample configurations and the Compose file read. Nothing connects to any of it.
const ENVIRONMENT: [(&str, &str); 7] = [
    ("CLICKHOUSE_HOST", "db.example"),
    ("CLICKHOUSE_HTTPS_PORT", "20001"),
    ("CLICKHOUSE_NATIVE_PORT", "20000"),
    ("CLICKHOUSE_PASSWORD", "secret"),
    ("REDIS_URL", "redis://redis.example:6379"),
    ("VALKEY_URI", "rediss://default:secret@valkey.example:20002"),
    ("WEIR_ADMIN_TOKEN", "secret"),
];

fn tool(name: &str) -> Command {
    let own = [installed::root().join(name), installed::venv().join("bin").join(name)];
    let program = own.into_iter().find(|path| path.is_file()).or_else(|| installed::on_path(name));
    Command::new(program.unwrap_or_else(|| panic!("no {name}: run `cargo xtask setup`")))
}

/// weir knows each of these words, and is not run.
#[track_caller]
fn assert_is_a_command(words: &[&str]) {
    Ran::of(command(words).arg("--help")).exits(0);
}

fn words(list: &Value) -> Vec<&str> {
    items(list).iter().map(|word| word.as_str().unwrap()).collect()
}

#[test]
fn every_sample_configuration_loads() {
    let (etc, authority) = (tempfile::tempdir().unwrap(), Authority::create());
    let (etc, issued) = (etc.path(), authority.issue("weir"));
    let pems = [authority.ca_file(), issued.cert_file, issued.key_file];
    for (name, from) in ["ca.pem", "tls.crt", "tls.key"].into_iter().zip(pems) {
        fs::copy(from, etc.join(name)).unwrap();
    }
    for name in ["password", "admin-token"] {
        fs::write(etc.join(name), "secret\n").unwrap();
    }
    let directories = fs::read_dir(path("")).unwrap().map(|entry| entry.unwrap().path());
    let files =
        directories.filter_map(|directory| fs::read_to_string(directory.join("weir.toml")).ok());
    let embedded = MANIFESTS.iter().flat_map(|name| documents(&path(name)));
    let embedded =
        embedded.filter_map(|document| Some(document["data"]["weir.toml"].as_str()?.to_owned()));
    let samples = Vec::from_iter(files.chain(embedded));
    assert_eq!(samples.len(), 5);
    for sample in samples {
        let file = etc.join("weir.toml");
        fs::write(&file, sample.replace("/etc/weir", etc.to_str().unwrap())).unwrap();
        let mut check = command(&["check", "--offline", "--config"]);
        Ran::of(check.arg(file).envs(ENVIRONMENT)).exits(0).says("lists 1 table");
    }
}

#[test]
fn the_manifests_fit_the_schema_of_kubernetes() {
    for name in MANIFESTS {
        Ran::of(tool("kubernetes-validate").arg("--strict").arg(path(name))).exits(0);
        let set = documents(&path(name)).pop().unwrap();
        let pod = &set["spec"]["template"]["spec"];
        let weir = &pod.get("initContainers").unwrap_or(&pod["containers"])[0];
        assert_eq!(weir["image"], concat!("weir:", env!("CARGO_PKG_VERSION")));
        assert_is_a_command(&words(&weir["args"]));
        // Neither keeps a volume, so both must keep their rows in Redis.
        let map = documents(&path(name)).remove(0);
        assert!(map["data"]["weir.toml"].as_str().unwrap().contains("\nack = \"redis\"\n"));
        // SIGTERM takes up to 25 s.
        assert!(pod["terminationGracePeriodSeconds"].as_u64().unwrap() > 30);
    }
}

#[test]
fn the_compose_file_and_the_image_name_what_exists() {
    let mut compose = tool("docker-compose");
    compose.arg("--file").arg(path("compose/compose.yaml")).arg("config").envs(ENVIRONMENT);
    let resolved = Ran::of(&mut compose).exits(0).out;
    let mounts = resolved.split_whitespace().filter_map(|word| word.strip_suffix(":ro"));
    let mounts = Vec::from_iter(mounts.filter_map(|mount| mount.split(':').next()));
    assert!(mounts.len() == 8 && mounts.iter().all(|file| Path::new(file).is_file()), "{mounts:?}");
    let parse = "import sys, xml.dom.minidom as xml; [*map(xml.parse, sys.argv[1:])]";
    let files = mounts.iter().filter(|file| file.ends_with(".xml"));
    Ran::of(Command::new(weir_testbed::Version::V26_11.python()).args(["-c", parse]).args(files))
        .exits(0);

    let image = read("Dockerfile");
    assert!(image.contains(concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
    let last = |verb: &str| image.lines().rev().find_map(|line| line.strip_prefix(verb)).unwrap();
    assert_ne!(last("USER ").split(':').next().unwrap().parse::<u32>().unwrap(), 0);
    assert_is_a_command(&words(&serde_json::from_str(last("CMD ")).unwrap()));
}

#[test]
fn systemd_has_nothing_to_say_of_the_unit() {
    let (directory, unit) = (tempfile::tempdir().unwrap(), read("systemd/weir.service"));
    let file = directory.path().join("weir.service");
    fs::write(&file, unit.replace("/usr/local/bin/weir", WEIR)).unwrap();
    let verified = Ran::of(tool("systemd-analyze").arg("verify").arg(file)).exits(0);
    assert!(!verified.err.contains("weir.service"), "{}", verified.err);
    for (_, arguments) in unit.lines().filter_map(|line| line.split_once("/bin/weir ")) {
        assert_is_a_command(&Vec::from_iter(arguments.split(' ')));
    }
}

#[test]
fn each_alert_passes_its_test_and_each_panel_has_a_valid_query() {
    let tests = "prometheus/alerts_test.yml";
    Ran::of(tool("promtool").args(["test", "rules"]).arg(path(tests))).exits(0);
    for (_, alert) in
        read("prometheus/alerts.yml").lines().filter_map(|line| line.split_once("alert: "))
    {
        assert!(read(tests).contains(&format!("alertname: {alert}\n")), "{alert} has no test");
    }
    let dashboard: Value = serde_json::from_str(&read("grafana/dashboard.json")).unwrap();
    let panels = items(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row");
    let rule = |(at, target): (usize, &Value)| {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        json!({"record": format!("query{at}"), "expr": query})
    };
    let rules = panels.flat_map(|panel| items(&panel["targets"])).enumerate().map(rule);
    let rules = json!({"groups": [{"name": "dashboard", "rules": Value::from_iter(rules)}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules.to_string()).unwrap();
    Ran::of(tool("promtool").args(["check", "rules"]).arg(file.path())).exits(0).says("SUCCESS");
}
