//! No password shows in anything that weir prints, serves or stores.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Redis, Weir, wait_until};

use super::wire::Login;
use super::{new_id, one_row};
use crate::common::{Bed, WEIR};
use crate::twins::sql;

/// A part of every secret here.
const MARK: &str = "hunter2";
/// Its Base64 at each of the three alignments, less the characters that depend on its neighbours.
const MARK_ENCODED: [&str; 3] = ["aHVudGVy", "h1bnRlcj", "odW50ZXIy"];
const ADMIN_TOKEN: &str = "admin-hunter2-admin-hunter2";
const ROUTES: [&str; 6] = ["/", "/health", "/ready", "/metrics", "/status", "/drops"];
const COMMANDS: [&[&str]; 6] =
    [&["check"], &["status"], &["audit"], &["dead-letters", "list"], &["pause"], &["resume"]];

#[track_caller]
fn assert_clean(what: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // As `{:?}` prints bytes.
    let listed = format!("{:?}", MARK.as_bytes());
    for form in [MARK, listed.trim_matches(['[', ']'])].into_iter().chain(MARK_ENCODED) {
        let line = text.lines().find(|line| line.contains(form));
        assert_eq!(line, None, "a secret is in {what}");
    }
}

#[test]
fn no_password_is_in_logs_replies_routes_commands_or_files() {
    let users = "<weir><password>own-hunter2</password></weir>\
        <client><password>client-hunter2</password></client>";
    let bed = Bed::on(ClickHouse::builder().users_xml(users));
    bed.server.query(
        "CREATE TABLE t (id UInt32, s String, CONSTRAINT c CHECK id > 0) ENGINE MergeTree ORDER BY id",
    );
    bed.server.query("CREATE TABLE u AS t");
    let redis = Redis::start();
    redis.command(&["ACL", "SETUSER", "weir", "on", ">redis-hunter2", "~*", "&*", "+@all"]);
    let toml = format!(
        "{}user = \"weir\"\npassword = \"own-hunter2\"\n[tables.\"default.t\"]\nkey = [\"id\"]\n\
         [redis]\nurl = \"redis://weir:redis-hunter2@127.0.0.1:{}\"\n\
         [listen]\nadmin_token = \"{ADMIN_TOKEN}\"\n",
        bed.server.weir_config(),
        redis.port()
    );
    let weir = Weir::start_with_environment(WEIR, &toml, &[("WEIR_LOG", "trace".as_ref())]);

    send_every_form(&weir);
    admin(&weir, Request::post("/flush")).into_result().unwrap();
    assert!(weir.metric("weir_rows_total", &[("outcome", "dead_lettered")]) > 0);
    search_routes(&weir);
    COMMANDS.iter().for_each(|arguments| search_command(&weir.config_file(), arguments));

    // Now both of weir's own passwords are wrong, and then nothing answers.
    redis.command(&["ACL", "SETUSER", "weir", "resetpass", ">other"]);
    redis.command(&["CLIENT", "KILL", "USER", "weir"]);
    bed.server.restart_with_users("own-hunter2", "other");
    send_every_form(&weir);
    wait_until("trouble", || weir.metric("weir_delivery_trouble", &[]) > 0);
    search_routes(&weir);
    search_command(&weir.config_file(), &["check"]);
    bed.server.kill();
    send_every_form(&weir);
    search_routes(&weir);

    weir.kill();
    assert!(weir.log().contains("TRACE"));
    assert_clean("the log", weir.log().as_bytes());
    assert!(search_directory(&weir.data_dir()) > 2);
}

#[test]
fn a_mistake_in_the_configuration_is_shown_without_its_password() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for toml in [
        "[clickhouse]\npassword = \"hunter2",
        "[clickhouse]\npassword = hunter2",
        "[clickhouse]\npasword = \"hunter2\"",
        "[clickhouse]\npassword = \"${hunter2\"",
        "[clickhouse]\npassword = \"a\"\npassword = \"hunter2\"",
        "[clickhouse]\nreplicas = [{ http = \"http://u:hunter2@a\", native = \"tcp://a\" }]",
        "[clickhouse]\nreplicas = [{ http = \"http://a/?password=hunter2\", native = \"tcp://a\" }]",
        "[clickhouse]\nreplicas = [\"https://u:hunter2@a\"]",
        "[redis]\ncluster = \"redis://:hunter2@a\"",
        "[redis]\nurl = \"redis://:hunter2@a:port\"",
    ] {
        fs::write(&file, toml).unwrap();
        let output =
            Command::new(WEIR).args(["check", "--config"]).arg(file.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{toml}");
        let printed = [output.stdout, output.stderr].concat();
        assert!(
            String::from_utf8_lossy(&printed).contains(file.path().to_str().unwrap()),
            "{toml}"
        );
        assert_clean(toml, &printed);
    }
}

fn send_every_form(weir: &Weir) {
    for (password, table) in [("client-hunter2", "t"), ("client-hunter2", "u"), ("hunter2", "t")] {
        let refused_later = sql(format!("INSERT INTO {table} VALUES (0, '')"));
        let unsure = sql(format!("INSERT INTO {table} VALUES ({} + 0, '')", new_id()));
        for request in [one_row(table), refused_later, unsure, sql("SELECT nonsense")] {
            for request in [
                request.clone().basic_auth("client", password),
                request.clone().params(&[("user", "client"), ("password", password)]),
                request
                    .clone()
                    .header("X-ClickHouse-User", "client")
                    .header("X-ClickHouse-Key", password),
                request.header("Authorization", &format!("Bearer {password}")),
            ] {
                let reply = weir.send(&request);
                assert_clean("a reply", format!("{:?} {}", reply.headers, reply.text()).as_bytes());
            }
        }
        for user in ["client", " JWT AUTHENTICATION "] {
            let outcome =
                Login::of(user, password).insert((weir.native_port(), ""), table, new_id());
            assert_clean("a native reply", format!("{outcome:?}").as_bytes());
        }
    }
}

fn admin(weir: &Weir, request: Request) -> weir_testbed::http::Reply {
    weir.admin(&request.header("Authorization", &format!("Bearer {ADMIN_TOKEN}")))
}

fn search_routes(weir: &Weir) {
    for route in ROUTES {
        let reply = admin(weir, Request::get(route));
        assert_eq!(reply.status, 200, "{route}");
        assert_clean(route, &reply.body);
    }
}

fn search_command(config: &Path, arguments: &[&str]) {
    let mut command = Command::new(WEIR);
    command.args(arguments).arg("--config").arg(config).env("WEIR_LOG", "trace");
    let output = command.current_dir(config.parent().unwrap()).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&printed));
    assert_clean(&arguments.join(" "), &printed);
}

/// Returns the number of files.
fn search_directory(path: &Path) -> usize {
    let mode = fs::metadata(path).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "{} is open to others", path.display());
    if path.is_file() {
        assert_clean(&path.display().to_string(), &fs::read(path).unwrap());
        return 1;
    }
    fs::read_dir(path).unwrap().map(|entry| search_directory(&entry.unwrap().path())).sum()
}
