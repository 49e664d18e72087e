//! Eight senders of small INSERTs, in which some rows update a stored key.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_testbed::http::{Connection, Request};

const SENDERS: u32 = 8;
const ROWS: u32 = 19;
const REPLY_TIME_MAX: Duration = Duration::from_secs(600);

/// A table whose ids below `stored` have rows.
pub struct Table {
    pub name: String,
    pub stored: u64,
    pub next_id: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub table: &'a Table,
    pub port: u16,
    pub length: Duration,
    pub update_share: f64,
    /// Rows a second. Without it, each sender waits only for its reply.
    pub pace: Option<f64>,
    /// Whether the sender deletes the old rows itself.
    pub deletes: bool,
}

impl Table {
    /// The stored rows lie in four partitions, and new ones in the last of them.
    pub fn month(&self, id: u64) -> u64 {
        1 + (4 * id / self.stored).min(3)
    }
}

impl Load<'_> {
    /// Returns how many rows were acknowledged.
    pub fn send(&self) -> Result<u64> {
        thread::scope(|scope| {
            let senders = Vec::from_iter((0..SENDERS).map(|_| scope.spawn(|| self.send_alone())));
            senders.into_iter().map(|sender| sender.join().expect("it has printed why")).sum()
        })
    }

    fn send_alone(&self) -> Result<u64> {
        let (mut connection, started, mut sent) = (Connection::open(self.port)?, Instant::now(), 0);
        connection.set_timeout(REPLY_TIME_MAX)?;
        let (table, sender) = (self.table, fastrand::u64(..));
        while started.elapsed() < self.length {
            let id = |_| match fastrand::f64() < self.update_share {
                true => fastrand::u64(..table.stored),
                false => table.next_id.fetch_add(1, Ordering::Relaxed),
            };
            let ids = Vec::from_iter((0..ROWS).map(id));
            let old =
                Vec::from_iter(ids.iter().filter(|id| **id < table.stored).map(u64::to_string));
            if self.deletes && !old.is_empty() {
                let delete = format!("DELETE FROM {} WHERE id IN ({})", table.name, old.join(", "));
                connection.send(&Request::post("/").body(delete))?.into_result()?;
            }
            let row = |id: &u64| {
                let (month, account, amount) =
                    (table.month(*id), id % 1000, fastrand::u32(..100_000));
                format!("{id}\t2026-0{month}-01\t{account}\t{amount}\tnote {amount}\n")
            };
            let insert = Request::post("/")
                .param("query", &format!("INSERT INTO {} FORMAT TSV", table.name))
                .param("insert_deduplication_token", &format!("{sender}-{sent}"));
            connection.send(&insert.body(String::from_iter(ids.iter().map(row))))?.into_result()?;
            sent += u64::from(ROWS);
            if let Some(pace) = self.pace {
                let due = Duration::from_secs_f64(sent as f64 * f64::from(SENDERS) / pace);
                thread::sleep(due.saturating_sub(started.elapsed()));
            }
        }
        Ok(sent)
    }
}
