//! A full disk, a failed sync, and damage while the journal is open.

use std::sync::Arc;

use weir_journal::{AppendError, Disk, DiskJournal, Error, Journal, MemoryDisk, Options};

use crate::support::*;

#[test]
fn a_full_disk_stores_nothing_and_the_append_can_be_retried() {
    // Record 8 goes into an existing segment, and record 9 needs a new one.
    for (seq, free) in
        (0..FRAME).map(|free| (8, free)).chain((0..PREAMBLE + FRAME).map(|free| (9, free)))
    {
        let disk = disk_with(&sample());
        let journal = open(&disk).unwrap();
        append(&journal, 8..seq);
        disk.set_capacity(Some(disk.used_bytes() + free as u64));
        assert!(matches!(now(journal.append(payload(99))), Err(AppendError::Full)));
        assert_eq!(read_all(&open(&disk_with(&files(&disk))).unwrap()), records(1..seq));
        disk.set_capacity(None);
        append(&journal, seq..11);
        disk.crash();
        assert_eq!(read_all(&open(&disk).unwrap()), records(1..11));
    }
}

#[test]
fn a_full_disk_still_opens_and_releases() {
    let disk = disk_with(&sample());
    disk.set_capacity(Some(disk.used_bytes()));
    let journal = open(&disk).unwrap();
    now(journal.release(3)).unwrap();
    append(&journal, 8..10);
}

#[test]
fn released_records_make_way_on_a_full_disk() {
    let disk = MemoryDisk::new(0);
    let journal = DiskJournal::open(Arc::new(disk.clone()), Options::default()).unwrap();
    append(&journal, 0..5);
    now(journal.release(5)).unwrap();
    disk.set_capacity(Some(disk.used_bytes()));
    append(&journal, 5..10);
}

#[test]
fn after_a_failed_sync_every_call_fails() {
    let disk = disk_with(&sample());
    let journal = open(&disk).unwrap();
    disk.fail_next_sync();
    for _ in 0..2 {
        assert!(matches!(now(journal.append(payload(8))), Err(AppendError::Failed(_))));
    }
    assert!(matches!(now(journal.release(3)), Err(AppendError::Failed(_))));
    assert!(now(journal.read(1, 100)).is_err());
    assert_eq!((journal.released(), *journal.end().borrow()), (1, 8));
    now(journal.room(u64::MAX));
}

#[test]
fn what_a_failed_sync_left_in_the_cache_is_stored_before_it_is_shown() {
    for seed in 0..50 {
        let disk = MemoryDisk::new(seed);
        let journal = open(&disk).unwrap();
        append(&journal, 0..1);
        disk.fail_next_sync();
        now(journal.append(payload(1))).unwrap_err();
        disk.kill();
        assert_eq!(read_all(&open(&disk).unwrap()), records(0..2));
        disk.crash();
        assert_eq!(read_all(&open(&disk).unwrap()), records(0..2));
    }
}

#[test]
fn close_makes_damage_to_the_last_record_evident() {
    for seed in 0..50 {
        let disk = MemoryDisk::new(seed);
        let journal = open(&disk).unwrap();
        append(&journal, 0..1);
        now(journal.close());
        disk.crash();
        disk.open(&segment(0)).unwrap().truncate(PREAMBLE as u64).unwrap();
        assert!(matches!(open(&disk), Err(Error::Damaged { .. })));
    }
}

#[test]
fn a_read_verifies_checksums() {
    let disk = disk_with(&sample());
    let journal = open(&disk).unwrap();
    disk.open(&segment(3)).unwrap().write_at((PREAMBLE + HEADER) as u64, b"R").unwrap();
    assert!(matches!(now(journal.read(3, 0)), Err(Error::Damaged { offset: 40, .. })));
}

#[test]
fn a_journal_from_before_a_crash_cannot_touch_the_disk() {
    let disk = MemoryDisk::new(0);
    let dead = open(&disk).unwrap();
    disk.crash();
    append(&open(&disk).unwrap(), 0..1);
    let before = files(&disk);
    now(dead.append(payload(9))).unwrap_err();
    assert_eq!(files(&disk), before);
}

#[test]
fn zeros_ahead_of_the_frames_need_no_space_and_hide_no_damage() {
    let open = |disk: &MemoryDisk| DiskJournal::open(Arc::new(disk.clone()), Options::default());
    let disk = MemoryDisk::new(0);
    let journal = open(&disk).unwrap();
    append(&journal, 0..20);
    let stored = files(&disk);
    let ahead = &stored[&segment(0)][PREAMBLE + 20 * FRAME..];
    assert!(ahead.len() > FRAME && ahead.iter().all(|byte| *byte == 0));

    let mut damaged = stored.clone();
    file(&mut damaged, &segment(0))[PREAMBLE + 19 * FRAME..].fill(0);
    assert!(matches!(open(&disk_with(&damaged)), Err(Error::Damaged { .. })));

    // There is room for these frames, and not for the zeros that would follow them.
    disk.set_capacity(Some(disk.used_bytes() + 30 * FRAME as u64));
    append(&journal, 20..50);
    disk.crash();
    assert_eq!(read_all(&open(&disk).unwrap()), records(0..50));
}
