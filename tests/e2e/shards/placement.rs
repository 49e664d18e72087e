//! Which shard a row lands on, with the `Distributed` engine as the oracle.

use weir_testbed::http::Request;

use super::{ROWS, Site, TWO, insert};

const COLUMNS: &str = "id UInt64, small Int8, wide Int64, name String, code FixedString(4), uuid UUID, \
                       day Date, at DateTime, tag LowCardinality(String)";
const VALUES: &str = "number * 7919 AS id, toInt8(number * 37) AS small, toInt64(cityHash64(number)) AS wide, \
    repeat(hex(number), number % 40) AS name, substring(hex(sipHash64(number)), 1, 4)::FixedString(4) AS code, \
    reinterpretAsUUID(sipHash128(number)) AS uuid, toDate('2027-01-01') + number AS day, \
    toDateTime('2027-01-01 00:00:00') + number * 9973 AS at, toLowCardinality(toString(number % 9)) AS tag";

const KEYS: [&str; 22] = [
    "id",
    "small",
    "wide",
    "id % 5",
    "small % 5",
    "intDiv(id, 1000)",
    "toYYYYMM(day)",
    "toYYYYMMDD(at)",
    "cityHash64(id)",
    "cityHash64(small)",
    "cityHash64(name)",
    "cityHash64(uuid)",
    "cityHash64(tag, wide, code)",
    "intHash64(small)",
    "sipHash64(name)",
    "sipHash64(wide)",
    "xxHash64(name)",
    "xxHash64(uuid)",
    // The server computes these.
    "murmurHash3_32(name)",
    "javaHash(name)",
    "halfMD5(tag) + doubled",
    "jumpConsistentHash(id, 6)",
];

#[test]
fn each_row_lands_where_the_server_would_put_it() {
    let site = Site::new("placed", &[(1, &[0]), (3, &[1]), (2, &[2])]);
    let definition = format!(
        "({COLUMNS}, doubled UInt64 DEFAULT id * 2, way UInt8) ENGINE MergeTree ORDER BY id"
    );
    site.on_each(&format!("CREATE TABLE DB.t {definition}"));
    let weir = site.weir("");
    for (number, key) in KEYS.iter().enumerate() {
        site.on(
            0,
            &format!("CREATE TABLE DB.all_{number} AS DB.t ENGINE Distributed(DB, DB, t, {key})"),
        );
        let request = |way: usize| {
            let rows = format!(
                "SELECT {VALUES}, toUInt8({way}) AS way FROM numbers(120) FORMAT JSONEachRow"
            );
            let query = format!("INSERT INTO DB.all_{number} FORMAT JSONEachRow");
            let settings = [("query", &*site.text(&query)), ("distributed_foreground_insert", "1")];
            Request::post("/").params(&settings).body(site.servers[0].query_bytes(&rows))
        };
        site.servers[0].send(&request(2 * number)).into_result().expect(key);
        weir.send(&request(2 * number + 1)).into_result().expect(key);
    }
    weir.flush();
    assert_eq!(weir.metric("weir_unbatched_inserts_total", &[]), 0);
    for (number, key) in KEYS.iter().enumerate() {
        let held = |way| {
            site.on_each(&format!(
                "SELECT count(), sum(cityHash64(id, doubled)) FROM DB.t WHERE way = {way}"
            ))
        };
        assert_eq!(held(2 * number + 1), held(2 * number), "{key}");
    }
    // All of weir's rows came in one part for each shard.
    assert_eq!(weir.metric("weir_blocks_total", &[]), 3);
}

