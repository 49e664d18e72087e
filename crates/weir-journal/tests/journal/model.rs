//! Random appends, releases, faults and restarts, against a list of what must be there.

use std::sync::Arc;

use bytes::Bytes;
use proptest::prelude::*;
use weir_journal::{AppendError, DiskJournal, Journal, MemoryDisk, Options, Record, Seq};

use crate::support::*;

const QUOTA_BYTES: u64 = 1500;

/// Short segments are sealed often, and long ones get zeros ahead of their frames.
fn options(seed: u64) -> Options {
    Options { quota_bytes: QUOTA_BYTES, segment_bytes: if seed % 3 == 1 { 5000 } else { 300 } }
}

#[derive(Clone, Debug)]
enum Step {
    Append(usize),
    Release(u64),
    Read(u64, usize),
    HaltAfter(u64),
    FailSync,
    Free(Option<u64>),
    Restart(Restart),
}

#[derive(Clone, Copy, Debug)]
struct Restart {
    power_cut: bool,
    /// Interrupts the first recovery after this many changes, with a failed sync or without.
    interruption: Option<(u64, bool)>,
}

fn step() -> impl Strategy<Value = Step> {
    let restart = (any::<bool>(), prop::option::of((0..10u64, any::<bool>())));
    prop_oneof![
        10 => (0..200usize).prop_map(Step::Append),
        4 => (0..8u64).prop_map(Step::Release),
        3 => (0..8u64, 0..600usize).prop_map(|(skip, bytes)| Step::Read(skip, bytes)),
        3 => (0..12u64).prop_map(Step::HaltAfter),
        1 => Just(Step::FailSync),
        1 => prop::option::of(0..300u64).prop_map(Step::Free),
        2 => restart.prop_map(|(power_cut, interruption)| Step::Restart(Restart { power_cut, interruption })),
    ]
}

struct World {
    disk: MemoryDisk,
    options: Options,
    journal: DiskJournal,
    payloads: Vec<Bytes>,
    released: Seq,
    /// A request that failed may or may not have taken effect.
    unsure_append: Option<Bytes>,
    unsure_release: Option<Seq>,
}

impl World {
    fn run(seed: u64, steps: &[Step]) -> MemoryDisk {
        let disk = MemoryDisk::new(seed);
        let journal = DiskJournal::open(Arc::new(disk.clone()), options(seed)).unwrap();
        let mut world = World {
            disk,
            options: options(seed),
            journal,
            payloads: Vec::new(),
            released: 0,
            unsure_append: None,
            unsure_release: None,
        };
        for (number, step) in steps.iter().enumerate() {
            world.apply(number, step);
            if world.unsure_append.is_some() || world.unsure_release.is_some() {
                let power_cut = (seed >> (number % 64)) & 1 == 0;
                let interruption = (number % 3 == 0).then_some((seed % 10, false));
                world.restart(Restart { power_cut, interruption });
            }
        }
        world.restart(Restart { power_cut: true, interruption: None });
        world.disk
    }

    fn apply(&mut self, number: usize, step: &Step) {
        match *step {
            Step::Append(size) => self.append((0..size).map(|i| (number + i) as u8).collect()),
            Step::Release(count) => self.release(self.end().min(self.released + count)),
            Step::Read(skip, bytes_max) => {
                let read = now(self.journal.read(self.released + skip, bytes_max)).unwrap();
                let expected = self.records(self.released + skip);
                assert!(expected.starts_with(&read) && read.is_empty() == expected.is_empty());
            }
            Step::HaltAfter(changes) => self.disk.halt_after(changes),
            Step::FailSync => self.disk.fail_next_sync(),
            Step::Free(bytes) => {
                self.disk.set_capacity(bytes.map(|free| self.disk.used_bytes() + free))
            }
            Step::Restart(restart) => self.restart(restart),
        }
    }

    fn end(&self) -> Seq {
        self.payloads.len() as Seq
    }

    fn records(&self, from: Seq) -> Vec<Record> {
        let record = |seq| Record { seq, payload: self.payloads[seq as usize].clone() };
        (from..self.end()).map(record).collect()
    }

    fn append(&mut self, payload: Bytes) {
        match now(self.journal.append(payload.clone())) {
            Ok(durable) => {
                assert_eq!(durable.seq(), self.end());
                self.payloads.push(payload);
                self.check_counters();
            }
            Err(AppendError::Full) => self.check_counters(),
            Err(AppendError::Failed(_)) => self.unsure_append = Some(payload),
        }
    }

    fn release(&mut self, before: Seq) {
        match now(self.journal.release(before)) {
            Ok(()) => {
                self.released = before;
                self.check_counters();
            }
            Err(AppendError::Full) => panic!("a release needs no space"),
            Err(AppendError::Failed(_)) => self.unsure_release = Some(before),
        }
    }

    fn restart(&mut self, restart: Restart) {
        let id = self.journal.id();
        let reopen = || DiskJournal::open(Arc::new(self.disk.clone()), self.options);
        if restart.power_cut {
            self.disk.crash()
        } else {
            self.disk.kill()
        }
        if let Some((changes, fail_sync)) = restart.interruption {
            self.disk.halt_after(changes);
            if fail_sync {
                self.disk.fail_next_sync();
            }
            drop(reopen());
            self.disk.crash();
        }
        self.journal = reopen().unwrap();
        let stored = *self.journal.end().borrow() > self.end();
        self.payloads.extend(self.unsure_append.take().filter(|_| stored));
        if self.unsure_release.take() == Some(self.journal.released()) {
            self.released = self.journal.released();
        }
        assert_eq!(self.journal.id(), id);
        assert_eq!(read_all(&self.journal), self.records(self.released));
        self.check_counters();
    }

    fn check_counters(&self) {
        let pending: usize =
            self.records(self.released).iter().map(|r| HEADER + r.payload.len()).sum();
        assert_eq!(self.journal.pending_bytes(), pending as u64);
        assert!(pending as u64 <= QUOTA_BYTES);
        assert_eq!(
            (self.journal.released(), *self.journal.end().borrow()),
            (self.released, self.end())
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_journal_agrees_with_the_model(seed: u64, steps in prop::collection::vec(step(), 0..80)) {
        World::run(seed, &steps);
    }

    #[test]
    fn a_seed_always_gives_the_same_disk(seed: u64, steps in prop::collection::vec(step(), 0..20)) {
        prop_assert_eq!(files(&World::run(seed, &steps)), files(&World::run(seed, &steps)));
    }

    #[test]
    fn no_damage_to_one_file_loses_or_alters_a_record_silently(
        seed: u64,
        steps in prop::collection::vec(step(), 0..30),
        which: prop::sample::Index,
        at: prop::sample::Index,
        flip in prop::option::of(1..=255u8),
    ) {
        let mut stored = files(&World::run(seed, &steps));
        let expected = read_all(&open(&disk_with(&stored)).unwrap());
        let which = which.index(stored.len());
        let content = stored.values_mut().nth(which).unwrap();
        let at = at.index(content.len());
        match flip {
            Some(bits) => content[at] ^= bits,
            None => content.truncate(at),
        }
        if let Ok(journal) = open(&disk_with(&stored)) {
            prop_assert_eq!(read_all(&journal), expected);
        }
    }
}

#[test]
fn a_crash_during_creation_leaves_a_directory_that_opens() {
    for seed in 0..300 {
        let disk = MemoryDisk::new(seed);
        disk.halt_after(seed % 12);
        drop(open(&disk));
        disk.crash();
        append(&open(&disk).unwrap(), 0..1);
    }
}
