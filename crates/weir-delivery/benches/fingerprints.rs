//! What a new row costs the filter: its fingerprint, and its claim in a warm slice.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use weir_columns::{Block, Field};
use weir_delivery::{KeyPolicy, fingerprints};
use weir_filter::{Claim, Store};
use weir_upstream::{ColumnDefault, ColumnInfo, TableInfo};

/// A second of the peak stream.
const ROWS: u64 = 10_000;
const CLAIMS_PER_SLICE: u64 = 60;
const MEMORY: usize = 128 << 20;
const KEY: [(&str, &str); 3] = [("settle_ms", "UInt64"), ("id", "String"), ("rev", "Int8")];

fn second_of_rows() -> Block {
    let mut block =
        Block::new(KEY.map(|(name, type_name)| Field::new(name, type_name).unwrap()).to_vec());
    let mut rng = fastrand::Rng::with_seed(1);
    for row in 0..ROWS {
        block.columns[0].push_scalar(&(1_798_200_000_000 + row / 10).to_le_bytes());
        block.columns[1].push_scalar(format!("{:036x}", rng.u128(..)).as_bytes());
        block.columns[2].push_scalar(&[1]);
    }
    block
}

fn fingerprint(criterion: &mut Criterion) {
    let column = |(name, type_name): (&str, &str)| ColumnInfo {
        name: name.into(),
        type_name: type_name.into(),
        default: ColumnDefault::None,
    };
    let table = TableInfo { columns: KEY.map(column).to_vec(), ..TableInfo::default() };
    let policy = KeyPolicy {
        lookup: None,
        columns: KEY.map(|(name, _)| name.into()).to_vec(),
        time: Some("settle_ms".into()),
        time_unit: None,
        horizon: Duration::from_secs(86_400),
        verify_all: false,
        version: None,
        ignore: Vec::new(),
        append_views: false,
        upsert: None,
        mirror_bytes: MEMORY,
    };
    let rows = second_of_rows();
    criterion
        .benchmark_group("filter")
        .throughput(Throughput::Elements(ROWS))
        .bench_function("fingerprint and order", |bencher| {
            bencher.iter(|| fingerprints(&policy, &table, black_box(&rows)).unwrap())
        });
}

/// Fills one slice, as a minute of the peak stream does. Returns the time spent in claims.
async fn claim_a_minute(rng: &mut fastrand::Rng) -> Duration {
    let filter = Store::memory(MEMORY).filter("table", MEMORY);
    let ticket =
        filter.begin_warming(0, &[(0, Duration::from_secs(3600))]).await.unwrap().remove(0);
    assert!(filter.finish_warming(ticket, &[]).await.unwrap());
    let mut spent = Duration::ZERO;
    for _ in 0..CLAIMS_PER_SLICE {
        let mut fingerprints = Vec::from_iter((0..ROWS).map(|_| rng.u64(..)));
        fingerprints.sort_unstable();
        let started = Instant::now();
        let answers = filter.claim(0, &[Claim { slice: 0, fingerprints: &fingerprints }]).await;
        spent += started.elapsed();
        assert!(answers.unwrap()[0].new.iter().all(|new| *new));
    }
    spent
}

fn claim(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut rng = fastrand::Rng::with_seed(2);
    let mut group = criterion.benchmark_group("filter");
    group.throughput(Throughput::Elements(ROWS * CLAIMS_PER_SLICE)).sample_size(20);
    group.bench_function("claim", |bencher| {
        bencher.iter_custom(|runs| {
            (0..runs).map(|_| runtime.block_on(claim_a_minute(&mut rng))).sum()
        });
    });
}

criterion_group!(benches, fingerprint, claim);
criterion_main!(benches);
