//! The table changes past weir, and the very next INSERT is read as the server would read it.

use std::time::{Duration, Instant};

use weir_testbed::{Shard, Weir, wait_until};

use super::{TABLES, insert_into, on_server, same_stored, send_block};
use crate::access::wire::Login;
use crate::common::{HOLD_BATCHES, WEIR};
use crate::twins::{Twins, insert, keyed, sql};

#[test]
fn an_insert_is_read_by_the_columns_that_the_table_has_when_it_is_sent() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let row_binary = [&3_u64.to_le_bytes()[..], &5_u32.to_le_bytes(), b"\x01b"].concat();
    let json = |members: &str| format!("{{\"id\":3,{members}}}").into_bytes();
    let cases = [
        ("s String", "ADD COLUMN n UInt32 DEFAULT 9 AFTER id", "RowBinary", row_binary),
        ("a String, b String", "MODIFY COLUMN b String AFTER id", "CSV", b"3,x,y".to_vec()),
        ("s String", "ADD COLUMN extra UInt8", "JSONEachRow", json("\"extra\":4")),
        ("d Decimal(9, 2)", "MODIFY COLUMN d Decimal(18, 4)", "JSONEachRow", json("\"d\":1.2345")),
        ("n UInt8 DEFAULT 1", "MODIFY COLUMN n DEFAULT 2", "JSONEachRow", b"{\"id\":3}".to_vec()),
        (
            "at DateTime",
            "MODIFY COLUMN at DateTime('Asia/Tokyo')",
            "TSV",
            b"3\t2026-01-01 00:00:00".to_vec(),
        ),
    ];
    for (columns, change, format, data) in cases {
        for table in TABLES {
            let definition = format!("(id UInt64, {columns}) ENGINE MergeTree ORDER BY id");
            on_server(&twins, &format!("CREATE OR REPLACE TABLE DB.{table} {definition}"));
            // This opens a batch, and has weir meet the field that will become a column.
            let first = "{\"id\":1,\"extra\":0,\"n\":1}";
            assert_eq!(twins.agree(&insert(table, "JSONEachRow", first)), None);
            on_server(&twins, &format!("ALTER TABLE DB.{table} {change}"));
            assert_eq!(twins.agree(&insert(table, format, data.clone())), None, "{change}");
            assert_eq!(same_stored(&twins, table), 2, "{change}");
            assert_eq!(twins.unsure(table), 0, "{change}");
        }
    }
}

#[test]
fn a_native_client_gets_the_current_header_and_a_new_view_sees_its_user() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let sink = Login::of("sink", "sink-secret");
    for table in TABLES {
        twins.create(table, "(id UInt32, s String) ENGINE MergeTree ORDER BY id");
        let statement = format!("INSERT INTO {table} VALUES");
        send_block(&twins, sink, &statement, 1);
        on_server(&twins, &format!("ALTER TABLE DB.{table} ADD COLUMN n UInt32 DEFAULT 9"));
        send_block(&twins, sink, &statement, 2);
        assert_eq!(same_stored(&twins, table), 2);

        for (id, view) in [(3, "first"), (4, "second")] {
            let view = format!("{table}_{view}");
            on_server(
                &twins,
                &format!(
                    "CREATE MATERIALIZED VIEW DB.{view} ENGINE MergeTree ORDER BY id AS \
                     SELECT id, {} AS who FROM DB.{table}",
                    if id == 3 { "''" } else { "currentUser()" }
                ),
            );
            send_block(&twins, sink, &statement, id);
            assert_eq!(same_stored(&twins, &view), 1);
            send_block(&twins, sink, &statement, id + 10);
            twins.weir.flush();
        }
    }
}

#[test]
fn a_frozen_server_delays_one_reply_and_its_return_is_noticed() {
    let twins = Twins::start("");
    twins.create("u", "(id UInt64, a String, b String) ENGINE MergeTree ORDER BY id");
    let row = |id: u32| insert_into("behind.u FORMAT CSV", format!("{id},x,y"));
    twins.weir.send(&row(0)).into_result().unwrap();
    twins.bed.server.freeze();
    let started = Instant::now();
    (1..=20).for_each(|id| drop(twins.weir.send(&row(id)).into_result().unwrap()));
    assert!(started.elapsed() < Duration::from_secs(8), "{:?}", started.elapsed());
    twins.bed.server.thaw();
    twins.weir.flush();

    on_server(&twins, "ALTER TABLE DB.u MODIFY COLUMN b String AFTER id");
    twins.weir.send(&row(21)).into_result().unwrap();
    let stored = twins.weir.send(&sql("SELECT a, count() FROM behind.u GROUP BY a ORDER BY a"));
    assert_eq!(stored.text(), "x\t21\ny\t1\n");
}

#[test]
fn the_replica_that_is_furthest_with_its_alters_counts() {
    let shard = Shard::start(Duration::from_secs(10));
    shard.query(
        "CREATE TABLE t (id UInt64, a String, b String) ENGINE ReplicatedMergeTree ORDER BY id",
    );
    shard.grant_weir("default.t");
    let weir = Weir::start(WEIR, &[&shard.weir_config(), HOLD_BATCHES].concat());
    let send =
        |id: usize| weir.send(&insert("t", "CSV", format!("{id},x,y"))).into_result().unwrap();
    send(0);
    wait_until("weir to know the replicas", || weir.metric("weir_replica_up", &[]) == 3);
    let places = ["b String AFTER id", "a String AFTER id", "b String AFTER id"];
    for (at, (ahead, place)) in shard.replicas.iter().zip(places).enumerate() {
        weir.flush();
        shard.sync("default.t");
        shard.on_each("SYSTEM STOP REPLICATION QUEUES t");
        ahead.query("SYSTEM START REPLICATION QUEUES t");
        let alter = sql(format!("ALTER TABLE t MODIFY COLUMN {place}"));
        let unawaited = [("alter_sync", "0"), ("distributed_ddl_task_timeout", "0")];
        ahead.send(&alter.params(&unawaited)).into_result().unwrap();
        let second = "SELECT name FROM system.columns WHERE table = 't' AND position = 2";
        wait_until("one replica to be altered", || ahead.query(second) == place[..1]);
        assert_eq!(shard.on_each(second).iter().filter(|name| **name == place[..1]).count(), 1);
        send(at + 1);
        shard.on_each("SYSTEM START REPLICATION QUEUES t");
        shard.sync("default.t");
    }
    weir.flush();
    shard.sync("default.t");
    assert_eq!(shard.query("SELECT a FROM t ORDER BY id"), "x\ny\nx\ny");
}
