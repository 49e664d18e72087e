//! `dedup = "shadow"`, and the ways into and out of it.

use serde_json::json;
use weir_testbed::Redis;
use weir_testbed::http::Request;

use super::rig::{COLUMNS, MARK, PLAIN, Rig, WINDOW};

#[test]
fn shadow_mode_forwards_each_row_and_counts_what_enforcing_drops() {
    let redis = Redis::start();
    let table = |name, mode| {
        format!("[tables.'DB.{name}']\nkey = ['id']\nversion = 'ver'\ndedup = '{mode}'\n")
    };
    let rig = Rig::start(
        "shadow",
        &[redis.weir_config(), table("s", "shadow"), table("e", "enforce")].concat(),
    );
    for table in ["s", "e"] {
        rig.sql(&format!("CREATE TABLE DB.{table} {COLUMNS} {PLAIN} {WINDOW}"));
        rig.insert(table, "a", "1,5,a\n2,5,b\n3,5,c\n3,5,c\n4,5,d\n4,5,other\n4,5,d\n");
        rig.weir.flush();
        rig.insert(table, "b", "1,5,a\n2,4,old\n3,5,other\n5,1,e\n");
        rig.weir.flush();
    }
    assert_eq!((rig.books("e"), rig.ids("e")), ([11, 5, 3, 1, 2, 0], "1 2 3 4 5".into()));
    assert_eq!(
        (rig.books("s"), rig.ids("s")),
        ([11, 11, 0, 0, 0, 0], "1 1 2 2 3 3 3 4 4 4 5".into())
    );
    let counts =
        |unchecked| json!({"duplicate": 3, "stale": 1, "conflict": 2, "unchecked": unchecked});
    assert_eq!(
        (&rig.table("s")["mode"], &rig.table("s")["shadow"]),
        (&json!("shadow"), &counts(0))
    );
    assert_eq!(rig.metric("weir_shadow_rows_total", "s", &[("verdict", "duplicate")]), 3);
    let [mut watched, mut dropped] = ["s", "e"].map(|table| rig.drops(table));
    [&mut watched, &mut dropped].into_iter().for_each(|lines| lines.sort());
    assert_eq!(watched, dropped);
    assert_eq!(rig.json(&Request::get("/drops").param("table", &rig.name("s")))[0]["shadow"], true);

    // ClickHouse would have dropped this one, so weir does.
    rig.insert("s", "b", "1,5,a\n2,4,old\n3,5,other\n5,1,e\n");
    rig.weir.flush();
    redis.kill();
    rig.insert("s", "c", "1,5,a\n");
    rig.weir.flush();
    assert_eq!((rig.books("s"), &rig.table("s")["shadow"]), ([16, 12, 4, 0, 0, 0], &counts(1)));
}

#[test]
fn switching_modes_with_rows_of_unknown_outcome_stores_none_twice() {
    let rig = Rig::start("switch", "[tables.'DB.t']\nkey = ['id']\ndedup = 'enforce'\n");
    rig.sql(&format!("CREATE TABLE DB.t {COLUMNS} {PLAIN} {WINDOW}"));
    rig.insert("t", "", &format!("1,1,{MARK}\n"));
    rig.crash_after_storing("t", "1");
    rig.weir.edit_config("'enforce'", "'shadow'");
    rig.weir.restart();
    rig.weir.flush();
    assert_eq!(rig.ids("t"), "1");

    rig.insert("t", "", &format!("2,1,{MARK}\n"));
    rig.crash_after_storing("t", "1 2");
    rig.weir.edit_config("'shadow'", "'enforce'");
    rig.weir.restart();
    rig.insert("t", "", &format!("2,1,{MARK}\n3,1,c\n"));
    rig.weir.flush();
    assert_eq!(rig.ids("t"), "1 2 3");

    // Each row goes by the mode that it was acknowledged in, also after a restart.
    rig.act("/pause", "t");
    rig.insert("t", "x", "3,1,c\n");
    rig.weir.edit_config("'enforce'", "'shadow'");
    assert!(rig.weir.reload());
    rig.insert("t", "y", "4,1,d\n4,1,d\n");
    rig.weir.restart();
    rig.act("/resume", "t");
    rig.weir.flush();
    assert_eq!((rig.books("t"), rig.ids("t")), ([3, 2, 1, 0, 0, 0], "1 2 3 4 4".into()));
}
