//! A full day with a report, new rows at full speed, and one correction for each thousand of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir_testbed::events::SCHEMA;
use weir_testbed::http::Request;

use super::generator::Generator;
use super::report::Report;
use super::rig::Rig;
use super::server::Server;
use super::targets::{Bound, Target};

const ROWS_PER_CORRECTION: u64 = 1000;
const RATE_SHARE_MIN: f64 = 0.8;
const DELAY_SECONDS_MAX: f64 = 10.0;
const ROUNDS: usize = 3;
const DAY_MS: u64 = 86_400_000;
const LOAD_ROWS: u64 = 500_000;
const POLL: Duration = Duration::from_millis(200);
/// Each INSERT of corrections has a higher `channel_id`, from this one on, so the report shows it.
const FIRST_CHANNEL: u64 = 1_000_000_000;
/// Each with the share of the day, counted from its end, over which its corrections are spread.
const CASES: [(&str, Option<u64>); 3] = [
    ("no corrections", None),
    ("corrections to the last hour", Some(24)),
    ("corrections all over the day", Some(1)),
];
const GROUP: &str = "toStartOfHour(toDateTime(intDiv(settle_ms, 1000))) AS hour, currency_id";

struct Day<'a> {
    server: &'a Server,
    table: String,
    rows: u64,
    start_ms: u64,
    channel: u64,
}

pub fn run(generator: &Generator, millions: u64, seconds: u64) -> Result<Report> {
    let server = Server::open(None)?;
    let (mut report, mut day) = (Report::new(&server)?, Day::load(&server, millions * 1_000_000)?);
    let rig = Rig::start(generator, &server, std::slice::from_ref(&day.table));
    generator.send(&rig.url(), &day.table, "--duration 3s")?;
    let (mut rates, mut delays) = (CASES.map(|_| Vec::new()), CASES.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        for (case, (name, share)) in CASES.into_iter().enumerate() {
            rig.weir.flush();
            let (rate, seen) = day.trial(generator, &rig, seconds, share)?;
            eprintln!("{name}: {rate:.0} rows/s");
            rates[case].push(rate);
            delays[case].extend(seen);
        }
    }
    rig.weir.flush();
    day.check()?;
    report.read("rows of the day at the start", day.rows as f64);
    rates.iter_mut().chain(&mut delays).for_each(|values| values.sort_by(f64::total_cmp));
    for (case, (name, _)) in CASES.into_iter().enumerate() {
        let (rate, delays) = (rates[case][ROUNDS / 2], &delays[case]);
        report.read(format!("rows/s with {name}"), rate);
        let Some(longest) = delays.last() else { continue };
        report.read(
            format!("median seconds until the report shows {name}"),
            delays[delays.len() / 2],
        );
        report.targets.extend([
            Target::new(
                format!("share of the rate with {name}"),
                Bound::AtLeast(RATE_SHARE_MIN),
                rate / rates[0][ROUNDS / 2],
            ),
            Target::new(
                format!("most seconds until the report shows {name}"),
                Bound::AtMost(DELAY_SECONDS_MAX),
                *longest,
            ),
        ]);
    }
    Ok(report)
}

impl<'a> Day<'a> {
    /// The day is yesterday, so that none of its rows lies in the future.
    fn load(server: &'a Server, rows: u64) -> Result<Self> {
        let table = format!("{}.events", server.database);
        let schema = SCHEMA.replace("TABLE events", &format!("TABLE {table}"));
        server.query(&schema.replace("= MergeTree", "= ReplacingMergeTree"))?;
        server.query(&format!(
            "CREATE MATERIALIZED VIEW {table}_report ENGINE = AggregatingMergeTree \
             PARTITION BY toDate(hour) ORDER BY (hour, currency_id) AS SELECT {GROUP}, \
             sumSimpleState(amount) AS total, maxSimpleState(channel_id) AS channel, \
             uniqExactState(tenant_id) AS tenants FROM {table} GROUP BY hour, currency_id"
        ))?;
        let start_ms = server.query("SELECT toUInt64(toDateTime(yesterday())) * 1000")?.parse()?;
        let day = Self { server, table, rows, start_ms, channel: FIRST_CHANNEL };
        for first in (0..rows).step_by(LOAD_ROWS as usize) {
            eprint!("\rLoading the day: {first} of {rows} rows");
            server.query(&format!(
                "INSERT INTO {} (id, settle_ms, rev, currency_id, tenant_id, amount) SELECT toString(number), \
                 {start_ms} + intDiv(number * {DAY_MS}, {rows}), 0, number % 8, number % 500, 1 + number % 97 \
                 FROM numbers({first}, {LOAD_ROWS})",
                day.table
            ))?;
        }
        eprintln!();
        while server.query("SELECT count() FROM system.merges")? != "0" {
            thread::sleep(POLL);
        }
        Ok(day)
    }

