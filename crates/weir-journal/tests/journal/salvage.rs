//! The way out of damage.

use std::sync::Arc;

use weir_journal::{Journal, MemoryDisk, SalvageReport, Seq, salvage};

use crate::support::*;

fn run(disk: &MemoryDisk) -> SalvageReport {
    salvage(Arc::new(disk.clone())).unwrap()
}

#[track_caller]
fn assert_holds(disk: &MemoryDisk, old_seqs: impl IntoIterator<Item = Seq>) {
    let held: Vec<_> = read_all(&open(disk).unwrap()).into_iter().map(|r| r.payload).collect();
    assert_eq!(held, old_seqs.into_iter().map(payload).collect::<Vec<_>>());
}

fn lost(report: &SalvageReport) -> Vec<Seq> {
    report.lost.iter().cloned().flatten().collect()
}

#[test]
fn an_altered_byte_costs_only_its_record() {
    let sound = sample();
    let old_id = open(&disk_with(&sound)).unwrap().id();
    for base in [0, 3, 6] {
        let name = segment(base);
        for at in 0..sound[&name].len() {
            let mut stored = sound.clone();
            file(&mut stored, &name)[at] ^= 0x40;
            let hit = at.checked_sub(PREAMBLE).map(|at| base + (at / FRAME) as Seq);
            let disk = disk_with(&stored);
            let report = run(&disk);
            disk.crash();
            assert_eq!(lost(&report), Vec::from_iter(hit.filter(|seq| *seq >= 1)));
            assert_holds(&disk, (1..8).filter(|seq| Some(*seq) != hit));
            let [aside] = &report.set_aside[..] else { panic!("{report}") };
            assert_eq!(files(&disk)[aside.strip_prefix("memory/").unwrap()], stored[&name]);
            let journal = open(&disk).unwrap();
            assert!(journal.id() != old_id && journal.released() >= 8);
            assert_eq!(report.kept, read_all(&journal).len() as u64);
        }
    }
}

#[test]
fn a_missing_segment_is_reported() {
    for (base, gone) in [(0, 1..3), (3, 3..6), (6, 6..8)] {
        let mut stored = sample();
        stored.remove(&segment(base));
        let disk = disk_with(&stored);
        let report = run(&disk);
        assert_eq!(lost(&report), Vec::from_iter(gone.clone()));
        assert!(report.to_string().contains(&format!(
            "numbers {} to {}",
            gone.start,
            gone.end - 1
        )));
        assert_holds(&disk, (1..8).filter(|seq| !gone.contains(seq)));
    }
}

#[test]
fn without_the_control_file_every_stored_record_is_kept() {
    let mut stored = sample();
    file(&mut stored, "control").fill(0);
    let disk = disk_with(&stored);
    let report = run(&disk);
    assert!(report.control_lost && report.set_aside[0].starts_with("memory/control.damaged-"));
    assert_holds(&disk, 0..8);
}

#[test]
fn a_sound_journal_is_left_alone() {
    let disk = disk_with(&sample());
    let report = run(&disk);
    assert!(report.damage.is_none() && report.kept == 7);
    assert_eq!(files(&disk), sample());
}

#[test]
fn an_empty_directory_is_refused() {
    let error = salvage(Arc::new(MemoryDisk::new(0))).unwrap_err();
    assert!(error.to_string().contains("no journal"));
}

#[test]
fn an_interrupted_salvage_can_be_run_again() {
    for (changes, without_control) in
        (0..30).flat_map(|changes| [(changes, false), (changes, true)])
    {
        let mut stored = sample();
        file(&mut stored, &segment(3))[PREAMBLE + FRAME] ^= 1;
        stored.retain(|name, _| !without_control || name != "control");
        let disk = disk_with(&stored);
        disk.halt_after(changes);
        drop(salvage(Arc::new(disk.clone())));
        disk.crash();
        run(&disk);
        assert_holds(&disk, (Seq::from(!without_control)..8).filter(|seq| *seq != 4));
    }
}
