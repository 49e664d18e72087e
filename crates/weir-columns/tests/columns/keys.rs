//! Key expressions group and rank rows as the server does.

use std::collections::HashMap;

use fastrand::Rng;
use weir_columns::{Block, Column, KeyExpr};
use weir_testbed::http::Request;
use weir_testbed::{ClickHouse, Version};

use crate::samples::EVERYDAY_ROWS;
use crate::{insert, printed, samples, select};

/// Every row can become a part, and parts are slow to make.
const PARTITIONED_ROWS: usize = 24;

/// `#` stands for each column in turn.
const OF_DATES_AND_TIMES: &str = "#; toDate(#); toDate32(#); toDateTime(#); toDateTime64(#, 1); \
    toYYYYMM(#); toYYYYMMDD(#); toYear(#); toQuarter(#); toMonth(#); toISOYear(#); toISOWeek(#); \
    toDayOfYear(#); toDayOfMonth(#); toDayOfWeek(#); toMonday(#); toStartOfYear(#); \
    toStartOfQuarter(#); toStartOfMonth(#); toStartOfWeek(#); toStartOfWeek(#, 3); \
    toStartOfDay(#); toStartOfInterval(#, INTERVAL 1 DAY); toStartOfInterval(#, INTERVAL 10 DAY); \
    toStartOfInterval(#, INTERVAL 2 WEEK); toStartOfInterval(#, INTERVAL 7 MONTH); \
    toStartOfInterval(#, INTERVAL 3 QUARTER); toStartOfInterval(#, INTERVAL 3 YEAR); \
    date_trunc('month', #); date_trunc('DAY', #); date_trunc('week', #); toInt64(#); \
    CAST(# AS Date); toInt64(toStartOfDay(#)) % 97";
const OF_TIMES: &str = "toYYYYMMDDhhmmss(#); toHour(#); toMinute(#); toSecond(#); \
    toStartOfHour(#); toStartOfMinute(#); toStartOfFiveMinutes(#); toStartOfTenMinutes(#); \
    toStartOfFifteenMinutes(#); toStartOfInterval(#, INTERVAL 1 HOUR); \
    toStartOfInterval(#, INTERVAL 5 HOUR); toStartOfInterval(#, INTERVAL 20 MINUTE); \
    toStartOfInterval(#, INTERVAL 7 MINUTE); toStartOfInterval(#, INTERVAL 30 SECOND); \
    date_trunc('hour', #); toUnixTimestamp(#); toDate(#, 'Asia/Tokyo'); \
    toYYYYMMDD(#, 'America/St_Johns'); toHour(toStartOfDay(#, 'Asia/Kolkata')); \
    toHour(toDateTime(#)); toHour(toDateTime64(#, 3)); toStartOfWeek(#, 1, 'UTC'); \
    toDate(# + INTERVAL 8 HOUR); toHour(CAST(# AS DateTime('Asia/Tokyo'))); \
    toHour(toStartOfInterval(#, INTERVAL 1 MONTH, 'Asia/Tokyo'), 'UTC')";
const OF_INTEGERS: &str = "-#; # + 1; # - 200; # * 1000003; # * #; # + i8; # - u64; \
    toInt64(# / 7 / 4096); intDiv(#, 10); intDiv(#, -3); intDiv(u32, #); intDiv(i16, #); # % 10; \
    # % 100; toInt8(#); toUInt16(#); toInt32(#); toUInt64(#); toDate(#); toDateTime(#); \
    (# % 7) * 5 + 1; -(# - 1)";
const WHOLE_KEYS: &str = "toYYYYMMDD(toDateTime(ms / 1000)); \
    toYYYYMM(toDateTime(intDiv(ms, 1000))); toDate(ms / 1000); toDate(s); toDate(f); \
    toYYYYMMDD(fromUnixTimestamp(s)); toYYYYMMDD(toDateTime(s, 'Asia/Tokyo')); \
    toDate(fromUnixTimestamp64Milli(toInt64(ms))); \
    toHour(fromUnixTimestamp64Micro(s * 1000000, 'Asia/Kolkata')); toUnixTimestamp64Milli(t6); \
    toUnixTimestamp64Second(t3); toDateTime64(ms / 1000, 3); \
    toUnixTimestamp64Milli(toDateTime64(f, 3)) % 10; toYYYYMM(toDateTime64(s, 0, 'UTC')); \
    toStartOfSecond(t3); (toYYYYMM(t), u8 % 4); tuple(d, -i8); toYYYYMMDD(nt); toStartOfHour(nt); \
    `n.x` + 1; intDiv(`n.x`, 5); `low \\`c\\`` % 3; d + 3; t - 3600; toDate(t + 28800); \
    toUInt16(d) % 7; toUInt32(f * 1e-3 + 0.5); intDiv(toUInt32(t), 3600); \
    toYear(t) * 100 + toISOWeek(t); DATE(t); mod(u64, 1000); i64 % -7; tuple()";

