//! A journal on a memory disk, driven without a runtime, and ways to damage its files.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use weir_journal::{Disk, DiskJournal, Error, Journal, MemoryDisk, Options, Record, Seq};

pub const PREAMBLE: usize = 40;
pub const HEADER: usize = 32;
/// The size of the frame of a [`payload`].
pub const FRAME: usize = HEADER + 18;
pub const MARK: usize = 8192;
/// Three [`payload`]s fill a segment.
pub const SMALL: Options =
    Options { quota_bytes: 1 << 20, segment_bytes: (PREAMBLE + 3 * FRAME) as u64 };

pub type Files = BTreeMap<String, Vec<u8>>;

pub fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// On a memory disk every call completes in its first poll.
pub fn now<T>(future: impl Future<Output = T>) -> T {
    let Poll::Ready(output) = poll(pin!(future)) else { panic!("the call did not run inline") };
    output
}

pub fn payload(seq: Seq) -> Bytes {
    format!("record number {seq:04}").into()
}

pub fn records(seqs: impl IntoIterator<Item = Seq>) -> Vec<Record> {
    seqs.into_iter().map(|seq| Record { seq, payload: payload(seq) }).collect()
}

pub fn segment(base: Seq) -> String {
    format!("{base:020}.seg")
}

pub fn open(disk: &MemoryDisk) -> Result<DiskJournal, Error> {
    DiskJournal::open(Arc::new(disk.clone()), SMALL)
}

pub fn append(journal: &DiskJournal, seqs: std::ops::Range<Seq>) {
    for seq in seqs {
        assert_eq!(now(journal.append(payload(seq))).unwrap().seq(), seq);
    }
}

pub fn read_all(journal: &DiskJournal) -> Vec<Record> {
    now(journal.read(0, usize::MAX)).unwrap()
}

pub fn files(disk: &dyn Disk) -> Files {
    let read = |name: String| {
        let file = disk.open(&name).unwrap();
        let mut content = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut content).unwrap();
        (name, content)
    };
    disk.list().unwrap().into_iter().map(read).collect()
}

pub fn disk_with(files: &Files) -> MemoryDisk {
    let disk = MemoryDisk::new(7);
    for (name, content) in files {
        let file = disk.create(name).unwrap();
        file.write_at(0, content).unwrap();
        file.sync().unwrap();
    }
    disk.sync().unwrap();
    disk
}

/// The files of a closed journal with records 1 to 7, in segments 0, 3 and 6. Record 0 is released.
pub fn sample() -> Files {
    let disk = MemoryDisk::new(1);
    let journal = open(&disk).unwrap();
    append(&journal, 0..2);
    now(journal.release(1)).unwrap();
    append(&journal, 2..8);
    now(journal.close());
    files(&disk)
}

pub fn file<'a>(files: &'a mut Files, name: &str) -> &'a mut Vec<u8> {
    files.get_mut(name).unwrap()
}

/// As when a power cut tears the unsynced commit mark.
pub fn lose_mark(files: &mut Files) {
    file(files, "control")[MARK..].fill(0);
}
