//! Appending, reading, releasing and the quota, with a disk that behaves.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use weir_journal::{AppendError, DiskJournal, Journal, MemoryDisk, Options, PAYLOAD_BYTES_MAX};

use crate::support::*;

fn with_quota(frames: usize) -> DiskJournal {
    let options = Options { quota_bytes: (frames * FRAME) as u64, ..SMALL };
    DiskJournal::open(Arc::new(MemoryDisk::new(0)), options).unwrap()
}

#[test]
fn a_read_starts_anywhere_and_respects_its_limit() {
    let journal = open(&disk_with(&sample())).unwrap();
    for from in [5, 1, 7, 3, 2, 6, 4] {
        assert_eq!(now(journal.read(from, 0)).unwrap(), records([from]));
        let two = now(journal.read(from, 3 * FRAME - 1)).unwrap();
        assert_eq!(two, records(from..8.min(from + 2)));
    }
    assert_eq!(now(journal.read(0, 0)).unwrap(), records([1]));
    assert_eq!(now(journal.read(8, 100)).unwrap(), []);
    assert_eq!(now(journal.read(u64::MAX, 100)).unwrap(), []);
}

#[test]
fn payloads_around_the_buffer_size_come_back() {
    let disk = MemoryDisk::new(0);
    let reopen = || DiskJournal::open(Arc::new(disk.clone()), Options::default()).unwrap();
    let sizes = [0, 65_503, 65_504, 65_505, 1, 65_536, 65_537, 3 << 20, 0];
    let payloads = sizes.map(|size| (0..size).map(|i| (i % 251) as u8).collect::<Bytes>());
    let journal = reopen();
    for payload in &payloads {
        now(journal.append(payload.clone())).unwrap();
    }
    disk.crash();
    assert!(read_all(&reopen()).iter().map(|record| &record.payload).eq(&payloads));
}

#[test]
fn numbers_and_id_outlive_a_full_release() {
    let disk = disk_with(&sample());
    let journal = open(&disk).unwrap();
    now(journal.release(u64::MAX)).unwrap();
    disk.crash();
    let reopened = open(&disk).unwrap();
    assert_eq!((reopened.id(), reopened.released()), (journal.id(), 8));
    append(&reopened, 8..9);
    assert_ne!(open(&MemoryDisk::new(2)).unwrap().id(), journal.id());
}

#[test]
fn a_released_journal_holds_little_disk() {
    let disk = MemoryDisk::new(0);
    let journal = DiskJournal::open(Arc::new(disk.clone()), Options::default()).unwrap();
    now(journal.append(vec![1; 1 << 20].into())).unwrap();
    now(journal.release(1)).unwrap();
    assert_eq!(files(&disk).into_keys().collect::<Vec<_>>(), ["control"]);
}

#[test]
fn the_quota_refuses_until_a_release() {
    let journal = with_quota(2);
    append(&journal, 0..2);
    assert_eq!(journal.pending_bytes(), 2 * FRAME as u64);
    assert!(matches!(now(journal.append(payload(2))), Err(AppendError::Full)));
    let mut room = pin!(journal.room(payload(2).len() as u64));
    assert!(poll(room.as_mut()).is_pending());
    now(journal.release(1)).unwrap();
    assert!(poll(room).is_ready());
    append(&journal, 2..3);
}

#[test]
fn an_empty_journal_admits_one_record_past_the_quota() {
    let journal = with_quota(1);
    assert!(poll(pin!(journal.room(PAYLOAD_BYTES_MAX + 1))).is_pending());
    now(journal.room(PAYLOAD_BYTES_MAX));
    now(journal.append(vec![0; 1000].into())).unwrap();
    assert!(matches!(now(journal.append(Bytes::new())), Err(AppendError::Full)));
}

#[test]
fn the_end_moves_with_appends_only() {
    let journal = with_quota(2);
    let mut end = journal.end();
    append(&journal, 0..1);
    assert!(end.has_changed().unwrap());
    assert_eq!(*end.borrow_and_update(), 1);
    now(journal.release(1)).unwrap();
    assert!(!end.has_changed().unwrap());
}
