//! Seeded runs of three instances against the invariant: a key that is called new is not in the
//! table, and no attempt that is still running has claimed it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use weir_filter::{Claim, Filter, Ticket};

use crate::support::*;

on_both_stores!(a_new_key_is_neither_stored_nor_claimed);

const SLICES: u64 = 3;
const KEYS: u64 = 300;
/// No mirrors, room for about one slice, and room for all.
const BUDGETS: [usize; 3] = [0, 2000, AMPLE];

struct World {
    rng: Rng,
    filters: Vec<Filter>,
    definition: u64,
    table: BTreeSet<u64>,
    /// Claimed by attempts that have not ended.
    running: BTreeSet<u64>,
    /// Each with the table's keys, once they have been read.
    warmings: Vec<(Ticket, Option<Vec<u64>>)>,
    granted: usize,
}

async fn a_new_key_is_neither_stored_nor_claimed(bed: Bed) {
    let mut granted = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let mut world = World {
            rng: Rng::with_seed(seed),
            filters: Vec::new(),
            definition: DEFINITION,
            table: BTreeSet::new(),
            running: BTreeSet::new(),
            warmings: Vec::new(),
            granted: 0,
        };
        for budget in BUDGETS {
            world.filters.push(bed.filter_with(budget).await);
        }
        for _ in 0..300 {
            world.step(&bed).await;
        }
        granted += world.granted;
    }
    assert!(granted > 1000, "only {granted} keys were new");
}

impl World {
    async fn step(&mut self, bed: &Bed) {
        let who = self.rng.usize(..self.filters.len());
        match self.rng.u8(..100) {
            0..45 => self.claim(who).await,
            45..60 => {
                let slice = (self.rng.u64(..SLICES) as i64, HOUR);
                let tickets = self.filters[who].begin_warming(self.definition, &[slice]).await;
                self.warmings.extend(tickets.unwrap().into_iter().map(|ticket| (ticket, None)));
            }
            60..75 => self.end_attempts_and_read(),
            75..95 => self.finish_warming(who).await,
            95 => bed.lose_all(),
            96 => self.definition ^= 1,
            97 => {
                self.table.extend((0..20).map(|_| self.rng.u64(..KEYS)));
                self.filters[who].invalidate(Duration::ZERO).await.unwrap();
            }
            98 => self.filters[who] = bed.store.filter(TABLE, BUDGETS[who]),
            _ => self.table.clear(),
        }
    }

    async fn claim(&mut self, who: usize) {
        let keys: Vec<u64> = (0..self.rng.u8(1..8)).map(|_| self.rng.u64(..KEYS)).collect();
        let claims: Vec<_> = keys
            .chunks(1)
            .map(|key| Claim { slice: (key[0] % SLICES) as i64, fingerprints: key })
            .collect();
        let answers = self.filters[who].claim(self.definition, &claims).await.unwrap();
        for (key, answer) in keys.into_iter().zip(answers) {
            let unclaimed = self.running.insert(key);
            if answer.new[0] {
                assert!(answer.warm && unclaimed && !self.table.contains(&key), "key {key}");
                self.granted += 1;
            }
        }
    }

    /// The table is read for a warming only when no attempt runs.
    fn end_attempts_and_read(&mut self) {
        let ended = std::mem::take(&mut self.running);
        self.table.extend(ended.into_iter().filter(|_| self.rng.bool()));
        for (ticket, keys) in &mut self.warmings {
            let in_slice = |key: &u64| key % SLICES == ticket.slice() as u64;
            keys.get_or_insert_with(|| self.table.iter().copied().filter(in_slice).collect());
        }
    }

    async fn finish_warming(&mut self, who: usize) {
        let ready = (0..self.warmings.len()).filter(|at| self.warmings[*at].1.is_some());
        if let Some(at) = self.rng.choice(ready.collect::<Vec<_>>()) {
            let (ticket, keys) = self.warmings.swap_remove(at);
            self.filters[who].finish_warming(ticket, &keys.unwrap()).await.unwrap();
        }
    }
}
