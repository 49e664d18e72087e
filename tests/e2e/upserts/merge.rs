//! A column that a row leaves out keeps its stored value.

use weir_testbed::{Redis, Weir};

use super::{DELETED, MERGE, PROFILES, Rig, json, section};
use crate::commands::execute;
use crate::common::WEIR;

#[test]
fn the_result_is_the_same_in_one_batch_and_in_many() {
    let columns = "(id UInt64, name String DEFAULT 'new', score Nullable(Int32) DEFAULT 7, \
        greeting String DEFAULT concat('hi ', name), tags Array(String), n Nested(a UInt8, b String), \
        raw String EPHEMERAL '', size UInt8 MATERIALIZED length(raw), letters UInt8 MATERIALIZED length(name), \
        gone UInt8) ENGINE = MergeTree ORDER BY name";
    let rig = Rig::new(&[("t", columns)], &section("t", &[MERGE, DELETED]));
    let changes = [
        json(
            r#"{"id":1,"name":"ann","tags":["x"],"n.a":[1],"n.b":["b"]} {"id":2} {"id":3,"score":1,"name":"cy"}"#,
        ),
        "INSERT INTO t (id, raw) VALUES (1, 'four')".into(),
        json(
            r#"{"id":1,"name":"annie"} {"id":2,"score":null} {"id":3,"gone":1} {"id":4,"name":"dee"}"#,
        ),
        "INSERT INTO t (id, tags) VALUES (2, ['y']), (3, ['z'])".into(),
        json(r#"{"id":4,"name":null,"score":0}"#),
    ];
    let wanted = "1 annie 7 hi ann ['x'] [1] 4 5; 2 new \\N hi new ['y'] [] 0 3; \
                  3 new 7 hi new ['z'] [] 0 3; 4 new 0 hi dee [] [] 0 3";
    for per_batch in [1, changes.len()] {
        execute(&rig.weir, "TRUNCATE TABLE t");
        changes
            .chunks(per_batch)
            .for_each(|batch| rig.deliver(&Vec::from_iter(batch.iter().map(String::as_str))));
        let read = "SELECT id, name, score, greeting, tags, n.a, size, letters FROM t ORDER BY id";
        assert_eq!(rig.query(read), wanted, "{per_batch} in a batch");
    }
}

#[test]
fn rows_of_hundreds_of_shapes_merge_and_make_one_part() {
    let columns = String::from_iter((0..9).map(|at| format!(", c{at} UInt16 DEFAULT {at}")));
    let rig = Rig::new(
        &[("t", &format!("(id UInt16{columns}) ENGINE = MergeTree ORDER BY id"))],
        &section("t", &[MERGE]),
    );
    // The bits of a row's id say which columns it gives.
    let rows = |wanted: u16, value: u16| {
        let fields = |id: u16| {
            String::from_iter(
                (0..9).filter(|at| id >> at & 1 == wanted).map(|at| format!(r#","c{at}":{value}"#)),
            )
        };
        json(&String::from_iter((0..512).map(|id| format!(r#"{{"id":{id}{}}}"#, fields(id)))))
    };
    rig.deliver(&[&rows(1, 100)]);
    assert_eq!(
        rig.query("SELECT count(), countIf(c3 = if(bitTest(id, 3), 100, 3)) FROM t"),
        "512 512"
    );
    assert_eq!(rig.weir.metric("weir_blocks_total", &[]), 1);
    rig.deliver(&[&rows(0, 200)]);
    let right = Vec::from_iter((0..9).map(|at| format!("c{at} = if(bitTest(id, {at}), 100, 200)")))
        .join(" AND ");
    assert_eq!(rig.query(&format!("SELECT count(), countIf({right}) FROM t")), "512 512");
}

#[test]
fn a_change_that_the_table_refuses_costs_neither_the_stored_row_nor_the_other_changes() {
    let columns = "(id UInt64, name String, score Nullable(Int32), n Nested(a UInt8, b UInt8), \
        CONSTRAINT fits CHECK ifNull(score, 0) <= length(name)) ENGINE = MergeTree ORDER BY id";
    let rig = Rig::new(&[("t", columns)], &section("t", &[MERGE]));
    rig.deliver(&[&json(r#"{"id":1,"name":"abc"} {"id":2,"name":"de","n.a":[1],"n.b":[2]}"#)]);
    rig.deliver(&[
        &json(r#"{"id":1,"score":3} {"id":1,"name":"a"} {"id":2,"score":9}"#),
        "INSERT INTO t (id, n.a) VALUES (2, [1, 2])",
    ]);
    assert_eq!(rig.rows(), r"1 abc 3; 2 de \N");
    assert_eq!(["stored", "dead_lettered"].map(|outcome| rig.counted(outcome)), [3, 3]);
}

#[test]
fn two_instances_that_merge_different_columns_lose_neither() {
    let redis = Redis::start();
    let rig = Rig::new(&[("t", PROFILES)], &(redis.weir_config() + &section("t", &[MERGE])));
    let other = Weir::start(WEIR, &rig.toml);
    std::thread::scope(|scope| {
        for (weir, column) in [(&rig.weir, "score"), (&other, "rev")] {
            scope.spawn(move || {
                for round in 1..=4 {
                    let rows = String::from_iter(
                        (0..round * 5).map(|id| format!(r#"{{"id":{id},"{column}":{round}}}"#)),
                    );
                    execute(weir, &json(&rows));
                    weir.flush();
                }
            });
        }
    });
    assert_eq!(rig.query("SELECT count(), countIf(score = 4 AND rev = 4) FROM t"), "20 20");
}

#[test]
fn partial_rows_in_the_journal_are_merged_after_the_rule_is_gone() {
    let rig = Rig::of_profiles(&[MERGE, DELETED]);
    rig.deliver(&[&json(r#"{"id":1,"name":"a"} {"id":2}"#)]);
    execute(&rig.weir, &json(r#"{"id":1,"score":1} {"id":2,"gone":1}"#));
    rig.weir.edit_config(&[MERGE, DELETED].concat(), super::REPLACE);
    rig.weir.restart();
    rig.weir.flush();
    assert_eq!(rig.rows(), "1 a 1");
    execute(&rig.weir, &json(r#"{"id":1,"score":2}"#));
    rig.weir.edit_config(super::REPLACE, MERGE);
    assert!(rig.weir.reload());
    rig.deliver(&[&json(r#"{"id":1,"rev":3}"#)]);
    assert_eq!(rig.rows(), "1 new 2");
}
