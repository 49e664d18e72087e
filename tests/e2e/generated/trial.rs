//! One table's INSERTs and migrations, and what a direct run makes of them.
//!
//! The direct run differs from the client's requests only where weir is meant to differ: it leaves
//! out the rows that a key makes duplicates, and sends each bad row in an INSERT of its own.

use std::collections::BTreeMap;

use fastrand::Rng;
use weir_testbed::http::{Reply, Request};

use super::insert::{Client, Flaw, Insert, Row};
use super::migration::{Effect, Migration};
use super::one_in;
use super::table::{Engine, RANDOM, Table};
use crate::twins::{Twins, sql, verdict};

const STEPS: usize = 16;
const FLUSH: &str = "flush";

pub struct Trial<'a> {
    twins: &'a Twins,
    table: Table,
    rng: Rng,
    next_id: u64,
    /// The INSERTs that fit the columns as they are now, and have only good and current rows.
    repeatable: Vec<Insert>,
    /// The day of each id in the table.
    stored: BTreeMap<u64, u8>,
    refused_rows: u64,
    pub inserts: u64,
    pub is_stuck: bool,
    pub steps: Vec<String>,
}

impl<'a> Trial<'a> {
    pub fn new(twins: &'a Twins, table: Table) -> Self {
        Self {
            twins,
            rng: Rng::with_seed(!table.seed),
            steps: vec![format!("keyed: {}", table.is_keyed)],
            table,
            next_id: 1,
            repeatable: Vec::new(),
            stored: BTreeMap::new(),
            refused_rows: 0,
            inserts: 0,
            is_stuck: false,
        }
    }

    /// Returns the first difference.
    pub fn run(&mut self) -> Result<(), String> {
        self.table.definitions().iter().try_for_each(|statement| self.execute(statement, false))?;
        for _ in 0..STEPS {
            match self.rng.u8(..12) {
                0 | 1 => self.migrate()?,
                2..=4 if !self.repeatable.is_empty() => self.repeat()?,
                5 if !self.repeatable.is_empty() => self.correct()?,
                6 => self.flush()?,
                _ => self.insert_new()?,
            }
        }
        self.compare()
    }

    fn direct(&self, request: &Request) -> Reply {
        self.twins.bed.server.send(&request.clone().param("database", "direct"))
    }

    fn execute(&mut self, statement: &str, through_weir: bool) -> Result<(), String> {
        self.steps
            .push(format!("{statement}{}", if through_weir { " (through weir)" } else { "" }));
        self.direct(&sql(statement)).into_result().expect(statement);
        let (request, twins) = (sql(statement).param("database", "behind"), self.twins);
        let reply =
            if through_weir { twins.weir.send(&request) } else { twins.bed.server.send(&request) };
        reply.into_result().map(drop).map_err(|error| format!("the statement fails: {error:?}"))
    }

    fn migrate(&mut self) -> Result<(), String> {
        let Migration { statements, effect } = Migration::new(&mut self.rng, &mut self.table);
        let through_weir = one_in(&mut self.rng, 3);
        match effect {
            Effect::ChangesColumns => {
                self.repeatable.clear();
                // To rows from before both, a drop and an add look like a rename, and they wait.
                let since_flush = self.steps.iter().rev().take_while(|step| *step != FLUSH);
                let changes = Vec::from_iter(since_flush.chain(&statements));
                let has = |change| changes.iter().any(|step| step.contains(change));
                if has("ADD COLUMN") && has("DROP COLUMN") {
                    self.flush()?;
                }
            }
            Effect::RemovesRows(day) => {
                // Rows that are pending would rightly arrive after a removal that weir cannot see.
                if !through_weir {
                    self.compare()?;
                }
                self.stored.retain(|_, stored_day| day.is_some_and(|day| day != *stored_day));
            }
        }
        statements.iter().try_for_each(|statement| self.execute(statement, through_weir))
    }

    fn insert_new(&mut self) -> Result<(), String> {
        let rng = &mut self.rng;
        let (mut insert, has_bad_rows) = (Insert::new(rng, &self.table), one_in(rng, 3));
        for row in 0..rng.usize(1..6) {
            insert.add_row(rng, self.next_id);
            self.next_id += 1;
            if has_bad_rows && rng.bool() {
                insert.spoil(rng, &self.table, row);
            }
        }
        self.send(&insert, insert.rows.clone())
    }

    fn repeat(&mut self) -> Result<(), String> {
        let mut insert = self.repeatable.swap_remove(self.rng.usize(..self.repeatable.len()));
        let mut rows = insert.rows.clone();
        if self.table.is_keyed {
            rows.retain(|row| !self.stored.contains_key(&row.id));
        } else if insert.token.is_none() && one_in(&mut self.rng, 3) {
            insert.client = Client::new(&mut self.rng);
        }
        self.send(&insert, rows)
    }

