//! The bodies of the fuzz targets in `fuzz/`. They build on stable, so tests can replay the seeds.
//!
//! Each panics if a property fails, and returns whether the input was one that weir takes.

mod compression;
mod formats;
mod journal;
mod packets;
mod text;

pub use compression::{encodings, frames};
pub use formats::{csv, json, native, row_binary, tsv, values};
pub use journal::journal;
pub use packets::{client_packets, server_packets};
pub use text::{sql, type_names};

/// The limit that every decoder is given.
const BYTES_MAX: usize = 64 << 10;

/// Runs `work`, whose memory may follow the limit and the input's size, but no declared length.
fn bounded<T>(input: &[u8], work: impl FnOnce() -> T) -> T {
    bounded_to(8 * BYTES_MAX + 128 * input.len(), work)
}

fn bounded_to<T>(bytes_max: usize, work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let peak = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(peak <= bytes_max as u64, "{peak} bytes were allocated at once");
    result.expect("the work has run")
}
