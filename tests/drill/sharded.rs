//! Two shards of two replicas under load, of which a replica dies, and then a whole shard.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use weir_testbed::http::Request;
use weir_testbed::{Redis, Sharded, Weir, clickhouse_section, wait_until};

const WEIR: &str = env!("CARGO_BIN_EXE_weir");
const ROWS_PER_INSERT: u64 = 10;
/// Each with its sharding key. `plain` has no key of weir's.
const TABLES: [(&str, &str); 2] = [("keyed", "rand()"), ("plain", "cityHash64(id)")];

fn create(cluster: &Sharded, name: &str, sharding_key: &str) {
    let engine = Sharded::engine("MergeTree", name);
    cluster.on_each(&format!(
        "CREATE TABLE {name} (id UInt64, amount UInt32) ENGINE {engine} ORDER BY id"
    ));
    cluster.on_each(&format!("CREATE TABLE {name}_all AS {name} ENGINE Distributed(main, default, {name}, {sharding_key})"));
    let engine = Sharded::engine("SummingMergeTree", &format!("{name}_totals"));
    cluster.on_each(&format!(
        "CREATE TABLE {name}_totals (lot UInt8, amount UInt64) ENGINE {engine} ORDER BY lot"
    ));
    cluster.on_each(&format!(
        "CREATE MATERIALIZED VIEW {name}_view TO {name}_totals AS \
         SELECT toUInt8(id % 4) AS lot, sum(amount) AS amount FROM {name} GROUP BY lot"
    ));
}

/// Until it is acknowledged, as a sink does.
fn send(weir: &Weir, table: &str, number: u64) {
    let rows = Vec::from_iter(
        (0..ROWS_PER_INSERT).map(|at| format!("({}, 1)", number * ROWS_PER_INSERT + at)),
    );
    let request =
        Request::post("/").param("insert_deduplication_token", &format!("{table}-{number}"));
    let request = request.body(format!("INSERT INTO {table}_all VALUES {}", rows.join(", ")));
    wait_until("an acknowledgement", || request.succeeds(weir.http_port()));
}

#[test]
fn a_dead_replica_and_a_dead_shard_lose_and_repeat_nothing() {
    let (cluster, redis) = (Sharded::start(Duration::from_secs(3)), Redis::start());
    TABLES.iter().for_each(|(name, key)| create(&cluster, name, key));
    let [first, second, third, fourth] = &cluster.replicas;
    let replicas =
        clickhouse_section(&[first, second].map(|it| (it.http_port(), it.native_port())));
    let tables = "[batch]\nmax_delay = '300ms'\n[tables.'default.keyed_all']\nkey = ['id']\n";
    let weir = Weir::start(
        WEIR,
        &format!("{replicas}insert_timeout = '4s'\n{}{tables}", redis.weir_config()),
    );
    let stored = |table: &str, shard: &str| {
        weir.metric(
            "weir_rows_total",
            &[("table", &format!("default.{table}")), ("shard", shard), ("outcome", "stored")],
        )
    };
    let await_flow = |shard: &str| {
        for (table, _) in TABLES {
            let before = stored(table, shard);
            wait_until(&format!("rows of {table} on {shard}"), || {
                stored(table, shard) >= before + 100
            });
        }
    };

    let (sent, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let number = sent.fetch_add(1, Ordering::Relaxed);
                TABLES.iter().for_each(|(table, _)| send(&weir, table, number));
                if number % 5 == 0 {
                    TABLES
                        .iter()
                        .for_each(|(table, _)| send(&weir, table, number.saturating_sub(20)));
                }
                thread::sleep(Duration::from_millis(40));
            }
        });
        let _ending = Ending(&is_over);
        ["main/1", "main/2"].into_iter().for_each(await_flow);
        fourth.kill();
        await_flow("main/1");
        fourth.restart();
        await_flow("main/2");
        [third, fourth].iter().for_each(|replica| replica.kill());
        await_flow("main/1");
        weir.restart();
        thread::scope(|scope| {
            drop([third, fourth].map(|replica| scope.spawn(|| replica.restart())))
        });
        await_flow("main/2");
    });

    let rows = sent.into_inner() * ROWS_PER_INSERT;
    wait_until("a flush", || Request::post("/flush").succeeds(weir.admin_port()));
    cluster.sync();
    for (table, _) in TABLES {
        for pair in [[first, third], [second, fourth]] {
            let sum = |sql: String| pair.iter().map(|replica| replica.query_u64(&sql)).sum::<u64>();
            assert_eq!(sum(format!("SELECT count() FROM {table}")), rows, "{table}");
            assert_eq!(
                sum(format!("SELECT sum(amount) FROM {table}_totals")),
                rows,
                "the view of {table}"
            );
        }
        assert_eq!(first.query_u64(&format!("SELECT uniqExact(id) FROM {table}_all")), rows);
    }
    assert_eq!(
        first.query_u64("SELECT countIf(cityHash64(id) % 2 + 1 != _shard_num) FROM plain_all"),
        0
    );

    // A read goes to any replica, and sees the rows all the same.
    for number in 0..5 {
        send(&weir, "plain", 1_000_000 + number);
        let sql = "SELECT count() FROM plain_all SETTINGS load_balancing = 'random', prefer_localhost_replica = 0";
        let seen = weir.send(&Request::post("/").body(sql)).text();
        assert_eq!(seen.trim(), (rows + (number + 1) * ROWS_PER_INSERT).to_string());
    }
}

/// Stops the sender, also after a panic.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
