//! DiskJournal recovery. An input is the disk's seed, then steps of two bytes: work and faults, and
//! after a step of 255, damage to the files.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use weir_journal::{Disk, DiskJournal, Error, Journal, MemoryDisk, Options, Record, Seq, salvage};

use crate::bounded;

/// Long enough for a run of small records to get zeros ahead of it.
const OPTIONS: Options = Options { quota_bytes: 4096, segment_bytes: 700 };

/// On a memory disk every call completes in its first poll.
fn now<T>(future: impl Future<Output = T>) -> T {
    let Poll::Ready(output) = pin!(future).poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("the call did not run inline");
    };
    output
}

fn open(disk: &MemoryDisk) -> Result<DiskJournal, Error> {
    DiskJournal::open(Arc::new(disk.clone()), OPTIONS)
}

fn read_all(journal: &DiskJournal) -> Vec<Record> {
    now(journal.read(0, usize::MAX)).expect("an opened journal can be read")
}

struct Run {
    disk: MemoryDisk,
    journal: DiskJournal,
    /// By number: the payloads that were acknowledged, or that a recovery has shown.
    kept: Vec<Vec<u8>>,
    /// The payloads of appends that failed since then. One of them may come next.
    doubtful: Vec<Vec<u8>>,
    released: Seq,
    /// The most that was asked for, whether or not it succeeded.
    released_max: Seq,
}

pub fn journal(input: &[u8]) -> bool {
    let [seed, steps @ ..] = input else { return false };
    let disk = MemoryDisk::new((*seed).into());
    let journal = open(&disk).expect("an empty disk opens");
    let mut run =
        Run { disk, journal, kept: vec![], doubtful: vec![], released: 0, released_max: 0 };
    let mut steps = steps.as_chunks().0.iter();
    for [step, amount] in steps.by_ref().take(64).take_while(|[step, _]| *step != 255) {
        run.step(*step, *amount);
    }
    run.restart(true);
    now(run.journal.close());
    run.disk.kill();
    let damages = steps.as_slice().as_flattened().as_chunks().0.iter().take(8);
    let damaged: Vec<_> = damages.filter_map(|damage| run.damage(*damage)).collect();
    run.check_damaged(input, !damaged.iter().any(|name| name == "control"));
    !run.kept.is_empty()
}

impl Run {
    fn step(&mut self, step: u8, amount: u8) {
        match step % 10 {
            0..=3 => self.append(amount),
            4 => {
                let before = (self.released + Seq::from(amount % 8)).min(self.kept.len() as Seq);
                self.released_max = self.released_max.max(before);
                if now(self.journal.release(before)).is_ok() {
                    self.released = before;
                }
            }
            5 => self.disk.halt_after((amount % 16).into()),
            6 => self.disk.fail_next_sync(),
            7 => self.disk.set_capacity(Some(self.disk.used_bytes() + u64::from(amount))),
            8 => self.restart(amount.is_multiple_of(2)),
            _ => {
                // Dies in the middle of a recovery.
                self.disk.kill();
                self.disk.halt_after((amount % 16).into());
                drop(open(&self.disk));
                self.restart(amount >= 128);
            }
        }
    }

    fn append(&mut self, bytes: u8) {
        let name = format!("{}.{} ", self.kept.len(), self.doubtful.len());
        let payload: Vec<u8> = name.bytes().cycle().take(bytes.into()).collect();
        match now(self.journal.append(payload.clone().into())) {
            Ok(durable) => {
                assert_eq!(durable.seq(), self.kept.len() as Seq);
                self.kept.push(payload);
                self.doubtful.clear();
            }
            Err(_) => self.doubtful.push(payload),
        }
    }

    /// No fault short of damage stops a recovery, loses a synced record or undoes a release.
    fn restart(&mut self, cuts_power: bool) {
        if cuts_power {
            self.disk.crash()
        } else {
            self.disk.kill()
        }
        self.disk.set_capacity(None);
        self.journal = open(&self.disk).expect("an undamaged journal opens");
        let (released, records) = (self.journal.released(), read_all(&self.journal));
        assert!((self.released..=self.released_max).contains(&released));
        if let Some(last) = records.last().filter(|last| last.seq == self.kept.len() as Seq) {
            assert!(self.doubtful.contains(&last.payload.to_vec()));
            self.kept.push(last.payload.to_vec());
        }
        self.doubtful.clear();
        self.released = released;
        assert!(records.iter().map(|record| record.seq).eq(released..self.kept.len() as Seq));
        assert!(self.are_kept(&records));
    }

    fn are_kept(&self, records: &[Record]) -> bool {
        records.iter().all(|record| self.kept[record.seq as usize] == record.payload)
    }

    /// Returns the file's name.
    fn damage(&self, [kind, file, place, bits]: [u8; 4]) -> Option<String> {
        let names = self.disk.list().expect("the disk lists");
        let name = names.get(usize::from(file) % names.len().max(1))?;
        let file = self.disk.open(name).expect("the file is listed");
        let size = file.size().expect("the file has a size");
        let offset = match name.as_str() {
            "control" => u64::from(kind >> 6) * 4096 + u64::from(place % 80),
            _ => u64::from(kind >> 6) * 256 + u64::from(place),
        };
        let mut byte = [0];
        let damaged = match kind % 8 {
            0 => self.disk.remove(name),
            1 => file.truncate(offset),
            2 => file.write_at(offset.min(size), &vec![0; bits.into()]),
            _ if file.read_at(offset, &mut byte).is_ok() => {
                file.write_at(offset, &[byte[0] ^ bits])
            }
            _ => file.write_at(size, &[bits; 40]),
        };
        damaged.expect("the disk works");
        Some(name.clone())
    }

    /// A journal that opens after damage invents nothing. Only with its control file damaged too
    /// may it lack its last records. One that does not open can be salvaged.
    fn check_damaged(&self, input: &[u8], control_is_sound: bool) {
        match bounded(input, || open(&self.disk)) {
            Ok(journal) => {
                let records = read_all(&journal);
                assert!(self.are_kept(&records));
                let end = journal.released() + records.len() as Seq;
                assert!(records.iter().map(|record| record.seq).eq(journal.released()..end));
                let expected = (self.released, self.kept.len() as Seq);
                assert!(!control_is_sound || (journal.released(), end) == expected);
            }
            Err(Error::Damaged { .. }) => {
                let report = match salvage(Arc::new(self.disk.clone())) {
                    Err(Error::UnknownVersion { .. }) => return,
                    salvaged => salvaged.expect("damage can be salvaged"),
                };
                let records = read_all(&open(&self.disk).expect("a salvaged journal opens"));
                assert_eq!(report.kept, records.len() as u64);
                let mut kept = self.kept.iter();
                assert!(records.iter().all(|record| kept.any(|known| *known == record.payload)));
            }
            Err(Error::UnknownVersion { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
}
