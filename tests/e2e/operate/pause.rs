//! Pause, resume and flush.

use std::thread;
use std::time::Duration;

use weir_testbed::http::Request;
use weir_testbed::wait_until;

use super::rig::{COLUMNS, MARK, PLAIN, Rig, troubles};

const KEYED: &str = "[tables.'DB.t']\nkey = ['id']\n";

#[test]
fn a_pause_waits_for_the_insert_and_outlasts_a_restart() {
    let rig = Rig::start("pause", KEYED);
    for table in ["t", "other"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN}"));
    }
    rig.insert("t", "", &format!("1,1,{MARK}\n"));
    let trap = rig.relay.trap(&[MARK]);
    thread::scope(|scope| {
        scope.spawn(|| rig.post("/flush", "t"));
        let block = trap.wait();
        let pausing = scope.spawn(|| rig.act("/pause", "t"));
        wait_until("the pause to be noted", || rig.table("t")["paused"] == true);
        thread::sleep(Duration::from_millis(300));
        assert!(!pausing.is_finished(), "the pause returned while an INSERT ran");
        block.forward();
    });
    assert_eq!(rig.ids("t"), "1");

    rig.insert("t", "", "2,1,b\n");
    rig.insert("other", "", "9,1,z\n");
    let refused = rig.weir.admin(&Request::post("/flush"));
    assert_eq!((refused.status, refused.text()), (503, rig.name("t") + ": delivery is paused\n"));
    assert_eq!(rig.ids("other"), "9");
    // DDL that waited for the rows would be refused.
    let alter = format!("ALTER TABLE {} ADD COLUMN more UInt8", rig.name("t"));
    rig.weir.send(&Request::post("/").body(alter)).into_result().unwrap();

    assert!(rig.weir.terminate().success());
    rig.weir.restart();
    assert_eq!((rig.post("/flush", "t").status, rig.ids("t")), (503, "1".into()));
    assert_eq!(
        (troubles(&rig.table("t")), rig.metric("weir_paused", "t", &[])),
        (vec!["paused".into()], 1)
    );
    assert_eq!(rig.books("t"), [1, 0, 0, 0, 0, 1]);
    rig.act("/resume", "t");
    rig.act("/flush", "t");
    rig.weir.restart();
    assert_eq!((rig.ids("t"), &rig.table("t")["paused"]), ("1 2".into(), &false.into()));
}

#[test]
fn a_pause_waits_for_an_insert_that_outlived_the_last_process() {
    let rig = Rig::start("stray", KEYED);
    rig.sql(&format!("CREATE TABLE DB.t {COLUMNS} {PLAIN}"));
    rig.sql(
        "CREATE MATERIALIZED VIEW DB.slow ENGINE Null AS SELECT sleepEachRow(2.5) AS s FROM DB.t",
    );
    rig.insert("t", "", &format!("1,1,{MARK}\n"));
    let running =
        || rig.sql("SELECT count() FROM system.processes WHERE query_id LIKE 'weir:DB.t:%'");
    let trap = rig.relay.trap(&[MARK]);
    thread::scope(|scope| {
        scope.spawn(|| Request::post("/flush").send(rig.weir.admin_port()));
        let block = trap.wait();
        scope.spawn(|| Request::post("/pause").send(rig.weir.admin_port()));
        wait_until("the pause to be noted", || rig.table("t")["paused"] == true);
        rig.weir.restart();
        block.forward();
    });
    rig.act("/pause", "t");
    assert_eq!(running(), "0");
}

#[test]
fn resuming_invalidates_the_filter() {
    let rig = Rig::start("cool", KEYED);
    rig.sql(&format!("CREATE TABLE DB.t {COLUMNS} {PLAIN}"));
    let (mut id, suspects) = (0, || rig.metric("weir_suspects_total", "t", &[]));
    wait_until("the filter to call a key new", || {
        let before = suspects();
        id += 1;
        rig.insert("t", "", &format!("{id},1,a\n"));
        rig.weir.flush();
        suspects() == before
    });
    rig.act("/pause", "t");
    rig.sql("INSERT INTO DB.t VALUES (1000000, 1, 'around')");
    rig.insert("t", "", "1000000,1,around\n");
    rig.act("/resume", "t");
    rig.weir.flush();
    assert_eq!(rig.sql("SELECT count() FROM DB.t WHERE id = 1000000"), "1");
}

#[test]
fn pausing_all_covers_new_tables_and_a_slip_pauses_nothing() {
    let rig = Rig::start("all", "");
    for table in ["a", "b"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN}"));
    }
    rig.insert("a", "", "1,1,a\n");
    for (request, status) in [
        (Request::post("/pause").param("table", &rig.name("misspelled")), 404),
        (Request::post("/resume").param("table", &rig.name("misspelled")), 404),
        (Request::post("/pause").param("tabel", &rig.name("a")), 400),
        (Request::post("/pause").param("table", "a"), 400),
        (Request::get("/pause"), 405),
        (Request::post("/status"), 405),
        (Request::get("/drops").param("limit", "many"), 400),
    ] {
        assert_eq!(rig.weir.admin(&request).status, status);
    }
    assert_eq!(rig.table("a")["paused"], false);

    assert_eq!(rig.weir.admin(&Request::post("/pause")).status, 200);
    rig.weir.restart();
    rig.insert("b", "", "2,1,b\n");
    let unsure = format!("INSERT INTO {} VALUES (1 + 2, 1, 'c')", rig.name("b"));
    assert_eq!(rig.weir.send(&Request::post("/").body(unsure)).exception_code(), Some(252));
    assert_eq!(rig.weir.admin(&Request::post("/flush")).text().lines().count(), 2);
    assert_eq!([rig.ids("a"), rig.ids("b")], ["", ""]);
    assert_eq!(rig.weir.admin(&Request::post("/resume")).status, 200);
    rig.weir.flush();
    assert_eq!(
        ([rig.ids("a"), rig.ids("b")], &rig.status()["paused"]),
        (["1", "2"].map(String::from), &false.into())
    );
}
