//! The replicated table `t` with a view that sums it, and what each replica holds of them.

use std::ops::Range;
use std::time::Duration;

use weir_testbed::{Replica, Shard, Weir};

use crate::common::{Tally, insert_request};
use crate::sender::as_sink;

pub const TABLE: &str = "default.t";
pub const VIEW_TARGET: &str = "default.totals";
pub const PLAIN: &str = "ReplicatedMergeTree ORDER BY id";

/// ClickHouse's default is 10 s.
pub const KEEPER_TIMEOUT: Duration = Duration::from_secs(3);
/// So long that a busy machine is no fault.
pub const PATIENT_KEEPER_TIMEOUT: Duration = Duration::from_secs(60);
/// weir's default is 60 s.
pub const INSERT_TIMEOUT: &str = "insert_timeout = \"8s\"\n";

/// What the view has added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub rows: u64,
    pub id_sum: u64,
}

impl Totals {
    pub fn of(ids: Range<u64>) -> Self {
        Self { rows: ids.end - ids.start, id_sum: ids.sum() }
    }
}

/// A shard with the tables in `default`, on which weir's account has the manual's least grants.
pub fn start_shard(keeper_timeout: Duration, engine: &str) -> Shard {
    let shard = Shard::start(keeper_timeout);
    create(&shard, "default", engine);
    shard.grant_weir(TABLE);
    shard
}

/// Adds the grants that the manual calls optional, and that some metrics come from.
pub fn grant_optional_metrics(shard: &Shard) {
    for table in ["metrics", "events"] {
        shard.on_each(&format!("GRANT SELECT ON system.{table} TO weir"));
    }
}

/// `engine` is all that follows `ENGINE =` for `t`.
pub fn create(shard: &Shard, database: &str, engine: &str) {
    shard.query(&format!("CREATE TABLE {database}.t (id UInt64, s String) ENGINE = {engine}"));
    shard.query(&format!(
        "CREATE TABLE {database}.totals (rows UInt64, id_sum UInt64) \
         ENGINE = ReplicatedSummingMergeTree ORDER BY tuple()"
    ));
    shard.query(&format!(
        "CREATE MATERIALIZED VIEW {database}.summing TO {database}.totals \
         AS SELECT count() AS rows, sum(id) AS id_sum FROM {database}.t"
    ));
}

#[track_caller]
pub fn insert(weir: &Weir, ids: impl IntoIterator<Item = u64>) {
    let reply = weir.send(&as_sink(insert_request(ids)));
    reply.into_result().expect("an INSERT was not acknowledged");
}

/// How the replica's table differs from these rows, and its view's totals, once it has fetched
/// all that is committed.
pub fn contents(replica: &Replica, database: &str, ids: Range<u64>) -> (Tally, Totals) {
    ["t", "totals"].iter().for_each(|table| replica.sync(&format!("{database}.{table}")));
    let tally = Tally::of(&replica.query(&format!("SELECT id, s FROM {database}.t")), ids);
    let sum = |column| replica.query_u64(&format!("SELECT sum({column}) FROM {database}.totals"));
    (tally, Totals { rows: sum("rows"), id_sum: sum("id_sum") })
}

/// Asserts that each replica has these rows once and no other, and that its view sums just them.
#[track_caller]
pub fn assert_exact<'a>(replicas: impl IntoIterator<Item = &'a Replica>, ids: Range<u64>) {
    for replica in replicas {
        let expected = (Tally::default(), Totals::of(ids.clone()));
        assert_eq!(contents(replica, "default", ids.clone()), expected, "on {}", replica.name);
    }
}
