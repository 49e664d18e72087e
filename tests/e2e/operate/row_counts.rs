//! The books balance, and the log of drops says where a row went.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;
use weir_testbed::http::Request;
use weir_testbed::{Weir, wait_until};

use super::rig::{COLUMNS, MARK, PLAIN, Rig, WINDOW, troubles};
use crate::common::WEIR;

const KEYED: &str = "[tables.'DB.t']\nkey = ['id']\n";

#[test]
fn each_outcome_is_booked_and_each_drop_is_logged() {
    let rig = Rig::start("outcomes", &format!("{KEYED}version = 'ver'\n"));
    rig.sql(
        "CREATE TABLE DB.t (id UInt64, ver UInt32, note String, CONSTRAINT c CHECK note != 'bad') \
         ENGINE ReplacingMergeTree(ver) ORDER BY id",
    );
    rig.sql(&format!("CREATE TABLE DB.u {COLUMNS} {PLAIN} {WINDOW}"));
    rig.insert("t", "first", "1,5,a\n2,5,b\n3,5,c\n");
    assert_eq!(rig.books("t"), [3, 0, 0, 0, 0, 3]);
    rig.weir.flush();
    rig.insert("t", "again", "1,5,a\n2,4,old\n3,5,other\n4,1,d\n");
    rig.weir.flush();
    rig.insert("t", "broken", "5,1,bad\n");
    for (token, rows) in [("a", "1,1,x\n2,1,x\n"), ("a", "1,1,x\n2,1,x\n"), ("a", "3,1,x\n")] {
        rig.insert("u", token, rows);
    }
    rig.weir.flush();

    assert_eq!((rig.books("t"), rig.ids("t")), ([8, 4, 1, 1, 2, 0], "1 2 3 4".into()));
    assert_eq!((rig.books("u"), rig.ids("u")), ([5, 2, 2, 0, 1, 0], "1 2".into()));
    let outcomes = ["received", "stored", "duplicate", "stale", "dead_lettered"];
    let counted =
        outcomes.map(|outcome| rig.metric("weir_rows_total", "t", &[("outcome", outcome)]));
    assert_eq!(counted, [8, 4, 1, 1, 2]);
    let of_keys = [
        "duplicate [id=1] again 1",
        "stale [id=2] again 1",
        "conflict [id=3] again 1",
        "refused [id=5] broken 1",
    ];
    assert_eq!(rig.drops("t"), of_keys);
    assert_eq!(rig.drops("u"), ["conflict [] a 1", "repeat [] a 2"]);
    let found = rig.json(&Request::get("/drops").param("key", "id=3"));
    let letter = format!("dead-letters/{}.letter", found[0]["letter"].as_str().unwrap());
    assert!(rig.weir.data_dir().join("tables").join(rig.name("t")).join(letter).exists());
    assert_eq!(found.as_array().unwrap().len(), 1);
    assert_eq!(
        (&rig.table("t")["dead_letters"], troubles(&rig.table("t"))[0].as_str()),
        (&json!(2), "dead_letters")
    );
    assert!(!rig.status().to_string().contains("id=3"));

    let many: String = (100..1300).map(|id| format!("{id},1,x\n")).collect();
    rig.insert("t", "", &many.repeat(2));
    rig.weir.flush();
    let kept =
        rig.json(&Request::get("/drops").params(&[("table", &rig.name("t")), ("limit", "5000")]));
    assert_eq!((kept.as_array().unwrap().len(), &kept[0]["key"]), (1000, &json!("id=1299")));
}

#[test]
fn a_key_is_spelled_as_clickhouse_spells_it() {
    let columns = [
        ("Int64", "-7"),
        ("UInt128", "340282366920938463463374607431768211455"),
        ("LowCardinality(String)", "'é b'"),
        ("UUID", "'61f0c404-5cb3-11e7-907b-a6006ad3dba0'"),
        ("Decimal(20, 3)", "-0.012"),
        ("Date", "'2027-01-15'"),
        ("DateTime64(3, 'UTC')", "'2027-01-15 08:00:01.025'"),
        ("IPv4", "'10.1.2.3'"),
        ("IPv6", "'2001:db8::1'"),
        ("Enum8('a' = -1)", "'a'"),
    ];
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(item));
    let names = list(&|at| format!("k{at}"));
    let rig = Rig::start("spelling", &format!("[tables.'DB.t']\nkey = {names:?}\n"));
    let definition = list(&|at| format!("k{at} {}", columns[at].0)).join(", ");
    rig.sql(&format!("CREATE TABLE DB.t ({definition}) ENGINE MergeTree ORDER BY k0"));
    let row = list(&|at| columns[at].1.into()).join(", ");
    let insert = format!("INSERT INTO {} VALUES ({row}), ({row})", rig.name("t"));
    rig.weir.send(&Request::post("/").body(insert)).into_result().unwrap();
    rig.weir.flush();
    let parts = list(&|at| format!("'k{at}=', toString(k{at})")).join(", ', ', ");
    let key = rig.sql(&format!("SELECT concat({parts}) FROM DB.t"));
    assert_eq!(rig.drops("t"), [format!("duplicate [{key}]  1")]);
}

