//! Clients that change and delete a few keys, and the plain map that the table must come to equal.
//!
//! Each instance has one client, which waits for each reply as a sink does. The order of a key's
//! changes is therefore known: it has one writer, or versions, or writers of different columns.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use weir_columns::Block;
use weir_delivery::Rows;

use crate::client::{Request, send};
use crate::random::{any, one_in};
use crate::row::{DEFAULT_EXTRA, FIELDS, Flaw, Row, UPSERT_FIELDS, block, cell, cells};
use crate::scenario::Upserts;
use crate::servers::Part;
use crate::time::{EPOCH_MS, Time, pause};
use crate::violation::Property;
use crate::world::{Shared, World};

const KEYS_PER_CLIENT: u64 = 3;
/// The ids from here on have several writers.
const SHARED: u64 = 100;
/// Well within the time for which weir remembers a token.
const RETRY_AGE_MAX: Time = 120_000;
const FLUSH_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn play(world: Shared) {
    let instances = world.with(|world| world.hosts.len());
    join_all((0..instances).map(|host| play_one(&world, host))).await;
}

async fn play_one(world: &Shared, host: usize) {
    let mut earlier = Vec::<(Time, Request)>::new();
    for number in 0..world.with(|world| world.scenario.requests) {
        pause(any(&[0, 0, 100, 1300, 1300, 6000, 25_000])).await;
        earlier.retain(|(sent, _)| world.now() < sent + RETRY_AGE_MAX);
        if !earlier.is_empty() && one_in(4) {
            send(world.clone(), earlier[fastrand::usize(..earlier.len())].1.clone()).await;
            continue;
        }
        let rows = world.with(|world| {
            if one_in(6) {
                world.strike(host, fastrand::usize(..world.scenario.replicas));
            }
            Vec::from_iter((0..fastrand::usize(1..5)).map(|_| world.invent_change(host)))
        });
        let token = if one_in(3) { Vec::new() } else { format!("t{host}-{number}").into() };
        let (request, sent) = (Request { rows, token, host }, world.now());
        send(world.clone(), request.clone()).await;
        world.with(|world| world.history.changes.extend(&request.rows));
        earlier.extend((!request.token.is_empty()).then_some((sent, request)));
        let table = world.with(|world| world.hosts[host].table().filter(|_| one_in(4)).cloned());
        if let Some(table) = table
            && timeout(FLUSH_PATIENCE, table.flush()).await.is_ok()
        {
            let is_own = |id| id / KEYS_PER_CLIENT == host as u64;
            world.with(|world| world.check_keys(Property::NeverEarly, is_own));
        }
    }
}

pub(crate) fn supplied(rows: &[Row]) -> Rows {
    let fields = Vec::from_iter(FIELDS.iter().chain(&*UPSERT_FIELDS).cloned());
    let omitted = |name: &str| {
        let lacks = |row: &Row| {
            (name == "extra" && row.extra.is_none()) || (name == "note" && row.note.is_none())
        };
        Vec::from_iter((0..rows.len()).filter(|at| lacks(&rows[*at])))
    };
    let omitted = Vec::from_iter(fields.iter().map(|field| omitted(&field.name)));
    Rows::with_omissions(block(fields, rows), &omitted).expect("four shapes at most")
}

impl World {
    fn rule(&self) -> Upserts {
        self.scenario.upserts.expect("the table has on_conflict")
    }

    fn invent_change(&mut self, host: usize) -> Row {
        let (Upserts { merges, versioned }, serial) = (self.rule(), self.history.rows.len());
        let is_shared = merges != versioned && host < 2 && one_in(2);
        let first = if is_shared { SHARED } else { host as u64 * KEYS_PER_CLIENT };
        let is_flawed = self.scenario.bad_rows && one_in(6);
        // Under a merge, a later row would mend a flawed one, and keep its other columns.
        let gives = |writer: usize| {
            (!is_flawed && if is_shared && merges { host == writer } else { one_in(2) })
                .then(|| fastrand::u64(10..1000))
        };
        let shuffle = if versioned && !merges { fastrand::u64(..8) * 1000 } else { 0 };
        let row = Row {
            time: EPOCH_MS,
            id: first + fastrand::u64(..KEYS_PER_CLIENT),
            day: one_in(4).into(),
            account: fastrand::u64(..3),
            version: shuffle + serial as u64,
            serial,
            extra: gives(0),
            note: gives(1),
            gone: !(is_flawed || (is_shared && merges)) && one_in(5),
            flaw: is_flawed.then_some(Flaw::BreaksConstraint),
        };
        self.history.rows.push(row);
        row
    }

    /// The rows of a block, which may each be made of several changes.
    pub fn merged_rows(&self, block: &Block) -> Vec<Row> {
        let row = |(at, serial): (usize, u64)| Row {
            extra: cell(block, "extra", at),
            note: cell(block, "note", at),
            ..self.history.rows[serial as usize]
        };
        cells(block, "serial").into_iter().enumerate().map(row).collect()
    }

    fn model(&self) -> BTreeMap<u64, Row> {
        let (Upserts { merges, versioned }, mut map) = (self.rule(), BTreeMap::<u64, Row>::new());
        let mut changes =
            Vec::from_iter(self.history.changes.iter().filter(|row| row.flaw.is_none()));
        changes.sort_by_key(|row| versioned.then_some(row.version));
        for row in changes {
            let old = map.remove(&row.id).filter(|_| merges).unwrap_or_default();
            let new = Row { extra: row.extra.or(old.extra), note: row.note.or(old.note), ..*row };
            map.extend((!row.gone).then_some((row.id, new)));
        }
        map
    }

    pub fn check_keys(&mut self, property: Property, is_meant: impl Fn(u64) -> bool) {
        let has_one_order = |row: &Row| row.id < SHARED || self.rule().versioned;
        let values = |row: &Row| {
            let last_change = has_one_order(row).then_some(row.serial);
            (row.id, row.extra.unwrap_or(DEFAULT_EXTRA), row.note.unwrap_or(0), last_change)
        };
        let mut stored = Vec::from_iter(
            self.servers.table().live_rows().filter(|row| is_meant(row.id)).map(values),
        );
        stored.sort_unstable();
        let wanted =
            Vec::from_iter(self.model().values().filter(|row| is_meant(row.id)).map(values));
        if stored != wanted {
            self.violate(property, format!("the table has {stored:?}, and the model {wanted:?}"));
        }
    }

    pub fn check_upserts_end(&mut self) {
        self.check_keys(Property::Kept, |_| true);
        let mut dead = self.hosts.iter().flat_map(|host| host.dead_rows());
        if let Some(serial) = dead.find(|serial| self.history.rows[*serial as usize].flaw.is_none())
        {
            self.violate(
                Property::Kept,
                format!("the change {serial} is a dead letter without cause"),
            );
        }
    }

    /// Called just before a part is committed. A replica that was away may fetch it before it has
    /// caught up on the deletes.
    pub fn check_one_row(&mut self, part: &Part) {
        let (table, present) =
            (self.servers.table(), self.servers.mask(|replica| !replica.was_ever_away()));
        let others = table
            .visible(present)
            .filter(|(_, other)| other.is_committed() && other.name != part.name);
        let mut ids = Vec::from_iter(
            others.map(|(row, _)| row.id).chain(table.live_rows().map(|row| row.id)),
        );
        for row in &part.rows {
            if row.gone || ids.contains(&row.id) {
                return self.violate(Property::Once, format!("{row:?} is a second row of its key"));
            }
            ids.push(row.id);
        }
    }
}
