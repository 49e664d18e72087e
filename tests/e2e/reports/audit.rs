//! `weir audit` compares the reports with their table.

use serde_json::json;

use super::{PLAIN, Rig};
use crate::commands::{configured, items};

#[test]
fn an_audit_names_the_groups_that_differ_in_the_days_it_covers() {
    let rig = Rig::new(PLAIN);
    let audit = |words: &[&str]| configured(&rig.toml(""), &[&["audit"], words].concat());
    rig.write_around("(today(), 1, 1, 100), (today() - 1, 2, 1, 5), (today() - 41, 3, 2, 7), (today() - 60, 4, 2, 1)");
    let oldest = rig.query("SELECT today() - 60");
    rig.query(&format!("ALTER TABLE pay DROP PARTITION '{oldest}'"));
    audit(&[]).exits(0).says("default.daily equals the table");
    audit(&["--days", "90"]).exits(0).says("1 day of default.daily: history");

    rig.query("INSERT INTO flow VALUES (today() - 41, 3, 0)");
    audit(&[]).exits(0).says("2 days of default.flow: not compared");
    audit(&["--days", "50"]).exits(3).says("credit is 10 and the table gives 7 (+3)");
    audit(&["--partition", &rig.query("SELECT today() - 41")]).exits(3).says("(+3)");

    rig.query("DETACH TABLE credits");
    rig.write_around("(today(), 5, 1, 20)");
    rig.query("ATTACH TABLE credits");
    let found = audit(&["--json"]).exits(3).json();
    let wrong = Vec::from_iter(
        items(&found["tables"][0]["reports"]).iter().filter(|report| report["groups"] != 0),
    );
    let [flow] = wrong[..] else { panic!("{found:#}") };
    let values = json!([{"column": "credit", "report": "100", "table": "120", "by": "-20"}]);
    assert_eq!(
        (&flow["report"], &flow["differences"][0]["values"]),
        (&json!("default.flow"), &values)
    );
}

#[test]
fn floats_may_differ_by_rounding_and_a_monthly_report_covers_the_last_days() {
    let rig = Rig::new(PLAIN);
    rig.query(
        "CREATE MATERIALIZED VIEW monthly ENGINE = SummingMergeTree ORDER BY month AS \
         SELECT toStartOfMonth(day) AS month, sum(amount / 7) AS share FROM pay GROUP BY month",
    );
    for id in 1..8 {
        rig.write_around(&format!("(today() - 13, {id}, 1, {})", 10_u64.pow(id)));
    }
    configured(&rig.toml(""), &["audit"]).exits(0);
    rig.query("INSERT INTO monthly VALUES (toStartOfMonth(today() - 13), 0.5)");
    configured(&rig.toml(""), &["audit"]).exits(3).says("in 1 group");
}