#[test]
fn a_restart_keeps_the_backlog_in_the_books_with_its_age_and_offsets() {
    let rig = Rig::start("restart", KEYED);
    let offsets = |table| {
        let labels = |partition| [("topic", "pay-ments"), ("partition", partition)];
        ["0", "7"].map(|at| rig.metric("weir_kafka_undelivered_offset", table, &labels(at)))
    };
    for table in ["t", "u"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN} {WINDOW}"));
        rig.insert(table, "pay-ments-0-10-10", "1,1,a\n");
        rig.act("/flush", table);
        assert_eq!(offsets(table), [11, 0]);
        rig.insert(table, "pay-ments-0-11-12", &format!("2,1,{MARK}\n3,1,c\n"));
        rig.insert(table, "pay-ments-7-500-500", "4,1,d\n");
        assert_eq!(offsets(table), [11, 500]);

        // The rows of `u` are then in its outbox alone. The table's absence keeps them there.
        rig.crash_after_storing(table, "1 2 3 4");
        rig.sql(&format!("RENAME TABLE DB.{table} TO DB.away"));
        rig.weir.restart();
        let backlog = rig.table(table);
        assert_eq!((rig.books(table), offsets(table)), ([3, 0, 0, 0, 0, 3], [11, 500]));
        assert_eq!(
            (&backlog["books"]["recovered"], &backlog["kafka"][0]["pending"]),
            (&json!(3), &json!(true))
        );
        let uptime_ms = |status: serde_json::Value| {
            status["now_ms"].as_f64().unwrap() - status["started_ms"].as_f64().unwrap()
        };
        let (uptime_ms, age) =
            (uptime_ms(rig.status()), rig.table(table)["backlog"]["oldest_seconds"].as_f64());
        assert!(age.unwrap() * 1000. > uptime_ms);
        wait_until("the rows to be held", || troubles(&rig.table(table)) == ["held"]);

        rig.sql(&format!("RENAME TABLE DB.away TO DB.{table}"));
        rig.weir.flush();
        let expected = if table == "t" { [3, 0, 3, 0, 0, 0] } else { [3, 3, 0, 0, 0, 0] };
        assert_eq!((rig.books(table), rig.ids(table)), (expected, "1 2 3 4".into()));
        assert_eq!(rig.table(table)["backlog"]["oldest_seconds"], json!(null));
    }
}

#[test]
fn rows_whose_reply_was_lost_count_as_stored_once() {
    let rig = Rig::start("lost", KEYED);
    for table in ["t", "u"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN} {WINDOW}"));
        rig.insert(table, "", &format!("1,1,{MARK}\n2,1,b\n"));
        let trap = rig.relay.trap(&[MARK]);
        thread::scope(|scope| {
            scope.spawn(|| rig.weir.flush());
            let reply = trap.wait().forward_and_hold_reply();
            wait_until("the block to be stored", || rig.ids(table) == "1 2");
            assert_eq!(rig.books(table), [2, 0, 0, 0, 0, 2]);
            drop(reply);
        });
        assert_eq!((rig.books(table), rig.ids(table)), ([2, 2, 0, 0, 0, 0], "1 2".into()));
        assert!(rig.metric("weir_delivery_failures_total", table, &[]) > 0);
        assert_eq!(rig.drops(table), [""; 0]);
    }
}

#[test]
fn every_scrape_balances_while_rows_flow() {
    let toml = format!("[batch]\nmax_delay = '20ms'\n{KEYED}");
    let rig = Rig::with("flow", &toml, |toml| Weir::start(WEIR, toml));
    rig.sql(&format!("CREATE TABLE DB.t {COLUMNS} {PLAIN}"));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let send =
            || (0..150).for_each(|id| rig.insert("t", "", &format!("{id},1,a\n{},1,a\n", id + 1)));
        let senders = [(); 2].map(|()| scope.spawn(send));
        scope.spawn(|| {
            let sent = senders.map(|sender| sender.join());
            done.store(true, Ordering::Relaxed);
            assert!(sent.iter().all(Result::is_ok));
        });
        while !done.load(Ordering::Relaxed) {
            rig.books("t");
            let scrape = rig.weir.admin(&Request::get("/metrics")).text();
            let is_row = |line: &&str| {
                line.starts_with("weir_rows_total") || line.starts_with("weir_rows_pending")
            };
            let signed = |line: &str| {
                let value: i64 = line.rsplit_once(' ').unwrap().1.parse().unwrap();
                if line.contains("\"received\"") { -value } else { value }
            };
            assert_eq!(scrape.lines().filter(is_row).map(signed).sum::<i64>(), 0, "{scrape}");
        }
    });
    rig.weir.flush();
    assert_eq!(rig.books("t"), [600, 151, 449, 0, 0, 0]);
    wait_until("the history to show the rows", || {
        let history = rig.table("t")["history"].as_array().unwrap().clone();
        let sum = |name| history.iter().map(|sample| sample[name].as_u64().unwrap()).sum::<u64>();
        [sum("rows_in"), sum("inserts_in"), sum("rows_out")] == [600, 300, 151]
            && sum("parts_out") > 0
    });
}
