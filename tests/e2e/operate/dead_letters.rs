//! Replaying and dropping dead letters while weir runs.

use std::fs;

use weir_testbed::http::Request;

use super::rig::{PLAIN, Rig, WINDOW};

#[test]
fn a_replayed_letter_is_journaled_and_stored_once() {
    let rig = Rig::start("letters", "[tables.'DB.t']\nkey = ['id']\n");
    for table in ["t", "u"] {
        let columns = "(id UInt64, ver UInt32, note String, CONSTRAINT c CHECK note != 'bad')";
        rig.sql(&format!("CREATE TABLE DB.{table} {columns} {PLAIN} {WINDOW}"));
        let directory =
            rig.weir.data_dir().join("tables").join(rig.name(table)).join("dead-letters");
        let route = |action: &str, id: &str| {
            Request::post(&format!("/dead-letters/{action}"))
                .params(&[("table", &rig.name(table)), ("id", id)])
        };
        let newest = || {
            rig.weir.flush();
            let drops = rig.json(&Request::get("/drops").param("table", &rig.name(table)));
            drops[0]["letter"].as_str().unwrap().to_owned()
        };
        rig.insert(table, "", "1,1,a\n2,1,bad\n");
        let first = newest();
        assert_eq!(rig.json(&route("replay", &first))["rows"], 1);
        let id = newest();
        assert_ne!(id, first, "a row that fails again is a new letter");
        rig.insert(table, "", "3,1,bad\n");
        assert_eq!(rig.json(&route("drop", &newest()))["rows"], 1);
        assert_eq!(rig.metric("weir_dead_letters", table, &[]), 1);
        for missing in [&*first, "../journal/control"] {
            assert_eq!(rig.weir.admin(&route("drop", missing)).status, 404);
        }

        // A crash after the rows were journaled, and before the letter was deleted.
        rig.sql(&format!("ALTER TABLE DB.{table} DROP CONSTRAINT c"));
        let file = directory.join(format!("{id}.letter"));
        let content = fs::read(&file).unwrap();
        rig.json(&route("replay", &id));
        rig.weir.kill();
        fs::write(&file, content).unwrap();
        rig.weir.restart();
        rig.weir.flush();
        assert_eq!(rig.ids(table), "1 2");
        rig.json(&route("replay", &id));
        rig.weir.flush();
        assert_eq!((rig.ids(table), rig.books(table)), ("1 2".into(), [2, 1, 1, 0, 0, 0]));
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }
    assert_eq!(rig.weir.admin(&Request::post("/dead-letters/replay")).status, 400);
}
