//! The findings as a Markdown table.

use super::site::Memory;
use super::usage::Usage;

const BYTES_PER_KEY_TARGET: f64 = 10.0;
const GROWTH_TARGET: f64 = 1.2;

pub struct Findings {
    pub rows: u64,
    pub memory: Memory,
    pub stream: Usage,
    pub replay: Usage,
}

/// `sites` are the tenth and the full size. Each has taken `streamed` and `replayed` rows.
pub fn print(sites: &[Findings; 2], streamed: u64, replayed: u64) {
    let line = |what: &str, decimals: usize, figure: &dyn Fn(&Findings) -> f64| {
        let [tenth, full] = sites.each_ref().map(figure);
        println!("| {what} | {tenth:.decimals$} | {full:.decimals$} |");
        [tenth, full]
    };
    let costs = |phase: &str, rows: u64, usage: fn(&Findings) -> Usage| {
        let cost = |name: &str, seconds: fn(&Usage) -> f64| {
            let what = format!("{phase}: CPU of {name}, µs a row");
            line(&what, 3, &|site| seconds(&usage(site)) * 1e6 / rows as f64)
        };
        let weir = cost("weir", |usage| usage.weir_seconds);
        cost("Redis", |usage| usage.redis_seconds);
        cost("ClickHouse", |usage| usage.clickhouse_seconds);
        let all = cost("all three", Usage::seconds);
        line(&format!("{phase}: lookups"), 0, &|site| usage(site).lookups as f64);
        [weir, all].map(|[tenth, full]| full / tenth)
    };

    println!("| | A tenth | Full size |\n|---|---|---|");
    line("Rows in the table", 0, &|site| site.rows as f64);
    line("Keys in the filter", 0, &|site| site.memory.fingerprints as f64);
    let [_, bytes] =
        line("Bytes of Redis a key", 2, &|site| site.memory.redis_bytes as f64 / site.rows as f64);
    line("weir's memory, MiB", 0, &|site| (site.memory.weir_bytes >> 20) as f64);
    line(&format!("False suspects in {streamed} new rows"), 0, &|site| site.stream.suspects as f64);
    let [weir, all] = costs("Stream", streamed, |site| site.stream);
    costs("Replay", replayed, |site| site.replay);

    println!();
    for (what, figure, target) in [
        ("Bytes a key", bytes, BYTES_PER_KEY_TARGET),
        ("A new row's cost at full size over that at a tenth, in weir", weir, GROWTH_TARGET),
        ("The same in all three", all, GROWTH_TARGET),
    ] {
        let verdict = if figure <= target { "met" } else { "MISSED" };
        println!("{what}: {figure:.2}. The target of at most {target} is {verdict}.");
    }
}
