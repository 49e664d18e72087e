//! Reads and writes the change log: the intent of the last step, and a tombstone for each key that
//! was deleted. `proto/records.md` specifies its rows.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use weir_columns::{Block, Put};
use weir_upstream::change_log::{KeeperPlace, fields, name};
use weir_upstream::{
    ColumnInfo, Current, Error, Insert, KeyRange, Lookup, Pinned, Session, Survey, TableName,
};
use weir_views::Lock;
use weir_wire::Code;
use xxhash_rust::xxh3::xxh3_64;

use super::fold::Version;
use super::intent::Intent;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::keyed::keys::{Mark, Scheme};

/// The places of the columns.
const KEY: usize = 0;
const SLICE: usize = 1;
const SERIAL: usize = 2;
const VALUE: usize = 4;
const ROWS: usize = 5;

/// The first byte of each value.
const FORMAT: u8 = 1;
const UNFINISHED: [u8; 2] = [FORMAT, 1];
const FINISHED: [u8; 2] = [FORMAT, 0];
const NEVER: u32 = u32::MAX;

#[derive(Clone)]
pub(in crate::keyed) struct ChangeLog {
    /// Begins the key of each tombstone. It differs for a table that has taken over the name, and
    /// whenever keys or versions would be written differently.
    scope: [u8; 8],
}

/// What the replicas' logs say of the last step.
#[derive(Default)]
pub(in crate::keyed) struct Head {
    pub serial: u64,
    pub unfinished: Option<Intent>,
    /// How many replicas show it. What only one shows may never have been committed, and an older
    /// intent would return in its place.
    pub holders: usize,
    /// Whether some replica has no log.
    is_lacking: bool,
}

pub(super) struct Tombstone {
    pub key: Vec<u8>,
    pub mark: Mark,
    pub version: Version,
}

impl ChangeLog {
    pub fn new(definition: u64, version: Option<&ColumnInfo>) -> Self {
        let mut bytes = Vec::from(definition.to_le_bytes());
        bytes.put_string(version.map_or("", |column| &column.type_name));
        Self { scope: xxh3_64(&bytes).to_le_bytes() }
    }

    /// Each write reaches two replicas, so the newest answer of all is right.
    pub(in crate::keyed) async fn head(
        &self,
        survey: &mut Survey,
        table: &TableName,
    ) -> Result<Head, Fault> {
        let (mut head, mut holder) = (Head::default(), None);
        for (at, session) in survey.sessions().iter_mut().enumerate() {
            let found = newest(&mut **session, table, &[Vec::new()], ROWS).await?;
            head.is_lacking |= found.is_none();
            let Some(found) = found.filter(|found| found.rows() > 0) else { continue };
            if serial(&found, 0) > head.serial {
                (head.serial, head.holders) = (serial(&found, 0), 0);
                holder = (value(&found, 0)? == &UNFINISHED[1..]).then_some(at);
            }
            head.holders += usize::from(serial(&found, 0) == head.serial);
        }
        if let Some(at) = holder {
            let found = newest(&mut *survey.sessions()[at], table, &[Vec::new()], ROWS + 1).await?;
            let found = found.filter(|found| found.rows() > 0 && serial(found, 0) == head.serial);
            let found = found.ok_or(Fault::passing("the change log is being written"))?;
            let intent =
                blocking(|| Intent::decode(found.columns[ROWS].scalar(0).unwrap_or_default()));
            head.unfinished = Some(intent.map_err(|error| unreadable(&error))?);
        }
        Ok(head)
    }

    /// The version that each of these keys was last deleted with, if it was.
    pub(in crate::keyed) async fn tombstones(
        &self,
        survey: &mut Survey,
        table: &TableName,
        keys: impl Iterator<Item = &[u8]>,
    ) -> Result<HashMap<Vec<u8>, Version>, Fault> {
        let keys = Vec::from_iter(keys.map(|key| [&self.scope, key].concat()));
        let mut latest = HashMap::<_, (u64, Version)>::new();
        for session in survey.sessions().iter_mut().filter(|_| !keys.is_empty()) {
            let found = newest(&mut **session, table, &keys, ROWS).await?.unwrap_or_default();
            for row in 0..found.rows() {
                let Some(key) = self.own_key(&found, row) else { continue };
                let (known, other) = (latest.entry(key.to_vec()).or_default(), value(&found, row)?);
                if serial(&found, row) > known.0 {
                    *known = (serial(&found, row), other.to_vec());
                }
            }
        }
        Ok(latest.into_iter().map(|(key, (_, version))| (key, version)).collect())
    }

    /// The keys that the filter must not call new although the table may lack them. `None` if these
    /// slices have `rows_max` of them.
    pub async fn marks(
        &self,
        survey: &mut Survey,
        table: &TableName,
        scheme: &Scheme,
        slices: Range<i64>,
        rows_max: usize,
    ) -> Result<Option<Vec<Mark>>, Fault> {
        let mut marks = Vec::new();
        for block in self.head(survey, table).await?.unfinished.iter().flat_map(Intent::blocks) {
            marks.extend(scheme.keys(block)?.marks);
        }
        let (key, slices) = (fields(SLICE + 1), slices.start.into()..slices.end.into());
        let range = KeyRange { within: Some((key[SLICE].clone(), slices)), key, rows_max };
        for session in survey.sessions() {
            let mut rows = 0;
            let mut collect = |block: Block| {
                rows += block.rows();
                marks.extend((0..block.rows()).filter_map(|row| {
                    let slice = block.columns[SLICE].integer(row, true)? as i64;
                    Some(Mark { slice, fingerprint: xxh3_64(self.own_key(&block, row)?) })
                }));
            };
            let scanned = session.scan(&name(table), &range, &mut collect).await;
            unless_missing(scanned, &mut **session).await?;
            if rows >= rows_max {
                return Ok(None);
            }
        }
        Ok(Some(marks))
    }

