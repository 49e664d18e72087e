//! The table changes behind weir's back, after rows were acknowledged.

use std::ops::Range;

use weir_testbed::{Weir, wait_until};

use crate::common::*;
use crate::sender::Sender;

with_and_without_a_key!(
    rows_are_held_until_the_table_takes_them_again,
    columns_are_added_while_rows_flow,
    rows_follow_the_name_through_an_exchange,
);

fn rows_are_held_until_the_table_takes_them_again(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[HOLD_BATCHES, key]);
    let changes = [
        ("DROP TABLE t SYNC", &*create("t")),
        ("ALTER TABLE t RENAME COLUMN s TO z", "ALTER TABLE t RENAME COLUMN z TO s"),
    ];
    let mut end = 0;
    for (change, remedy) in changes {
        insert(&weir, end..end + 10);
        bed.server.query(change);
        // A read prompts delivery, and does not wait for rows that are held.
        execute(&weir, "SELECT 't' AS t FROM system.one");
        await_held(&weir);
        weir.restart();
        await_held(&weir);
        execute(&weir, remedy);
        await_drained(&weir);
        end += 10;
        bed.assert_table_holds("t", 0..end);
    }
    assert!(!weir.log().contains("dead letter"));
}

fn await_held(weir: &Weir) {
    wait_until("rows to be held", || gauge(weir, "delivery_trouble") == 2);
}

fn columns_are_added_while_rows_flow(key: &str) {
    let bed = Bed::new();
    let weir = bed.weir(&[BRISK, key]);
    let sender = Sender::start(vec![weir.http_port()], 0);
    let await_rows = || {
        let next = format!("SELECT count() FROM t WHERE id >= {}", sender.ids().end);
        wait_until("rows to flow", || bed.server.query_u64(&next) > 0);
    };
    await_rows();
    bed.server.query("ALTER TABLE t ADD COLUMN twice UInt64 DEFAULT id * 2 FIRST");
    await_rows();
    execute(&weir, "ALTER TABLE t ADD COLUMN five UInt8 DEFAULT 5 AFTER id");
    await_rows();
    let ids = sender.finish();
    weir.flush();
    bed.assert_holds(ids);
    assert_eq!(bed.server.query_u64("SELECT countIf(twice != id * 2 OR five != 5) FROM t"), 0);
}

fn rows_follow_the_name_through_an_exchange(key: &str) {
    const EXCHANGE: &str = "EXCHANGE TABLES shop.t AND shop.spare";
    let bed = Bed::new();
    // In chdb-core, the tables of `default` have no UUID.
    for statement in ["CREATE DATABASE shop", &create("shop.t"), &create("shop.spare")] {
        bed.server.query(statement);
    }
    let weir = bed.weir(&[BRISK, &key.replace("default", "shop")]);
    let insert = |ids: Range<u64>| {
        let request = insert_request(ids).param("database", "shop");
        weir.send(&request).into_result().expect("no acknowledgement");
    };
    // This INSERT is open when the names change, so it writes to the old table and succeeds.
    let trap = bed.link.trap(&[MARK]);
    insert(0..10);
    let rows = trap.wait();
    bed.server.query(EXCHANGE);
    rows.forward();
    weir.flush();
    bed.assert_table_holds("shop.spare", 0..10);
    bed.assert_table_holds("shop.t", 0..10);

    bed.server.query(&format!("INSERT INTO shop.spare VALUES (10, '{MARK}')"));
    insert(11..12);
    execute(&weir, EXCHANGE);
    bed.assert_table_holds("shop.spare", (0..10).chain([11]));
    // The table now has 10, which weir has never seen, and lacks 11, which weir has.
    insert(if key == KEYED { 10..13 } else { 11..13 });
    weir.flush();
    bed.assert_table_holds("shop.t", 0..13);
}
