//! The copies of journals, in Redis.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisResult, ScriptInvocation, Value, cmd, from_redis_value};
use weir_delivery::{Change, Contents, CopyError, CopyStore, Restart, Room, Tenure};
use weir_redis::{Error, Link, TIMEOUT};
use weir_upstream::TableName;

use crate::fleet::FleetOptions;
use crate::keys::{Keys, TAG};
use crate::room::{Usage, room};

/// A connection serves nobody else while it waits for a replica.
const CONNECTIONS: usize = 4;
const REPLICA_WAIT: Duration = Duration::from_secs(2);
/// A call gets one more second for each this many bytes.
const BYTES_PER_SECOND: usize = 8 << 20;
const READ_TIME_MAX: Duration = Duration::from_secs(30);

/// The version, whether it is whole, the logs' ranges, and the files.
type RawContents = (u64, bool, Vec<(u64, u64)>, Vec<String>);

pub struct RedisCopies {
    links: Vec<Link>,
    keys: Keys,
    instance: String,
    /// Tells this process from earlier ones of the same instance.
    process: String,
    quota_bytes: u64,
    min_replicas: usize,
    room: Mutex<Room>,
}

/// A copy whose owner has no lease.
pub struct Orphan {
    pub journal_id: u64,
    pub table: TableName,
    pub has_rows: bool,
    /// Whether the owner has given its lease up. Otherwise it may only be out of Redis's reach.
    pub owner_has_left: bool,
}

pub struct Adopted {
    pub tenure: Tenure,
    pub table: TableName,
    /// When its last owner last wrote to it.
    pub written_ms: u64,
    pub contents: Contents,
}

fn unavailable(error: impl ToString) -> CopyError {
    CopyError::Unavailable(error.to_string())
}

fn contents((version, is_whole, ranges, files): RawContents) -> Result<Contents, CopyError> {
    let logs = Vec::from_iter(ranges.into_iter().map(|(first, end)| first..end)).try_into();
    Ok(Contents { version, is_whole, logs: logs.map_err(|_| CopyError::Lost)?, files })
}

impl RedisCopies {
    pub(crate) fn new(options: &FleetOptions, instance: &str, link: &Link) -> Self {
        Self {
            links: (0..CONNECTIONS).map(|_| link.sibling()).collect(),
            keys: Keys::new(&options.redis.namespace),
            instance: instance.into(),
            process: format!("{:016x}", fastrand::u64(..)),
            quota_bytes: options.quota_bytes,
            min_replicas: options.min_replicas,
            room: Mutex::new(Room {
                reason: "Redis has not answered yet".into(),
                ..Room::default()
            }),
        }
    }

    pub(crate) fn note_usage(&self, usage: &Usage) {
        *self.room.lock() = room(self.quota_bytes, usage);
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        *self.room.lock() = Room { reason: error.to_string(), ..Room::default() };
    }

    /// The journals that this instance owns, and the orphans.
    pub async fn list(&self) -> Result<(Vec<u64>, Vec<Orphan>), Error> {
        type Raw = (Vec<String>, Vec<(String, String, String, bool, bool)>);
        let call = || self.invocation("list", Tenure { journal_id: 0, epoch: 0 });
        let (own, orphans): Raw = self.links[0].run(TAG, call).await?;
        let id = |text: &str| u64::from_str_radix(text, 16).ok();
        let orphans =
            orphans.into_iter().filter_map(|(journal, database, name, has_rows, left)| {
                let table = TableName::new(&database, &name);
                Some(Orphan { journal_id: id(&journal)?, table, has_rows, owner_has_left: left })
            });
        Ok((own.iter().filter_map(|text| id(text)).collect(), orphans.collect()))
    }

    /// Takes an orphan, or a copy of this instance's own, under a new epoch. `None` if it is no
    /// orphan, or holds nothing.
    pub async fn adopt(&self, journal_id: u64) -> Result<Option<Adopted>, CopyError> {
        type Raw = Option<(u64, String, String, u64, RawContents)>;
        let call = self.invocation("adopt", Tenure { journal_id, epoch: 0 });
        let adopted: Raw = self.call(journal_id, &call, TIMEOUT).await?;
        let Some((epoch, database, name, written_ms, raw)) = adopted else { return Ok(None) };
        let (tenure, table) = (Tenure { journal_id, epoch }, TableName::new(&database, &name));
        Ok(Some(Adopted { tenure, table, written_ms, contents: contents(raw)? }))
    }