    fn own_key<'a>(&self, block: &'a Block, row: usize) -> Option<&'a [u8]> {
        block.columns[KEY].scalar(row)?.strip_prefix(&self.scope)
    }

    /// The rows that announce a step. Without an intent they say that the last one is finished.
    pub(super) fn rows(
        &self,
        head: &mut Head,
        now_ms: u64,
        intent: Option<&Intent>,
        (tombstones, ttl): (&[Tombstone], Duration),
    ) -> Block {
        // The clock outbids a part that was never committed, on a replica that is away.
        head.serial = now_ms.max(head.serial + 1);
        let mut block = Block::new(fields(ROWS + 1));
        let mut push = |key: &[u8], slice: i64, expires: u32, value: &[u8], rows: &[u8]| {
            let cells = [
                key,
                &slice.to_le_bytes(),
                &head.serial.to_le_bytes(),
                &expires.to_le_bytes(),
                value,
                rows,
            ];
            block.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push_scalar(cell));
        };
        let state = if intent.is_some() { UNFINISHED } else { FINISHED };
        push(&[], i64::MIN, NEVER, &state, &intent.map(Intent::encode).unwrap_or_default());
        let expires = u32::try_from((now_ms / 1000).saturating_add(ttl.as_secs())).unwrap_or(NEVER);
        for Tombstone { key, mark, version } in tombstones {
            push(
                &[&self.scope[..], key].concat(),
                mark.slice,
                expires,
                &[&[FORMAT][..], version].concat(),
                &[],
            );
        }
        block
    }
}

impl Head {
    /// Creates the log where it is missing, and joins it to the others.
    pub async fn create_log(&mut self, context: &Context, pinned: &Pinned) -> Result<(), Fault> {
        if !std::mem::take(&mut self.is_lacking) {
            return Ok(());
        }
        let (table, log) = (context.name(), name(context.name()));
        let mut survey = context.replicas.everyone(&pinned.pin_state()).await?;
        let mut path =
            pinned.status.as_ref().map(|status| format!("{}_weir_changes", status.keeper_path));
        for session in survey.sessions().iter_mut().filter(|_| pinned.status.is_some()) {
            match session.replica_status(&log).await {
                Err(Error::NoTable) => {}
                status => path = Some(status?.keeper_path),
            }
        }
        for session in survey.sessions() {
            let mut place = None;
            if let Some(path) = path.clone() {
                place =
                    Some(KeeperPlace { path, replica: session.replica_status(table).await?.name });
            }
            session.create_change_log(&log, place.as_ref()).await?;
        }
        Ok(())
    }
}

/// Sends the rows only while the lock shows.
pub(super) async fn write(
    context: &Context,
    pinned: &mut Pinned,
    lock: &Lock,
    rows: &Block,
) -> Result<(), Fault> {
    let ordinary = context.insert(pinned, rows, &Default::default(), None);
    let insert = Insert { query_id: lock.statement_id(), ..ordinary };
    let server = pinned.session.server().to_owned();
    let mut watcher = context.replicas.cluster().session(&|name| name == server).await?;
    pinned.session.open(&name(context.name()), &insert).await?;
    lock.confirm(&mut *watcher, &insert.query_id).await?;
    Ok(pinned.session.finish(Some(rows)).await?)
}

/// The newest row of each key, in the first `columns`. `None` if the server has no log.
async fn newest(
    session: &mut dyn Session,
    table: &TableName,
    keys: &[Vec<u8>],
    columns: usize,
) -> Result<Option<Block>, Fault> {
    let (mut wanted, columns) = (Block::new(fields(KEY + 1)), fields(columns));
    keys.iter().for_each(|key| wanted.columns[KEY].push_scalar(key));
    let current = Current::Highest(columns[SERIAL].name.clone());
    let lookup = Lookup { keys: wanted, indexed: Vec::new(), columns, current };
    let found = session.lookup(&name(table), &lookup).await;
    unless_missing(found, session).await
}

async fn unless_missing<T>(
    answer: Result<T, Error>,
    session: &mut dyn Session,
) -> Result<Option<T>, Fault> {
    match answer {
        Err(error) if error.code() == Some(Code::UNKNOWN_TABLE) => {
            Ok(session.ping().await.map(|()| None)?)
        }
        answer => Ok(Some(answer?)),
    }
}

fn serial(block: &Block, row: usize) -> u64 {
    block.columns[SERIAL].integer(row, false).unwrap_or(0) as u64
}

fn value(block: &Block, row: usize) -> Result<&[u8], Fault> {
    let value = block.columns[VALUE].scalar(row).and_then(|value| value.strip_prefix(&[FORMAT]));
    value.ok_or_else(|| unreadable(&"its format needs a newer weir"))
}

fn unreadable(why: &dyn std::fmt::Display) -> Fault {
    Fault::held(format!("the change log is unreadable: {why}"))
}
