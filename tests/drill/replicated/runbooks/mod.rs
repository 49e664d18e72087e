//! The manual's runbook, word for word, where each statement may reach another replica.

mod site;

use self::site::{Route, Site, TABLE, statements};
use super::keeper::{await_answer, await_writable};

const ROUTES: [Route; 3] = [Route::InTurn, Route::CopyOnTheLaggard, Route::RestOnTheLaggard];
const ROWS: u64 = 100;
const THROW_IF: i32 = 395;
const UNFINISHED: i32 = 341;

#[test]
fn replacing_a_table_loses_no_row_on_replicas_that_lag() {
    let site = Site::start();
    let uuid = || site.shard.query("SELECT uuid FROM system.tables WHERE name = 'events'");
    let mut end = 0;
    let mut insert = || {
        site.insert(end..end + ROWS);
        end += ROWS;
        end
    };
    for route in ROUTES {
        insert();
        site.act("/flush");
        site.shard.sync(TABLE);
        site.laggard().query("SYSTEM STOP FETCHES");
        let stored = insert();
        ["/flush", "/pause"].iter().for_each(|route| site.act(route));
        assert!(site.laggard().query_u64(&format!("SELECT count() FROM {}", TABLE)) < stored);
        site.shard.replicas[0].sync(TABLE);
        let end = insert();

        // One replica lacks the latest rows, and weir holds newer ones.
        let before = uuid();
        site.run(&statements(), route).unwrap();
        assert_ne!(uuid(), before);
        site.assert_exact(stored, route);
        site.act("/resume");
        // The new table still stops repeats, and still feeds the view.
        site.insert(0..end);
        site.act("/flush");
        site.assert_exact(end, route);
    }
}

/// This shows that the lag in these tests is enough to lose rows.
#[test]
fn without_its_waits_and_checks_the_runbook_loses_rows() {
    let site = Site::start();
    site.shard.query(&site.insert_sql(0..ROWS));
    site.assert_exact(ROWS, "before");
    for statement in statements() {
        if !statement.contains("throwIf") && !statement.contains("mutations_sync") {
            site.shard.on_each("SYSTEM STOP FETCHES");
            site.send(&statement, Route::RestOnTheLaggard).unwrap();
        }
    }
    assert_eq!(site.laggard().query_u64("SELECT count() FROM events"), 0);
}

#[test]
fn replacing_a_table_stops_before_it_could_lose_rows() {
    let (site, statements) = (Site::start(), statements());
    let drop_spare = statements.last().unwrap();
    let copy = statements.iter().position(|statement| statement.starts_with("INSERT")).unwrap();
    let (until_copied, rest) = statements.split_at(copy + 1);
    let send_all = |statements: &[String]| {
        let sent = statements.iter().try_for_each(|sql| site.send(sql, Route::InTurn));
        sent.map_err(|error| error.code)
    };
    site.shard.query(&site.insert_sql(0..ROWS));

    let mut unreplicated = statements.clone();
    unreplicated[0] += " ENGINE = MergeTree PARTITION BY toYYYYMMDD(day) ORDER BY day";
    assert_eq!(send_all(&unreplicated), Err(THROW_IF));
    site.shard.query(drop_spare);
    site.assert_exact(ROWS, "a spare table that is not replicated");

    send_all(until_copied).unwrap();
    site.shard.query(&site.insert_sql(ROWS..2 * ROWS));
    site.shard.sync(TABLE);
    assert_eq!(send_all(rest), Err(THROW_IF));
    site.shard.query(drop_spare);
    site.assert_exact(2 * ROWS, "a writer that was not paused");

    send_all(&statements[..copy]).unwrap();
    site.laggard().kill();
    let inactive = "SELECT max(active_replicas) FROM system.replicas";
    await_answer(&site.shard.replicas[0], inactive, "2");
    assert_eq!(send_all(&statements[copy..]), Err(UNFINISHED));
    site.laggard().restart();
    await_writable(site.laggard());
    site.shard.query(drop_spare);
    site.assert_exact(2 * ROWS, "a replica that is down");

    send_all(&statements).unwrap();
    site.assert_exact(2 * ROWS, "a new start from the top");
}