    /// New rows a second, and how many seconds each INSERT of corrections took to reach the report.
    fn trial(
        &mut self,
        generator: &Generator,
        rig: &Rig,
        seconds: u64,
        share: Option<u64>,
    ) -> Result<(f64, Vec<f64>)> {
        let (is_done, table) = (AtomicBool::new(false), self.table.clone());
        let stored = || rig.weir.metric("weir_rows_total", &[("outcome", "stored")]);
        let before = stored();
        thread::scope(|scope| {
            let correcting = scope.spawn(|| self.correct(rig, share, &is_done));
            let sent = generator.send(&rig.url(), &table, &format!("--duration {seconds}s"));
            is_done.store(true, Ordering::Relaxed);
            let sent = sent?;
            // Corrections count as stored too, and are a thousandth.
            while stored() < before + sent.expected.rows {
                thread::sleep(POLL / 4);
            }
            let rate = sent.expected.rows as f64 / sent.elapsed()?.as_secs_f64();
            Ok((rate, correcting.join().expect("it has printed why")?))
        })
    }

    /// It looks at the report just as often if there are no corrections.
    fn correct(&mut self, rig: &Rig, share: Option<u64>, is_done: &AtomicBool) -> Result<Vec<f64>> {
        let received = || rig.weir.metric("weir_rows_total", &[("outcome", "received")]);
        let (mut covered, mut waiting, mut delays) = (received(), VecDeque::new(), Vec::new());
        while !is_done.load(Ordering::Relaxed) || !waiting.is_empty() {
            thread::sleep(POLL);
            let due = (received() - covered) / ROWS_PER_CORRECTION;
            if let Some(share) = share.filter(|_| due > 0) {
                self.channel += 1;
                let rows = String::from_iter((0..due).map(|_| self.correction(share)));
                let insert = format!(
                    "INSERT INTO {} (id, settle_ms, rev, currency_id, channel_id, amount) FORMAT CSV\n",
                    self.table
                );
                rig.weir.send(&Request::post("/").body(insert + &rows)).into_result()?;
                waiting.push_back((self.channel, Instant::now()));
                covered += due * ROWS_PER_CORRECTION;
            }
            let shown: u64 = self
                .server
                .query(&format!("SELECT max(channel) FROM {}_report", self.table))?
                .parse()?;
            while let Some((_, sent)) = waiting.pop_front_if(|(channel, _)| *channel <= shown) {
                delays.push(sent.elapsed().as_secs_f64());
            }
        }
        Ok(delays)
    }

    /// It changes a row's amount, and may move it to another currency.
    fn correction(&self, share: u64) -> String {
        let number = self.rows - 1 - fastrand::u64(..self.rows / share);
        let settle_ms = self.start_ms + number * DAY_MS / self.rows;
        format!(
            "{number},{settle_ms},0,{},{},{}\n",
            fastrand::u8(..8),
            self.channel,
            fastrand::u8(1..)
        )
    }

    fn check(&self) -> Result<()> {
        let table = &self.table;
        let [report, rows] = [
            format!("SELECT hour, currency_id, sum(total), max(channel), uniqExactMerge(tenants) FROM {table}_report"),
            format!("SELECT {GROUP}, sum(amount), max(channel_id), uniqExact(tenant_id) FROM {table} FINAL"),
        ]
        .map(|select| self.server.query(&format!("{select} GROUP BY 1, 2 ORDER BY 1, 2")));
        ensure!(report? == rows?, "the report differs from the table");
        Ok(())
    }
}
