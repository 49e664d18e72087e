//! Each step of a row's way through weir, on the events table. Throughput is in rows.

mod input;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use input::Events;
use weir_columns::native::{Framing, read_block_like};
use weir_columns::{Block, Cursor, KeyExpr};
use weir_formats::{Format, sql};
use weir_wire::frame;

/// Enough that the processor cannot learn the branches of one body.
const ROWS: usize = 19 * 512;
const SINK_ROWS: usize = 19;
const JDBC_ROWS: usize = 2048;

fn bench<T>(criterion: &mut Criterion, group: &str, name: &str, mut work: impl FnMut() -> T) {
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(ROWS as u64)).sample_size(20);
    group
        .bench_function(name, |bencher| bencher.iter(|| measured(&mut || drop(black_box(work())))));
}

/// A name for callgrind's `--toggle-collect`.
#[inline(never)]
fn measured(work: &mut dyn FnMut()) {
    work();
    black_box(());
}

fn decoders(criterion: &mut Criterion) {
    let (events, rows) = (Events::new(), input::rows(ROWS));
    for (format, count) in [
        (Format::JsonEachRow, SINK_ROWS),
        (Format::JsonEachRow, JDBC_ROWS),
        (Format::RowBinary, SINK_ROWS),
        (Format::Native, SINK_ROWS),
        (Format::Csv, JDBC_ROWS),
        (Format::Values, JDBC_ROWS),
    ] {
        let bodies: Vec<_> = rows.chunks(count).map(|rows| events.body(format, rows)).collect();
        bench(criterion, "decode", &format!("{format:?} by {count}"), || {
            bodies.iter().map(|body| events.decode(format, body).rows()).sum::<usize>()
        });
    }
    let statement = b"INSERT INTO `default`.`events` FORMAT JSONEachRow\n";
    bench(criterion, "decode", "statement", || {
        (0..ROWS / SINK_ROWS)
            .for_each(|_| drop(black_box(sql::scan(black_box(statement), true, &[]))))
    });
}

/// From decoded INSERTs to one batch, by way of the journal's encoding.
fn batching(criterion: &mut Criterion) {
    let events = Events::new();
    let fields = events.layout.fields();
    let blocks: Vec<_> =
        input::rows(ROWS).chunks(SINK_ROWS).map(|rows| events.block(rows)).collect();
    bench(criterion, "batch", "write entries", || {
        blocks.iter().map(|block| black_box(input::native(block)).len()).sum::<usize>()
    });
    let entries: Vec<_> = blocks.iter().map(input::native).collect();
    bench(criterion, "batch", "read and join entries", || {
        let mut batch = Block::new(fields.clone());
        for entry in &entries {
            batch
                .append(&read_block_like(&mut Cursor::new(entry), Framing::Plain, fields).unwrap());
        }
        batch
    });
}

fn delivery(criterion: &mut Criterion) {
    let block = Events::new().block(&input::rows(ROWS));
    let [partition, sorting] = ["toYYYYMMDD(toDateTime(settle_ms / 1000))", "settle_ms, id, rev"]
        .map(|key| KeyExpr::parse(key, "UTC").unwrap());
    let order = || {
        let mut order = Vec::from_iter(0..ROWS);
        sorting.sort_keys(&block).unwrap().sort(&mut order);
        order
    };
    bench(criterion, "sort", "partition keys", || partition.sort_keys(&block).unwrap());
    bench(criterion, "sort", "order", order);
    let order = order();
    bench(criterion, "sort", "take", || block.take(&order));

    let sorted = block.take(&order);
    bench(criterion, "frames", "encode block", || input::native(&sorted));
    let (raw, mut framed) = (input::native(&sorted), Vec::new());
    frame::write(&raw, &mut framed);
    let mut out = Vec::new();
    bench(criterion, "frames", "compress", || {
        out.clear();
        frame::write(&raw, &mut out);
    });
    bench(criterion, "frames", "decompress", || {
        let mut input = Cursor::new(&framed);
        while !input.is_empty() {
            out.clear();
            frame::read(&mut input, usize::MAX, &mut out).unwrap();
        }
    });
}

criterion_group!(benches, decoders, batching, delivery);
criterion_main!(benches);
