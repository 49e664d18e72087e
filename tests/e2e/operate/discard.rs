//! `--discard`, and what the data directory shows to others.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Redis, Weir, wait_until};

use super::rig::{COLUMNS, PLAIN, Rig, troubles};
use crate::common::{HOLD_BATCHES, WEIR};

/// Runs `weir serve` with a stopped weir's file, and returns why it refused to start.
fn refusal(weir: &Weir, data_dir: &Path, flags: &[&str]) -> String {
    // A weir that starts after all would run for ever.
    let mut command = Command::new("timeout");
    command.args(["30", WEIR, "serve", "--config"]).arg(weir.config_file());
    let output = command.arg("--data-dir").arg(data_dir).args(flags).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_discarding_run_writes_nothing_and_shares_nothing_with_a_real_one() {
    let redis = Redis::start();
    let section =
        |namespace| format!("[redis]\nurl = '{}'\nnamespace = '{namespace}'\n", redis.url());
    let toml = section("load") + "[tables.'DB.t']\nkey = ['id']\n";
    let rig = Rig::with("discard", &toml, |toml| Weir::start_discarding(WEIR, toml));
    for table in ["t", "u"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN}"));
        rig.insert(table, "", "1,1,a\n1,1,a\n2,1,b\n");
    }
    rig.weir.flush();
    assert_eq!([rig.ids("t"), rig.ids("u")], ["", ""]);
    assert_eq!([rig.books("t"), rig.books("u")], [[3, 2, 1, 0, 0, 0], [3, 3, 0, 0, 0, 0]]);
    assert!(rig.weir.log().contains("DISCARDING") && rig.status()["discard"] == true);
    assert_eq!(
        (troubles(&rig.status()), rig.weir.metric("weir_discard", &[])),
        (vec!["discard".into()], 1)
    );

    let real = Weir::start(WEIR, &(rig.server.weir_config() + &section("real")));
    wait_until("Redis to be up", || real.metric("weir_redis_up", &[]) == 1);
    [&real, &rig.weir].into_iter().for_each(Weir::kill);
    let fresh = tempfile::tempdir().unwrap();
    for (config, data_dir, flags, expected) in [
        (&rig.weir, &*real.data_dir(), &["--discard"][..], "weir-data belongs to a real run"),
        (&real, &rig.weir.data_dir(), &[], "weir-data belongs to a run with --discard"),
        (&real, fresh.path(), &["--discard"], "namespace \"real\" belongs to a real run"),
        (&rig.weir, fresh.path(), &[], "namespace \"load\" belongs to a run with --discard"),
    ] {
        let said = refusal(config, data_dir, flags);
        assert!(said.contains(expected), "{said}");
    }
    redis.kill();
    assert!(refusal(&rig.weir, fresh.path(), &["--discard"]).contains("no real run uses"));
    real.restart();
    wait_until("Redis to be missed", || {
        real.admin(&Request::get("/status")).text().contains("Redis is not usable")
    });
}

fn everything(path: PathBuf) -> Vec<PathBuf> {
    let inside = fs::read_dir(&path).into_iter().flatten();
    inside.flat_map(|entry| everything(entry.unwrap().path())).chain([path]).collect()
}

#[test]
fn the_data_directory_is_private_and_holds_no_secret() {
    let user = "<ops><password>hunter2</password><networks><ip>127.0.0.1</ip></networks></ops>";
    let server = ClickHouse::builder().users_xml(user).start();
    server.query(&format!("CREATE TABLE t {COLUMNS} {PLAIN}"));
    let account = "user = 'ops'\npassword = 'hunter2'\n";
    let key = "[tables.'default.t']\nkey = ['id']\n";
    let weir = Weir::start(WEIR, &[&server.weir_config(), account, HOLD_BATCHES, key].concat());
    for (rows, route) in [("(1, 1, 'a'), (1, 1, 'b')", "/flush"), ("(2, 1, 'c')", "/pause")] {
        let insert = Request::post("/").body(format!("INSERT INTO t VALUES {rows}"));
        weir.send(&insert.basic_auth("ops", "hunter2")).into_result().unwrap();
        assert_eq!(weir.admin(&Request::post(route)).status, 200);
    }
    let check = || {
        let paths = everything(weir.data_dir());
        assert!(
            paths
                .iter()
                .any(|path| path.extension().is_some_and(|extension| extension == "letter"))
        );
        for path in paths {
            let mode = path.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
            let content = fs::read(&path).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&content).contains("hunter2"), "{path:?}");
        }
    };
    check();
    assert!(!weir.admin(&Request::get("/status")).text().contains("hunter2"));
    weir.kill();
    for path in everything(weir.data_dir()) {
        let mode = if path.is_dir() { 0o775 } else { 0o664 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    weir.restart();
    check();
}
