//! Generated tables with their views, clients, migrations and INSERTs, through weir and directly.
//!
//! `differential` varies how values are spelled. This varies what the server computes from them.
//! `WEIR_TEST_SCALE` multiplies the tables, and `WEIR_TEST_SEED` names the first.

mod insert;
mod migration;
mod table;
mod trial;

use std::ops::Range;

use fastrand::Rng;
use weir_testbed::{ClickHouse, Weir};

use self::table::Table;
use self::trial::Trial;
use crate::common::{Bed, HOLD_BATCHES, WEIR};
use crate::twins::{Twins, keyed};

const TABLES: u64 = 30;

fn seeds() -> Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("WEIR_TEST_SEED", 0);
    first..first + TABLES * number("WEIR_TEST_SCALE", 1)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut Rng, cases: u32) -> bool {
    rng.u32(..cases) == 0
}

fn start(tables: &[Table]) -> Twins {
    let server = ClickHouse::builder().time_zone("Europe/Berlin");
    let bed = Bed::on(server.profiles_xml(insert::PROFILES).users_xml(insert::USERS));
    bed.server.query("CREATE DATABASE direct");
    bed.server.query("CREATE DATABASE behind");
    // Directly, a view counts a correction as one more row.
    let keys = tables
        .iter()
        .filter(|table| table.is_keyed)
        .map(|table| keyed(&table.name, &["id"]) + "views = 'append'\n");
    let toml = bed.server.weir_config() + HOLD_BATCHES + &keys.collect::<String>();
    Twins { weir: Weir::start(WEIR, &toml), bed }
}

#[test]
fn tables_and_views_equal_a_direct_run() {
    let (mut differences, mut batched, mut inserts) = (Vec::new(), 0, 0);
    // A weir batches a limited number of tables, and each start has only its own keys to read.
    'all: for seeds in Vec::from_iter(seeds()).chunks(TABLES as usize) {
        let tables: Vec<_> = seeds.iter().copied().map(Table::new).collect();
        let twins = start(&tables);
        for table in tables {
            let (seed, name) = (table.seed, table.name.clone());
            let mut trial = Trial::new(&twins, table);
            if let Err(difference) = trial.run() {
                let steps = trial.steps.join("\n");
                differences.push(format!("WEIR_TEST_SEED={seed}: {difference}\n{steps}"));
            }
            inserts += trial.inserts;
            batched += trial.inserts - twins.count("weir_unbatched_inserts_total", &name);
            // Rows that are held up would fail every later flush.
            if trial.is_stuck {
                break 'all;
            }
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n\n"));
    // An INSERT that weir passes through equals a direct one without showing anything.
    assert!(batched * 3 > inserts * 2, "only {batched} of {inserts} INSERTs were batched");
}
