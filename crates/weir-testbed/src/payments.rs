//! A small table with a report of each kind, and what ClickHouse says that they should hold.

use crate::ClickHouse;

const COLUMNS: &str = "(day Date, id UInt64, account UInt8, amount Int64, rev UInt32 DEFAULT 0, gone UInt8 DEFAULT 0)";

/// `@` stands for the database, and `%` for `Replicated` or nothing.
const VIEWS: [&str; 10] = [
    "CREATE TABLE @.daily (day Date, account UInt8, n UInt64, total Int64) \
     ENGINE = %SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY (day, account)",
    "CREATE MATERIALIZED VIEW @.to_daily TO @.daily AS \
     SELECT day, account, count() AS n, sum(amount) AS total FROM @.pay GROUP BY day, account",
    "CREATE TABLE @.totals (account UInt8, n UInt64, total Int64) \
     ENGINE = %SummingMergeTree ORDER BY account",
    "CREATE MATERIALIZED VIEW @.to_totals TO @.totals AS \
     SELECT account, sum(n) AS n, sum(total) AS total FROM @.daily GROUP BY account",
    "CREATE MATERIALIZED VIEW @.stats ENGINE = %AggregatingMergeTree PARTITION BY day \
     ORDER BY (account, day) AS SELECT account, day, minState(amount) AS low, \
     maxSimpleState(amount) AS high, avgState(amount) AS mean, argMaxState(amount, id) AS last, \
     uniqExactState(amount) AS kinds, countIfState(amount > 10) AS large \
     FROM @.pay GROUP BY account, day",
    "CREATE TABLE @.flow (day Date, credit Int64, debit Int64) \
     ENGINE = %SummingMergeTree ORDER BY day",
    "CREATE MATERIALIZED VIEW @.credits TO @.flow AS \
     SELECT day, amount AS credit FROM @.pay WHERE amount > 0",
    "CREATE MATERIALIZED VIEW @.debits TO @.flow AS \
     SELECT day, sum(-amount) AS debit FROM @.pay WHERE amount < 0 GROUP BY day",
    "CREATE TABLE @.log (id UInt64, amount Int64, seen DateTime DEFAULT now()) \
     ENGINE = %MergeTree ORDER BY id",
    "CREATE MATERIALIZED VIEW @.to_log TO @.log AS SELECT id, amount FROM @.pay",
];

/// Each report as people read it, and the same from the table's rows, for which `$` stands.
const READINGS: [[&str; 2]; 4] = [
    [
        "SELECT day, account, sum(n), sum(total) FROM @.daily GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT day, account, count(), sum(amount) FROM $ GROUP BY 1, 2 ORDER BY 1, 2",
    ],
    [
        "SELECT account, sum(n), sum(total) FROM @.totals GROUP BY 1 ORDER BY 1",
        "SELECT account, count(), sum(amount) FROM $ GROUP BY 1 ORDER BY 1",
    ],
    [
        "SELECT day, account, minMerge(low), max(high), avgMerge(mean), argMaxMerge(last), \
         uniqExactMerge(kinds), countIfMerge(large) FROM @.stats GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT day, account, min(amount), max(amount), avg(amount), argMax(amount, id), \
         uniqExact(amount), countIf(amount > 10) FROM $ GROUP BY 1, 2 ORDER BY 1, 2",
    ],
    [
        "SELECT day, sum(credit), sum(debit) FROM @.flow GROUP BY 1 ORDER BY 1",
        "SELECT day, sumIf(amount, amount > 0), sumIf(-amount, amount < 0) FROM $ \
         WHERE amount != 0 GROUP BY 1 ORDER BY 1",
    ],
];

/// The table `pay`, with the key `(day, id)`.
pub struct Payments {
    database: String,
    /// The rows that the reports should count.
    current: String,
}

impl Payments {
    /// `engine` begins with `Replicated` in a `Replicated` database. `current` is a FROM clause in
    /// which `@` stands for the database.
    pub fn create(server: &ClickHouse, database: &str, engine: &str, current: &str) -> Self {
        let payments = Self { database: database.into(), current: current.into() };
        let table = format!(
            "CREATE TABLE @.pay {COLUMNS} ENGINE = {engine} PARTITION BY day ORDER BY (day, id)"
        );
        let replicated = if engine.starts_with("Replicated") { "Replicated" } else { "" };
        for statement in [&*table].into_iter().chain(VIEWS) {
            server.query(&payments.sql(&statement.replace('%', replicated)));
        }
        payments
    }

    /// Puts the database and the current rows in for `@` and `$`.
    pub fn sql(&self, text: &str) -> String {
        text.replace('$', &self.current).replace('@', &self.database)
    }

    pub fn weir_config(&self) -> String {
        self.sql("[tables.'@.pay']\nkey = ['day', 'id']\n")
    }

    /// An INSERT of rows such as `(today(), 1, 7, 100)`: day, id, account and amount.
    pub fn insert(&self, rows: &str) -> String {
        self.sql(&format!("INSERT INTO @.pay (day, id, account, amount) VALUES {rows}"))
    }

    /// What each report shows.
    pub fn reports(&self, server: &ClickHouse) -> [String; 4] {
        READINGS.map(|[report, _]| server.query(&self.sql(report)))
    }

    pub fn expected(&self, server: &ClickHouse) -> [String; 4] {
        READINGS.map(|[_, table]| server.query(&self.sql(table)))
    }

    #[track_caller]
    pub fn assert_exact(&self, server: &ClickHouse) {
        assert_eq!(self.reports(server), self.expected(server), "the reports of {}", self.database);
    }
}
