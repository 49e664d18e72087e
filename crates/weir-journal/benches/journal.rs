//! Appends and start-up on the disk that holds the temporary directory.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use weir_journal::{Directory, DiskJournal, Journal, Options};

/// An INSERT of 19 events.
const RECORD_BYTES: usize = 6500;
const BACKLOG_BYTES: usize = 1 << 30;

fn open(path: &Path) -> DiskJournal {
    DiskJournal::open(Arc::new(Directory::create(path).unwrap()), Options::default()).unwrap()
}

/// Each sender appends `each` records, one at a time.
async fn send(journal: &DiskJournal, senders: usize, each: usize) {
    let payload = Bytes::from_iter((0..RECORD_BYTES).map(|_| fastrand::u8(..)));
    let sender = |journal: DiskJournal, payload: Bytes| async move {
        for _ in 0..each {
            journal.append(payload.clone()).await.unwrap();
        }
    };
    JoinSet::from_iter((0..senders).map(|_| sender(journal.clone(), payload.clone())))
        .join_all()
        .await;
}

fn appends(criterion: &mut Criterion) {
    const RECORDS: usize = 512;
    let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let journal = open(folder.path());
    let mut group = criterion.benchmark_group("append");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for senders in [1, 8] {
        group.bench_function(format!("{senders} senders"), |bencher| {
            bencher.iter(|| {
                runtime.block_on(send(&journal, senders, RECORDS / senders));
                runtime.block_on(journal.release(u64::MAX)).unwrap();
            });
        });
    }
}

/// GNU dd drops a file from the page cache when told to read none of it.
fn uncache(folder: &Path) {
    for file in std::fs::read_dir(folder).unwrap() {
        let input = format!("if={}", file.unwrap().path().display());
        let dd =
            Command::new("dd").args([&input, "iflag=nocache", "count=0", "status=none"]).status();
        assert!(dd.unwrap().success());
    }
}

fn start_up(criterion: &mut Criterion) {
    const SENDERS: usize = 1024;
    let folder = std::cell::LazyCell::new(|| {
        let folder = tempfile::tempdir().unwrap();
        let each = BACKLOG_BYTES / RECORD_BYTES / SENDERS;
        Runtime::new().unwrap().block_on(send(&open(folder.path()), SENDERS, each));
        folder
    });
    let mut group = criterion.benchmark_group("open 1 GiB");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for (name, is_cold) in [("cached", false), ("from the disk", true)] {
        group.bench_function(name, |bencher| {
            let path = folder.path();
            let prepare = || is_cold.then(|| uncache(path));
            bencher.iter_batched(prepare, |_| open(path).id(), BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, appends, start_up);
criterion_main!(benches);