    /// Sends an earlier id with another value, which may show only in what the server derives.
    fn correct(&mut self) -> Result<(), String> {
        if self.table.is_keyed && self.table.engine != Engine::Replacing {
            return self.repeat();
        }
        let mut insert = self.repeatable.swap_remove(self.rng.usize(..self.repeatable.len()));
        insert.rows.truncate(1);
        insert.token = None;
        let unseen = 100_000 + self.steps.len();
        if insert.gives("size")
            || !insert.set(0, "raw", &format!("\"{}\"", "r".repeat(unseen % 1000)))
        {
            insert.set(0, "v", &unseen.to_string());
        }
        self.send(&insert, insert.rows.clone())
    }

    /// Gives weir the INSERT, and the direct table these of its rows.
    fn send(&mut self, insert: &Insert, rows: Vec<Row>) -> Result<(), String> {
        self.steps.push(insert.describe());
        self.inserts += 1;
        let request = insert.request(&self.twins.bed.server, &self.table.name);
        let unbatched = || self.twins.count("weir_unbatched_inserts_total", &self.table.name);
        let (good, bad): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.flaw.is_none());
        let before = (!bad.is_empty()).then(unbatched);
        let reply = self.twins.weir.send(&request.clone().param("database", "behind"));
        if before.is_some_and(|before| unbatched() > before) {
            return self.fail_alike(&request, &reply, &bad);
        }
        reply.into_result().map_err(|error| format!("weir refuses the INSERT: {error:?}"))?;
        self.stored.extend(good.iter().map(|row| (row.id, row.day)));
        if !good.is_empty() {
            self.direct(&self.request_for(insert, good)).into_result().expect("good rows");
        }
        self.repeatable.extend(bad.is_empty().then(|| insert.clone()));
        for row in bad {
            let is_refused = row.flaw == Some(Flaw::TableRefuses);
            let alone = self.request_for(&Insert { token: None, ..insert.clone() }, vec![row]);
            // On 24.8 this setting would hide the table's refusal too.
            let ignores = if is_refused { "0" } else { "1" };
            let reply = self.direct(&alone.param("materialized_views_ignore_errors", ignores));
            assert_eq!(reply.status != 200, is_refused, "{}\n{:#?}", reply.text(), self.steps);
            self.refused_rows += u64::from(is_refused);
        }
        Ok(())
    }

    /// With a key, the rows have been picked already, and the window must not pick again.
    fn request_for(&self, insert: &Insert, rows: Vec<Row>) -> Request {
        let mut part = Insert { rows, ..insert.clone() };
        if self.table.is_keyed {
            part.token = Some(format!("{}-{}", self.steps.len(), part.rows[0].id));
        }
        part.request(&self.twins.bed.server, &self.table.name)
    }

    /// An INSERT with bad rows that weir passed through fails as a whole.
    fn fail_alike(&mut self, request: &Request, reply: &Reply, bad: &[Row]) -> Result<(), String> {
        if verdict(&self.direct(request)) != verdict(reply) {
            return Err(format!("weir passes the INSERT through and answers {}", reply.text()));
        }
        // When a view throws, it is a race which parts the server has written by then.
        if bad.iter().all(|row| row.flaw == Some(Flaw::ViewRefuses)) {
            for (name, _) in self.table.stores() {
                self.execute(&format!("TRUNCATE TABLE {name}"), true)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), String> {
        self.steps.push(FLUSH.into());
        let reply = self.twins.weir.admin(&Request::post("/flush"));
        self.is_stuck = reply.status != 200;
        if self.is_stuck { Err(format!("rows are held up: {}", reply.text())) } else { Ok(()) }
    }

    fn compare(&mut self) -> Result<(), String> {
        self.flush()?;
        for (name, combines) in self.table.stores() {
            let [direct, behind] = ["direct", "behind"].map(|database| {
                self.twins.bed.server.query(&format!(
                    "SELECT * EXCEPT ({RANDOM}) FROM {database}.{name} {} ORDER BY ALL SETTINGS \
                     asterisk_include_materialized_columns = 1, asterisk_include_alias_columns = 1 \
                     FORMAT TSKV",
                    if combines { "FINAL" } else { "" }
                ))
            });
            if direct != behind {
                let (lacking, extra) = (surplus(&direct, &behind), surplus(&behind, &direct));
                return Err(format!(
                    "{name} differs\nonly direct:\n{lacking}\nonly behind:\n{extra}"
                ));
            }
        }
        let labels =
            [("table", &*format!("behind.{}", self.table.name)), ("outcome", "dead_lettered")];
        match self.twins.weir.metric("weir_rows_total", &labels) {
            dead if dead == self.refused_rows => Ok(()),
            dead => Err(format!("{dead} dead rows, where the table refuses {}", self.refused_rows)),
        }
    }
}

/// The lines that `ours` has more often than `theirs`.
fn surplus(ours: &str, theirs: &str) -> String {
    let mut theirs: Vec<_> = theirs.lines().collect();
    let mut take = |line: &str| {
        theirs.iter().position(|other| *other == line).map(|at| theirs.swap_remove(at))
    };
    ours.lines().filter(|line| take(line).is_none()).collect::<Vec<_>>().join("\n")
}