fn expand(templates: &str, columns: &str) -> Vec<String> {
    let each = |template: &str| {
        columns.split(' ').map(|name| template.replace('#', name)).collect::<Vec<_>>()
    };
    templates.split("; ").flat_map(each).collect()
}

fn check_zone(zone: &str, more_keys: Vec<String>) {
    let server = ClickHouse::builder().time_zone(zone).start();
    let mut keys =
        [expand(OF_DATES_AND_TIMES, "d d32 t t3"), expand(OF_TIMES, "t t3"), more_keys].concat();
    keys.extend(WHOLE_KEYS.split("; ").map(str::to_owned));
    // Older servers round to a month as a `Date`, which has no hour.
    keys.retain(|key| {
        server.version() == Version::V26_11 || !key.starts_with("toHour(toStartOfInterval(")
    });
    let oracle = Oracle { server: &server, zone, samples: samples::block(zone) };
    oracle.create("samples", |_| true, "ENGINE = Memory");
    insert(&server, "samples", &oracle.samples, &[]);
    if server.version() == Version::V24_8 {
        // It lacks a few of the functions, or their forms for `Date32`.
        let all = keys.len();
        keys.retain(|key| server.try_query(&format!("SELECT {key} FROM samples LIMIT 0")).is_ok());
        assert!(keys.len() > all * 9 / 10, "{} of {all} keys are known", keys.len());
    }
    let faults: Vec<_> = keys
        .iter()
        .filter_map(|key| Some(format!("{key}: {}", oracle.check(key).err()?)))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn keys_agree_in_a_zone_with_summer_time() {
    check_zone("America/New_York", expand(OF_INTEGERS, "i8 u8 i16 u16 i32 u32 i64 u64"));
}

#[test]
fn keys_agree_in_a_half_hour_zone_with_summer_time() {
    check_zone(
        "Australia/Adelaide",
        [expand(OF_DATES_AND_TIMES, "tk t6"), expand(OF_TIMES, "tk t6")].concat(),
    );
}

#[test]
fn keys_agree_where_summer_time_skips_midnight() {
    check_zone("America/Sao_Paulo", Vec::new());
}

#[test]
fn a_remainder_that_wraps_only_in_a_partition_key_is_left_to_the_server() {
    let server = ClickHouse::shared();
    server.query("CREATE TABLE legacy (i Int16) PARTITION BY i % 200 ORDER BY ()");
    server.query("INSERT INTO legacy VALUES (199), (-57), (150)");
    assert_eq!(server.query_u64("SELECT uniqExact(_partition_id) FROM legacy"), 2);
    let key = KeyExpr::parse(&printed(server, "legacy", "partition_key"), "UTC").unwrap();
    let block = select(server, "SELECT arrayJoin([199, -57, 150]) AS i");
    assert!(key.sort_keys(&block).is_none());
    assert!(key.sort_keys(&block.take(&[0, 2])).is_some());
}

struct Oracle<'a> {
    server: &'a ClickHouse,
    zone: &'a str,
    samples: Block,
}

