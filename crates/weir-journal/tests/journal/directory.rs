//! Real files and real threads.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use weir_journal::{Directory, Disk, DiskFile, DiskJournal, Journal, MemoryDisk, Options};

use crate::support::*;

fn open_at(path: &Path, options: Options) -> Result<DiskJournal, weir_journal::OpenError> {
    DiskJournal::open(Arc::new(Directory::create(path).unwrap()), options)
}

fn fixture() -> Files {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../proto/fixtures/journal-v1");
    let read = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    };
    fs::read_dir(path).unwrap().map(read).collect()
}

#[tokio::test]
async fn the_version_1_fixture_opens() {
    let copy = tempfile::tempdir().unwrap();
    for (name, content) in fixture() {
        fs::write(copy.path().join(name), content).unwrap();
    }
    let journal = open_at(copy.path(), Options::default()).unwrap();
    assert_eq!((journal.id(), journal.released()), (0x1122_3344_5566_7788, 1));
    let read = journal.read(0, usize::MAX).await.unwrap();
    let payloads: Vec<&[u8]> = read.iter().map(|record| &record.payload[..]).collect();
    assert_eq!(payloads, [&b"first"[..], b"", b"third", b"\0\xfflast"]);
}

#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    let root = tempfile::tempdir().unwrap();
    let journal = open_at(&root.path().join("a/b"), SMALL).unwrap();
    journal.append(payload(0)).await.unwrap();
    let mode =
        |path: &str| fs::metadata(root.path().join(path)).unwrap().permissions().mode() & 0o777;
    let modes = ["a", "a/b", "a/b/control", &format!("a/b/{}", segment(0))].map(mode);
    assert_eq!(modes, [0o700, 0o700, 0o600, 0o600]);
}

#[test]
fn a_directory_is_open_once_at_a_time() {
    let root = tempfile::tempdir().unwrap();
    let first = open_at(root.path(), SMALL).unwrap();
    assert!(open_at(root.path(), SMALL).err().unwrap().to_string().contains("already open"));
    let id = first.id();
    drop(first);
    assert_eq!(open_at(root.path(), SMALL).unwrap().id(), id);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_a_reader_and_releases_run_together() {
    const WRITERS: u64 = 8;
    const EACH: u64 = 100;
    let root = tempfile::tempdir().unwrap();
    let journal = open_at(root.path(), Options { quota_bytes: 3000, segment_bytes: 1000 }).unwrap();
    let write = |journal: DiskJournal, writer: u64| async move {
        let mut stored = Vec::new();
        while stored.len() < EACH as usize {
            let payload = payload(writer * EACH + stored.len() as u64);
            journal.room(payload.len() as u64).await;
            match journal.append(payload.clone()).await {
                Ok(durable) => stored.push((durable.seq(), payload)),
                Err(error) => assert!(matches!(error, weir_journal::AppendError::Full)),
            }
            // Races with the releases.
            let read = journal.read(0, 2000).await.unwrap();
            assert!(read.windows(2).all(|pair| pair[0].seq + 1 == pair[1].seq));
        }
        stored
    };
    let writers: Vec<_> =
        (0..WRITERS).map(|writer| tokio::spawn(write(journal.clone(), writer))).collect();
    let (mut delivered, mut end) = (Vec::new(), journal.end());
    while journal.released() < WRITERS * EACH {
        let from = journal.released();
        end.wait_for(|end| *end > from).await.unwrap();
        let read = journal.read(from, 700).await.unwrap();
        journal.release(from + read.len() as u64).await.unwrap();
        delivered.extend(read.into_iter().map(|record| (record.seq, record.payload)));
    }
    let mut acknowledged = Vec::new();
    for writer in writers {
        acknowledged.extend(writer.await.unwrap());
    }
    acknowledged.sort();
    assert_eq!(delivered, acknowledged);
    assert_eq!(journal.pending_bytes(), 0);
}

/// A memory disk that claims to block, and does so in `create` while its gate is locked.
#[derive(Clone)]
struct Gated(MemoryDisk, Arc<Mutex<()>>);

impl Disk for Gated {
    fn acquire(&self) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(self.clone()))
    }
    fn blocks(&self) -> bool {
        true
    }
    fn random(&self) -> u64 {
        self.0.random()
    }
    fn path(&self, name: &str) -> String {
        self.0.path(name)
    }
    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let _passage = self.1.lock().expect("a poisoned gate makes the disk panic");
        self.0.create(name)
    }
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.open(name)
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

fn gated() -> (Gated, DiskJournal) {
    let disk = Gated(MemoryDisk::new(0), Arc::default());
    (disk.clone(), DiskJournal::open(Arc::new(disk), Options::default()).unwrap())
}

#[tokio::test]
async fn waiting_appends_share_a_sync_even_if_their_callers_leave() {
    let (disk, journal) = gated();
    let mut last = Box::pin(journal.append(payload(20)));
    {
        let _shut = disk.1.lock().unwrap();
        for seq in 0..20 {
            assert!(poll(std::pin::pin!(journal.append(payload(seq)))).is_pending());
        }
        assert!(poll(last.as_mut()).is_pending());
        assert_eq!(*journal.end().borrow(), 0);
    }
    assert_eq!(last.await.unwrap().seq(), 20);
    assert_eq!(journal.read(0, usize::MAX).await.unwrap(), records(0..21));
    let stored = &files(&disk)[&segment(0)];
    let mut synced: Vec<_> = stored[PREAMBLE..].chunks(FRAME).map(|frame| &frame[8..16]).collect();
    synced.dedup();
    assert!(synced.len() <= 2, "the first group, and all that queued behind it");
}

#[tokio::test]
async fn a_panic_in_the_writer_fails_the_journal() {
    let (disk, journal) = gated();
    let poison = std::thread::spawn(move || {
        let _shut = disk.1.lock();
        panic!("poisoning the gate");
    });
    poison.join().unwrap_err();
    for _ in 0..2 {
        assert!(matches!(
            journal.append(payload(0)).await,
            Err(weir_journal::AppendError::Failed(_))
        ));
    }
}

#[test]
fn segments_that_are_verified_at_once_report_the_first_damage() {
    let disk = MemoryDisk::new(0);
    append(&open(&disk).unwrap(), 0..100);
    let reopen = |stored: &Files| {
        DiskJournal::open(Arc::new(Gated(disk_with(stored), Arc::default())), SMALL)
    };
    let mut stored = files(&disk);
    assert_eq!(reopen(&stored).unwrap().pending_bytes(), 100 * FRAME as u64);
    for base in [99, 60, 57, 0] {
        file(&mut stored, &segment(base))[PREAMBLE + HEADER] ^= 1;
        assert!(reopen(&stored).err().unwrap().to_string().contains(&segment(base)));
    }
}
