//! TLS with curl, Python's driver and HAProxy as the peers.

use std::fs;
use std::path::Path;
use std::process::Command;

use weir_testbed::http::Request;
use weir_testbed::installed::workspace_root;
use weir_testbed::{Authority, Issued, Terminator, Weir, wait_until};

use crate::common::{Bed, WEIR};

const KEY: &str = "[tables.'default.t']\nkey = ['id']\n";

fn bed() -> Bed {
    let bed = Bed::new();
    bed.server.query("CREATE TABLE t (id UInt64) ENGINE MergeTree ORDER BY id");
    bed
}

fn files(prefix: &str, Issued { cert_file, key_file }: &Issued) -> String {
    format!("{prefix}cert_file = {cert_file:?}\n{prefix}key_file = {key_file:?}\n")
}

/// The reply, or `None` if there is no connection.
fn curl(url: &str, ca: &Authority, own: Option<&Issued>, body: Option<&str>) -> Option<String> {
    let mut curl = Command::new("curl");
    curl.args(["-qs", "--noproxy", "*", url, "--cacert"]).arg(ca.ca_file());
    if let Some(own) = own {
        curl.arg("--cert").arg(&own.cert_file).arg("--key").arg(&own.key_file);
    }
    let output = curl.args(body.iter().flat_map(|body| ["-d", body])).output().expect("no curl");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// Inserts the id on the native port, and returns the count of rows.
fn drive(port: u16, id: u64, tls: &[&Path]) -> Option<u64> {
    let script = workspace_root().join("tests/clients/secure.py");
    let mut command = Command::new(weir_testbed::Version::V26_11.python());
    command.arg(script).args([port.to_string(), id.to_string()]).args(tls);
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().parse().ok()
}

#[test]
fn all_three_listeners_speak_tls_and_take_up_a_new_certificate() {
    let (bed, old, new) = (bed(), Authority::create(), Authority::create());
    let (served, client) = (old.issue("weir"), old.issue("client"));
    let tls = format!("[listen.tls]\n{}client_ca_file = {:?}\n", files("", &served), old.ca_file());
    // The first start waits for /ready in the clear.
    let weir = Weir::start(WEIR, &format!("{}{KEY}[listen]\n", bed.server.weir_config()));
    let config = fs::read_to_string(weir.config_file()).unwrap() + &tls;
    fs::write(weir.config_file(), config).unwrap();
    let [http, admin] =
        [weir.http_port(), weir.admin_port()].map(|port| format!("https://localhost:{port}"));
    let is_ready = |ca| curl(&format!("{admin}/ready"), ca, Some(&client), None).is_some();
    weir.restart_until(|| is_ready(&old));

    let insert = |id: u64| format!("INSERT INTO t VALUES ({id})");
    assert_eq!(curl(&http, &old, Some(&client), Some(&insert(1))).as_deref(), Some(""));
    let identity = [&old.ca_file(), &*client.cert_file, &client.key_file];
    assert_eq!(drive(weir.native_port(), 2, &identity), Some(2));

    for own in [None, Some(&new.issue("stranger"))] {
        assert_eq!(curl(&http, &old, own, Some(&insert(3))), None);
        assert_eq!(curl(&format!("{admin}/health"), &old, own, None), None);
    }
    assert_eq!(drive(weir.native_port(), 4, &identity[..1]), None);
    assert_eq!(drive(weir.native_port(), 5, &[]), None);
    assert!(!Request::get("/ping").succeeds(weir.http_port()));

    let renewed = new.issue("weir");
    fs::copy(&renewed.cert_file, &served.cert_file).unwrap();
    wait_until("a word on the key", || weir.log().contains("old TLS certificates stay in use"));
    assert!(is_ready(&old));
    fs::copy(&renewed.key_file, &served.key_file).unwrap();
    wait_until("the new certificate", || is_ready(&new));
    let count = curl(&http, &new, Some(&client), Some("SELECT count() FROM t"));
    assert_eq!((count.as_deref(), is_ready(&old)), (Some("2\n"), false));
}

fn behind(terminator: &Terminator, more: &str) -> String {
    let (http, native) = (terminator.port(0), terminator.port(1));
    let urls = format!("http = 'https://127.0.0.1:{http}', native = 'tls://127.0.0.1:{native}'");
    format!("[clickhouse]\nreplicas = [{{ {urls} }}]\n{more}\n{KEY}")
}

fn post(weir: &Weir, sql: &str) -> String {
    weir.send(&Request::post("/").body(sql)).text()
}

#[test]
fn clickhouse_is_verified_and_a_wrong_name_or_ca_is_named() {
    let (bed, ca, other) = (bed(), Authority::create(), Authority::create());
    let ports = [bed.server.http_port(), bed.server.native_port()];
    let trusting = |ca: &Authority| format!("ca_file = {:?}\n", ca.ca_file());
    let terminator = Terminator::start(&ports, &ca.issue("db"), None);

    let weir = Weir::start(WEIR, &behind(&terminator, &trusting(&other)));
    assert!(post(&weir, "SELECT 1").contains("not from a trusted CA"));
    wait_until("the reason in the log", || weir.log().contains("not from a trusted CA"));
    fs::copy(ca.ca_file(), other.ca_file()).unwrap();
    wait_until("the new CA", || post(&weir, "INSERT INTO t VALUES (1), (1)").is_empty());
    assert_eq!(drive(weir.native_port(), 2, &[]), Some(2));

    let ca_file = ca.ca_file();
    let system_roots = [("SSL_CERT_FILE", ca_file.as_os_str())];
    let weir = Weir::start_with_environment(WEIR, &behind(&terminator, ""), &system_roots);
    assert_eq!(post(&weir, "SELECT count() FROM t"), "2\n");

    let misnamed = Terminator::start(&ports, &ca.issue_for("far", "DNS:db.example"), None);
    let weir = Weir::start(WEIR, &behind(&misnamed, &trusting(&ca)));
    let refusal = post(&weir, "SELECT 1");
    assert!(refusal.contains("for another name") && refusal.contains("db.example"), "{refusal}");
    wait_until("the reason in the log", || weir.log().contains("for another name"));

    // ClickHouse logs in whoever shows a user's certificate, so no client may travel with weir's.
    let strict = Terminator::start(&ports, &ca.issue("db"), Some(&ca_file));
    let own = trusting(&ca) + &files("", &ca.issue("weir"));
    let weir = Weir::start(WEIR, &behind(&strict, &own));
    wait_until("weir's own connection", || weir.log().contains("deduplicating"));
    assert!(post(&weir, "SELECT 1").starts_with("Code: 210"));
    assert_eq!(drive(weir.native_port(), 3, &[]), None);
    let weir = Weir::start(WEIR, &behind(&strict, &(own + &files("relay_", &ca.issue("relay")))));
    assert_eq!(post(&weir, "INSERT INTO t VALUES (4)"), "");
    assert_eq!(drive(weir.native_port(), 5, &[]), Some(4));
}
