//! What weir shows of the replicas' health, through a fault of Keeper.

use serde_json::Value;
use weir_testbed::http::Request;
use weir_testbed::{Weir, wait_until};

use super::drill::{Drill, Setup, USUAL_WINDOW};
use super::tables::grant_optional_metrics;

#[test]
fn a_stall_of_keeper_shows_in_the_health_and_leaves_the_view_exact() {
    let drill = Drill::start(&Setup { weirs: 1, table_settings: USUAL_WINDOW, ..Setup::default() });
    let weir = &drill.weirs[0];
    grant_optional_metrics(&drill.shard);
    // weir needs two polls under traffic to give a log's pace, and one before a fault to notice
    // the new Keeper session.
    let has_pace = |replica: &Value| replica["tables"][0]["log_days_left"].as_f64() > Some(1.);
    await_health(weir, "the log's pace", |replica| {
        has_pace(replica) && replica["keeper_requests"].is_u64()
    });
    drill.freeze_keeper_at_the_commit();
    drill.assert_exact();
    wait_until("the loss of Keeper's session to be counted", || {
        weir.metric("weir_replica_read_only_episodes_total", &[]) > 0
    });
    let index = drill.shard.query("SELECT log_max_index FROM system.replicas WHERE table = 't'");
    let is_current = |replica: &Value| {
        let table = &replica["tables"][0];
        let used = table["log_used"].as_f64().unwrap_or(0.) * 2_f64.powi(31);
        let counts = [&replica["keeper_requests"], &table["queue"], &table["delay_seconds"]];
        used.round() >= index.parse().unwrap()
            && has_pace(replica)
            && table["read_only"] == false
            && counts.into_iter().chain([&table["parts"]]).all(Value::is_u64)
    };
    await_health(weir, "the log's end", is_current);
}

#[track_caller]
fn await_health(weir: &Weir, what: &str, holds: impl Fn(&Value) -> bool) {
    wait_until(&format!("the health of all three replicas to show {what}"), || {
        let status = weir.admin(&Request::get("/status")).text();
        let status: Value = serde_json::from_str(&status).unwrap();
        status["replicas"].as_array().unwrap().iter().filter(|replica| holds(replica)).count() == 3
    });
}
