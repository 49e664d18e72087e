//! SIGHUP.

use serde_json::json;
use weir_testbed::http::Request;
use weir_testbed::wait_until;

use super::rig::{COLUMNS, PLAIN, Rig, troubles};

#[test]
fn a_reload_takes_table_settings_and_names_what_it_cannot() {
    let rig = Rig::start("reload", "[limits]\nmax_tables = 9\n");
    rig.sql(&format!("CREATE TABLE DB.t {COLUMNS} {PLAIN}"));
    rig.insert("t", "", "1,1,a\n");

    rig.weir.edit_config("max_delay = \"10m\"", "max_dealy = '10ms'");
    assert!(!rig.weir.reload());
    let status = rig.status();
    assert_eq!(troubles(&status), ["reload_failed"]);
    assert!(
        status["troubles"][0]["message"].as_str().unwrap().contains("did you mean `max_delay`")
    );
    assert_eq!((rig.weir.metric("weir_config_reload_ok", &[]), rig.ids("t")), (0, "".into()));

    rig.weir.edit_config("max_dealy", "journal_quota = '1GiB'\nmax_delay");
    rig.weir.edit_config("max_tables = 9", "max_tables = 8");
    assert!(rig.weir.reload());
    wait_until("the shorter delay to deliver", || rig.ids("t") == "1");
    let named = format!("journal_quota of {}, limits.max_tables", rig.name("t"));
    assert!(rig.weir.log().contains(&format!("need a restart: {named}")));
    assert_eq!(troubles(&rig.status()), ["restart_needed"]);
    assert_eq!(rig.weir.metric("weir_config_reload_ok", &[]), 1);
}

#[test]
fn a_key_can_be_added_changed_and_removed() {
    let rig = Rig::start("rekey", "[tables.'DB.t']\n# none\n");
    rig.sql(&format!("CREATE TABLE DB.t (id UInt64, ver UInt32 DEFAULT 1, note String) {PLAIN}"));
    let without_ver = |csv| {
        let query = format!("INSERT INTO {} (id, note) FORMAT CSV", rig.name("t"));
        rig.weir.send(&Request::post("/").param("query", &query).body(csv)).into_result().unwrap();
    };
    without_ver("1,a\n");
    rig.weir.edit_config("# none", "key = ['id', 'vre']");
    assert!(!rig.weir.reload(), "a misspelled column is refused");
    rig.weir.edit_config("'vre'", "'ver'");
    assert!(rig.weir.reload());
    without_ver("1,a\n2,b\n");
    rig.insert("t", "", "2,2,b\n");
    rig.weir.flush();
    assert_eq!((rig.ids("t"), &rig.table("t")["key"]), ("1 2 2".into(), &json!(["id", "ver"])));

    rig.act("/pause", "t");
    rig.insert("t", "", "1,1,a\n3,1,c\n");
    rig.weir.edit_config("['id', 'ver']", "['id', 'note']");
    assert!(rig.weir.reload());
    rig.insert("t", "", "3,1,c\n3,1,other\n");
    rig.act("/resume", "t");
    rig.weir.flush();
    assert_eq!(rig.ids("t"), "1 2 2 3 3");

    rig.weir.edit_config("key = ['id', 'note']", "# none");
    assert!(rig.weir.reload());
    rig.act("/pause", "t");
    without_ver("1,a\n");

    // A paused backlog cannot be delivered first, and this row lacks a column of the new key.
    rig.weir.edit_config("# none", "key = ['ver']");
    assert!(rig.weir.reload());
    rig.act("/resume", "t");
    wait_until("the row to be held", || troubles(&rig.table("t")) == ["held"]);
    rig.weir.edit_config("key = ['ver']", "");
    assert!(rig.weir.reload());
    rig.weir.flush();
    assert_eq!((rig.ids("t"), rig.books("t")), ("1 1 2 2 3 3".into(), [9, 6, 3, 0, 0, 0]));
}