#[test]
fn under_rand_the_weights_count_and_a_retry_is_dropped() {
    let definition = format!("{ROWS} SETTINGS non_replicated_deduplication_window = 1000");
    let site =
        Site::with_table("random", &[(1, &[0]), (0, &[1]), (4, &[2])], &definition, "rand()");
    let weir = site.weir("");
    for _ in 0..2 {
        for number in 0..100 {
            let token = if number % 2 == 0 { format!("t{number}") } else { String::new() };
            let request = Request::post("/").param("insert_deduplication_token", &token);
            weir.send(&request.body(site.text(&insert("all", [number, 100 + number]))))
                .into_result()
                .unwrap();
        }
        weir.flush();
    }
    assert_eq!(site.counts(), "200:200");
    let [first, second, third] =
        site.on_each("SELECT count() FROM DB.t").map(|rows| rows.parse::<u64>().unwrap());
    assert!(first > 0 && second == 0 && third > 2 * first, "{first}, {second}, {third}");
}

#[test]
fn the_parts_of_one_insert_are_not_taken_for_repeats_of_each_other() {
    let definition = format!("{ROWS} SETTINGS non_replicated_deduplication_window = 1000");
    let (site, redis) =
        (Site::with_table("parted", TWO, &definition, "id"), weir_testbed::Redis::start());
    let request = Request::post("/")
        .param("insert_deduplication_token", "one")
        .body(site.text(&insert("all", 0..4)));
    for weir in &[site.weir(&redis.weir_config()), site.weir(&redis.weir_config())] {
        weir.send(&request).into_result().unwrap();
        weir.flush();
        assert_eq!(site.on_each("SELECT id FROM DB.t ORDER BY id"), ["0 2", "1 3", ""]);
    }
}

#[test]
fn the_defaults_of_the_distributed_table_count() {
    let site = Site::new("defaults", TWO);
    site.on_each(
        "CREATE TABLE DB.t (id UInt64, lot UInt32 DEFAULT rand(), note String DEFAULT 'local', \
         more String DEFAULT 'own') ENGINE MergeTree ORDER BY id",
    );
    site.on(
        0,
        "CREATE TABLE DB.all (id UInt64, lot UInt32 DEFAULT rand(), note String DEFAULT concat('n', toString(id))) \
         ENGINE Distributed(DB, DB, t, lot)",
    );
    let weir = site.weir(super::KEY_ON_FRONT);
    let rows = String::from_iter((0..20).map(|id| format!("{{\"id\": {id}}}")));
    site.execute(&weir, &format!("INSERT INTO DB.all FORMAT JSONEachRow {rows}"));
    site.execute(&weir, "INSERT INTO DB.all (id) VALUES (20), (21), (22), (23)");
    weir.flush();
    let right = "lot % 2 = _shard_num - 1 AND note = concat('n', toString(id))";
    assert_eq!(site.on(0, &format!("SELECT count(), countIf({right}) FROM DB.all")), "24:24");
    assert_eq!(site.on_each("SELECT countIf(more != 'own') FROM DB.t"), ["0"; 3]);
}

#[test]
fn what_weir_cannot_write_past_the_front_is_passed_through_or_refused() {
    let site = Site::with_table("unfit", TWO, ROWS, "id");
    site.on(
        0,
        "CREATE MATERIALIZED VIEW DB.seen ENGINE MergeTree ORDER BY id AS SELECT id FROM DB.all",
    );
    let plain = site.weir("");
    site.execute(&plain, &insert("all", 0..4));
    assert_eq!(site.on(0, "SELECT count() FROM DB.seen"), "4");
    let keyed = site.weir(super::KEY_ON_LOCAL);
    assert!(
        site.refusal(&keyed, &insert("all", 4..8))
            .contains("a view reads from the Distributed table")
    );

    site.execute(&keyed, "DROP TABLE DB.seen");
    let picked = "INSERT INTO DB.all SETTINGS insert_shard_id = 2 VALUES (8, 1)";
    assert!(site.refusal(&keyed, picked).contains("insert_shard_id"));
    site.define(&[(1, &[0, 1])]);
    site.execute(&keyed, "SYSTEM RELOAD CONFIG");
    assert!(site.refusal(&keyed, &insert("all", 4..8)).contains("is not replicated"));
}
