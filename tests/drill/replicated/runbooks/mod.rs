//! The manual's runbooks, word for word, where each statement may reach another replica.

mod site;

use self::site::{PARTITION, Route, Runbook, Site, TABLE, VIEWS};
use super::keeper::{await_answer, await_writable};

const ROUTES: [Route; 3] = [Route::InTurn, Route::CopyOnTheLaggard, Route::RestOnTheLaggard];
const ROWS: u64 = 100;
const THROW_IF: i32 = 395;
const UNFINISHED: i32 = 341;

#[test]
fn replacing_a_table_loses_no_row_on_replicas_that_lag() {
    let uuid =
        |site: &Site| site.shard.query("SELECT uuid FROM system.tables WHERE name = 'events'");
    follow_by_each_route(TABLE, |site, follow| {
        let before = uuid(site);
        follow();
        assert_ne!(uuid(site), before);
    });
}

#[test]
fn replacing_a_partition_removes_only_duplicates_on_replicas_that_lag() {
    follow_by_each_route(PARTITION, |site, follow| {
        // The partition is copied onto itself past the view, which so stays right.
        site.shard.query("CREATE TABLE twins AS events");
        site.shard.query("INSERT INTO twins SELECT * FROM events WHERE id < 10");
        site.shard.query("ALTER TABLE events ATTACH PARTITION 20250301 FROM twins");
        site.shard.query("DROP TABLE twins SYNC");
        assert_eq!(site.shard.query("SELECT count() - uniqExact(id) FROM events"), "5");
        follow();
    });
}

#[test]
fn recomputing_a_view_makes_it_exact_on_replicas_that_lag() {
    follow_by_each_route(VIEWS, |site, follow| {
        site.shard
            .query("INSERT INTO totals SETTINGS insert_deduplicate = 0 VALUES ('2025-03-01', 7)");
        follow();
    });
}

/// `around` gives the runbook something to mend, and calls its second argument to follow it. One
/// replica lacks the latest rows then, and weir holds newer ones.
fn follow_by_each_route(runbook: Runbook, around: impl Fn(&Site, &dyn Fn())) {
    let site = Site::start(runbook);
    let mut end = 0;
    let mut insert = || {
        site.insert(end..end + ROWS);
        end += ROWS;
        end
    };
    for route in ROUTES {
        insert();
        site.act("/flush");
        site.shard.sync(site.table);
        site.laggard().query("SYSTEM STOP FETCHES");
        let stored = insert();
        ["/flush", "/pause"].iter().for_each(|route| site.act(route));
        assert!(site.laggard().query_u64(&format!("SELECT count() FROM {}", site.table)) < stored);
        site.shard.replicas[0].sync(site.table);
        let end = insert();

        around(&site, &|| site.run(&runbook.statements(), route).unwrap());
        site.assert_exact(stored, route);
        site.act("/resume");
        // The new table or partition still stops repeats, and still feeds the view.
        site.insert(0..end);
        site.act("/flush");
        site.assert_exact(end, route);
    }
}

/// This shows that the lag in these tests is enough to lose rows.
#[test]
fn without_its_waits_and_checks_a_runbook_empties_the_partition() {
    let site = Site::start(PARTITION);
    site.shard.query(&site.insert_sql(0..ROWS));
    site.assert_exact(ROWS, "before");
    for statement in PARTITION.statements() {
        if !statement.contains("throwIf") && !statement.contains("mutations_sync") {
            site.shard.on_each("SYSTEM STOP FETCHES");
            site.send(&statement, Route::RestOnTheLaggard).unwrap();
        }
    }
    site.shard.on_each("SYSTEM START FETCHES");
    assert_eq!(site.contents().map(|[rows, ..]| rows), [ROWS / 2; 3]);
}

#[test]
fn replacing_a_table_stops_before_it_could_lose_rows() {
    stops_before_it_could_lose_rows(TABLE);
}

#[test]
fn replacing_a_partition_stops_before_it_could_lose_rows() {
    stops_before_it_could_lose_rows(PARTITION);
}

#[test]
fn recomputing_a_view_stops_before_it_could_lose_rows() {
    stops_before_it_could_lose_rows(VIEWS);
}

fn stops_before_it_could_lose_rows(runbook: Runbook) {
    let (site, statements) = (Site::start(runbook), runbook.statements());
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
    site.shard.sync(site.table);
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