    fn invocation(&self, operation: &str, tenure: Tenure) -> ScriptInvocation<'static> {
        let mut call = self.keys.copies(operation, &self.instance, tenure.journal_id);
        call.arg(&self.process).arg(tenure.epoch);
        call
    }

    /// Runs the script, and waits until a replica has its effect, if there is one.
    async fn call<T: FromRedisValue>(
        &self,
        journal_id: u64,
        call: &ScriptInvocation<'_>,
        limit: Duration,
    ) -> Result<T, CopyError> {
        let ask = async |mut connection: MultiplexedConnection| -> RedisResult<_> {
            let (verdict, value, usage): (String, Value, Usage) =
                call.invoke_async(&mut connection).await?;
            let (mut wanted, mut confirmed) = (0, 0);
            if verdict != "lost" {
                wanted = usage.5.min(1).max(self.min_replicas);
            }
            if (1..=usage.5).contains(&wanted) {
                let (mut wait, patience) = (cmd("WAIT"), REPLICA_WAIT + (limit - TIMEOUT) / 2);
                wait.arg(wanted).arg(patience.as_millis() as u64);
                confirmed = wait.query_async(&mut connection).await?;
            }
            Ok((verdict, value, usage, wanted, confirmed))
        };
        let link = &self.links[journal_id as usize % CONNECTIONS];
        let ((verdict, value, usage, wanted, confirmed), address) =
            link.call(TAG, limit, ask).await.map_err(unavailable)?;
        self.note_usage(&usage);
        match &*verdict {
            _ if confirmed < wanted => Err(unavailable(format!(
                "{confirmed} replicas of Redis at {address} have confirmed a write, of {wanted}"
            ))),
            "lost" => Err(CopyError::Lost),
            "adopted" => {
                Err(CopyError::Adopted { end: from_redis_value(value).map_err(unavailable)? })
            }
            _ => from_redis_value(value).map_err(unavailable),
        }
    }
}

#[async_trait]
impl CopyStore for RedisCopies {
    async fn take(
        &self,
        tenure: Tenure,
        table: &TableName,
        restart: Option<Restart>,
    ) -> Result<Option<Contents>, CopyError> {
        let mut call = self.invocation("take", tenure);
        call.arg(&table.database).arg(&table.name);
        call.arg(restart.map(|Restart { version, end }| (version, end)));
        let raw: Option<RawContents> = self.call(tenure.journal_id, &call, TIMEOUT).await?;
        raw.map(contents).transpose()
    }

    async fn write(&self, tenure: Tenure, change: &Change) -> Result<(), CopyError> {
        let (mut call, mut bytes) = (self.invocation("write", tenure), 0);
        call.arg(change.base).arg(change.version).arg(change.is_checkpoint).arg(change.bytes);
        for log in &change.logs {
            call.arg(log.released).arg(log.first).arg(log.records.len());
            for record in &log.records {
                call.arg(&record[..]);
                bytes += record.len();
            }
        }
        for (name, content) in &change.files {
            let written = content.as_deref().unwrap_or_default();
            call.arg(name).arg(content.is_some()).arg(written);
            bytes += written.len();
        }
        let limit = TIMEOUT + Duration::from_secs((bytes / BYTES_PER_SECOND) as u64);
        self.call::<Value>(tenure.journal_id, &call, limit).await.map(drop)
    }

    async fn remove(&self, tenure: Tenure) -> Result<(), CopyError> {
        let call = self.invocation("remove", tenure);
        self.call::<Value>(tenure.journal_id, &call, TIMEOUT).await.map(drop)
    }

    async fn read_log(
        &self,
        tenure: Tenure,
        log: usize,
        from: u64,
    ) -> Result<Vec<Bytes>, CopyError> {
        let mut call = self.invocation("read_log", tenure);
        call.arg(log + 1).arg(from);
        let records: Vec<Vec<u8>> = self.call(tenure.journal_id, &call, READ_TIME_MAX).await?;
        match records.is_empty() {
            true => Err(CopyError::Lost),
            false => Ok(records.into_iter().map(Bytes::from).collect()),
        }
    }

    async fn read_file(&self, tenure: Tenure, name: &str) -> Result<Bytes, CopyError> {
        let mut call = self.invocation("read_file", tenure);
        call.arg(name);
        self.call::<Vec<u8>>(tenure.journal_id, &call, READ_TIME_MAX).await.map(Bytes::from)
    }

    async fn holds(&self, journal_id: u64, seq: u64) -> Result<bool, CopyError> {
        let mut call = self.invocation("holds", Tenure { journal_id, epoch: 0 });
        call.arg(seq);
        self.call(journal_id, &call, TIMEOUT).await
    }

    fn room(&self) -> Room {
        self.room.lock().clone()
    }
}