impl Oracle<'_> {
    fn create(&self, table: &str, has_column: impl Fn(&str) -> bool, rest: &str) {
        let fields = self.samples.fields.iter().filter(|field| has_column(&field.name));
        let columns = fields.map(|field| format!("\"{}\" {}", field.name, field.type_name));
        let columns = columns.collect::<Vec<_>>().join(", ");
        let sql = format!("CREATE OR REPLACE TABLE {table} ({columns}) {rest}");
        let params = [("allow_suspicious_low_cardinality_types", "1"), ("fsync_metadata", "0")];
        self.server.send(&Request::post("/").params(&params).body(sql)).into_result().unwrap();
    }

    fn check(&self, written: &str) -> Result<(), String> {
        // A part costs the server by the column, so those that the key cannot mean are left out.
        let words = Vec::from_iter(written.split(|c: char| !c.is_ascii_alphanumeric()));
        self.create(
            "keyed",
            |name| {
                name == "row"
                    || words.iter().any(|word| name.split(['.', ' ']).next() == Some(word))
            },
            &format!(
                "ENGINE = MergeTree PARTITION BY {written} ORDER BY () \
                 SETTINGS allow_nullable_key = 1"
            ),
        );
        let text = printed(self.server, "keyed", "partition_key");
        let key = KeyExpr::parse(&text, self.zone).ok_or(format!("{text} is not parsed"))?;
        let rows = self.answered(&key, &(0..self.samples.rows()).collect::<Vec<_>>());
        if rows.get(EVERYDAY_ROWS - 1) != Some(&(EVERYDAY_ROWS - 1)) {
            return Err("no answer for everyday values".to_owned());
        }
        self.check_ranks(written, &key, &rows)?;
        self.check_partitions(&key, rows)
    }

    /// The rows for which the key has an answer.
    fn answered(&self, key: &KeyExpr, rows: &[usize]) -> Vec<usize> {
        match key.sort_keys(&self.needed(key, rows)) {
            Some(_) => rows.to_vec(),
            None if rows.len() == 1 => Vec::new(),
            None => rows
                .chunks(rows.len().div_ceil(8))
                .flat_map(|rows| self.answered(key, rows))
                .collect(),
        }
    }

    /// These rows of `row` and of the columns that the key reads.
    fn needed(&self, key: &KeyExpr, rows: &[usize]) -> Block {
        let names = ["row"].into_iter().chain(key.columns());
        let columns =
            names.map(|name| self.samples.column(name).unwrap()).map(|(field, column)| {
                let mut taken = Column::new(&field.data_type);
                taken.extend_from(column, rows);
                (field.clone(), taken)
            });
        columns.collect()
    }

    fn check_ranks(&self, written: &str, key: &KeyExpr, rows: &[usize]) -> Result<(), String> {
        let ranks = format!(
            "SELECT dense_rank() OVER (ORDER BY value), value FROM (SELECT row, {written} AS value \
             FROM (SELECT * FROM samples WHERE row IN {rows:?} LIMIT 1000000)) ORDER BY row"
        );
        let ranks = self.server.try_query(&ranks).map_err(|error| error.to_string())?;
        let ranks = String::from_utf8(ranks).unwrap();
        let ranks: Vec<_> = ranks.lines().map(|line| line.split_once('\t').unwrap()).collect();
        let keys =
            key.sort_keys(&self.needed(key, rows)).ok_or("no answer for the rows together")?;
        let mut order: Vec<_> = (0..rows.len()).collect();
        keys.sort(&mut order);
        for [a, b] in order.array_windows().copied() {
            let rank = |at: usize| ranks[at].0.parse::<u32>().unwrap();
            if rank(a).cmp(&rank(b)) != keys.of(a).cmp(keys.of(b)) {
                let [first, second] =
                    [a, b].map(|at| format!("{} from {}", ranks[at].1, self.show(key, rows[at])));
                return Err(format!("{first} is {:?} than {second}", keys.of(a).cmp(keys.of(b))));
            }
        }
        Ok(())
    }

    fn show(&self, key: &KeyExpr, row: usize) -> String {
        self.server.query(&format!(
            "SELECT \"{}\" FROM samples WHERE row = {row}",
            key.columns().join("\", \"")
        ))
    }

    /// Takes runs of neighbours, which lie on both sides of a boundary.
    fn check_partitions(&self, key: &KeyExpr, rows: Vec<usize>) -> Result<(), String> {
        let mut runs: Vec<_> = rows.chunks(6).collect();
        Rng::with_seed(format!("{key:?}").bytes().map(u64::from).sum()).shuffle(&mut runs);
        let mut rows = runs[..PARTITIONED_ROWS / 6].concat();
        rows.sort_unstable();
        let block = self.needed(key, &rows);
        insert(self.server, "keyed", &block, &[]);
        let ids = self.server.query("SELECT _partition_id FROM keyed ORDER BY row");
        let keys = key.sort_keys(&block).ok_or("no answer for a part of the rows")?;
        let (mut by_id, mut by_key) = (HashMap::new(), HashMap::new());
        for (at, id) in ids.lines().enumerate() {
            if *by_id.entry(id).or_insert(at) != *by_key.entry(keys.of(at)).or_insert(at) {
                return Err(format!("{} is in partition {id}", self.show(key, rows[at])));
            }
        }
        assert_eq!(ids.lines().count(), rows.len());
        Ok(())
    }
}
