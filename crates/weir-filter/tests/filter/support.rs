//! A store of either kind, and short ways to use a filter.

use std::time::Duration;

use weir_filter::{Claim, Filter, Store, Ticket};
use weir_testbed::Redis;

pub const TABLE: &str = "default.events";
pub const DEFINITION: u64 = 7;
pub const HOUR: Duration = Duration::from_secs(3600);
pub const AMPLE: usize = 256 << 20;

pub struct Bed {
    pub store: Store,
    server: Option<Redis>,
}

impl Bed {
    pub fn memory() -> Self {
        Self { store: Store::memory(AMPLE), server: None }
    }

    pub fn redis() -> Self {
        Self::on(Redis::start())
    }

    pub fn on(server: Redis) -> Self {
        Self { store: Store::redis(&server.url(), "weir").unwrap(), server: Some(server) }
    }

    pub fn server(&self) -> &Redis {
        self.server.as_ref().unwrap()
    }

    /// Another instance, with its own connection, that has paid its first debt.
    pub async fn filter(&self) -> Filter {
        self.filter_with(AMPLE).await
    }

    pub async fn filter_with(&self, mirror_bytes_max: usize) -> Filter {
        let connect = |server: &Redis| Store::redis(&server.url(), "weir").unwrap();
        let store = self.server.as_ref().map_or(self.store.clone(), connect);
        let filter = store.filter(TABLE, mirror_bytes_max);
        filter.claim(DEFINITION, &[]).await.unwrap();
        filter
    }

    pub fn lose_all(&self) {
        match &self.server {
            Some(server) => drop(server.command(&["FLUSHALL"])),
            None => self.store.lose_all(),
        }
    }

    /// Makes every call fail at once, and keeps the data.
    pub fn set_down(&self, down: bool) {
        let rule = if down { "-@scripting" } else { "+@scripting" };
        match &self.server {
            Some(server) => drop(server.command(&["ACL", "SETUSER", "default", rule])),
            None => self.store.set_down(down),
        }
    }
}

pub async fn ticket(filter: &Filter, slice: i64) -> Option<Ticket> {
    filter.begin_warming(DEFINITION, &[(slice, HOUR)]).await.unwrap().pop()
}

pub async fn warm(filter: &Filter, slice: i64, fingerprints: &[u64]) {
    let ticket = ticket(filter, slice).await.expect("the slice is cold");
    assert!(filter.finish_warming(ticket, fingerprints).await.unwrap());
}

/// The answer in short, such as "warm ns": new, then suspect.
pub async fn claim(filter: &Filter, slice: i64, fingerprints: &[u64]) -> String {
    try_claim(filter, slice, fingerprints).await.unwrap()
}

pub async fn try_claim(
    filter: &Filter,
    slice: i64,
    fingerprints: &[u64],
) -> Result<String, weir_filter::Error> {
    let answer = filter.claim(DEFINITION, &[Claim { slice, fingerprints }]).await?.remove(0);
    let marks: String = answer.new.iter().map(|new| if *new { 'n' } else { 's' }).collect();
    Ok(format!("{} {marks}", if answer.warm { "warm" } else { "cold" }))
}

pub fn numbers(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}
