//! The `allow` list, and the guard of the admin routes.

use std::process::{Command, Output};

use weir_testbed::http::Request;
use weir_testbed::{Port, Weir, clickhouse_section};

use crate::common::WEIR;

/// A weir that has no ClickHouse to talk to.
fn alone(listen: &str) -> (Weir, Port) {
    let nowhere = Port::reserve();
    let clickhouse = clickhouse_section(&[(nowhere.number(), nowhere.number())]);
    (Weir::start(WEIR, &format!("{clickhouse}[listen]\n{listen}\n")), nowhere)
}

fn get_from(address: &str, port: u16) -> Output {
    let mut curl = Command::new("curl");
    curl.args(["-qs", "--noproxy", "*", "--interface", address]);
    curl.arg(format!("http://127.0.0.1:{port}/")).output().expect("no curl")
}

#[test]
fn only_the_allowed_networks_get_an_answer() {
    let (weir, _nowhere) = alone("allow = ['127.0.0.1', '127.0.1.0/24']");
    for port in [weir.http_port(), weir.native_port(), weir.admin_port()] {
        assert!(get_from("127.0.1.9", port).status.success(), "{port}");
        let refused = get_from("127.0.2.9", port);
        assert!(!refused.status.success() && refused.stdout.is_empty(), "{port}");
    }
    assert!(weir.log().contains("127.0.2.9 is not in [listen] allow"));
}

#[test]
fn a_token_guards_the_routes_that_change_state_or_show_rows() {
    let (weir, _nowhere) = alone("admin_token = 'sesame'");
    for request in [Request::post("/flush"), Request::post("/pause"), Request::get("/drops")] {
        let with = |token| request.clone().header("Authorization", token);
        let statuses = [request.clone(), with("Bearer sesam"), with("Bearer sesame")];
        assert_eq!(statuses.map(|request| weir.admin(&request).status), [401, 401, 200]);
    }
    for path in ["/", "/health", "/metrics", "/status"] {
        assert_eq!(weir.admin(&Request::get(path)).status, 200, "{path}");
    }
    let statuses = ["/ready", "/dead-letters"].map(|path| weir.admin(&Request::get(path)).status);
    assert_eq!(statuses, [503, 401]);
}

#[test]
fn a_page_from_another_origin_cannot_call_the_admin_routes() {
    let (weir, _nowhere) = alone("");
    let flush = |name, value| weir.admin(&Request::post("/flush").header(name, value)).status;
    let own = format!("http://127.0.0.1:{}", weir.admin_port());
    assert_eq!(flush("Origin", &own), 200);
    for origin in ["https://other.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(flush("Origin", origin), 403, "{origin}");
    }
    assert_eq!(flush("Sec-Fetch-Site", "cross-site"), 403);

    // A name that was pointed at loopback is the page's own origin.
    let mut curl = Command::new("curl");
    curl.args(["-qs", "--noproxy", "*", "-X", "POST", "-w", "%{http_code}", "-o", "/dev/null"]);
    curl.args(["-H", "Host: other.example", "-H", "Origin: http://other.example"]);
    assert_eq!(curl.arg(own + "/flush").output().expect("no curl").stdout, b"401");
}

#[test]
fn a_load_test_target_says_so_and_lets_no_insert_through() {
    let bed = crate::common::Bed::new();
    bed.server.query("CREATE TABLE log (id UInt8) ENGINE Log");
    let weir = Weir::start_discarding(WEIR, &bed.server.weir_config());
    let send = |sql| weir.send(&Request::post("/").body(sql));
    assert_eq!(send("SELECT 1").header("X-Weir-Discard"), Some("rows are not stored"));
    for sql in ["INSERT INTO log VALUES (1)", "INSERT INTO log SELECT 1"] {
        assert!(send(sql).text().contains("--discard"), "{sql}");
    }
    assert_eq!(bed.server.query_u64("SELECT count() FROM log"), 0);
}
