//! Clients that send rows, repeat them, correct them and retry until they are acknowledged.

use std::time::Duration;

use weir_delivery::{AcceptError, Entry, Table};
use weir_journal::Durable;

use crate::history::{Answer, Offer};
use crate::random::{any, one_in};
use crate::row::{Flaw, Row, supplied};
use crate::scenario::{Engine, Key};
use crate::time::{EPOCH_MS, pause};
use crate::upserts;
use crate::world::{Shared, World};

/// How old an event is: live, in a slice that is not worth warming, or past the horizon.
const AGES_MS: [u64; 8] = [0, 0, 0, 0, 0, 0, 7_200_000, 200_000_000];

#[derive(Clone)]
pub(crate) struct Request {
    pub rows: Vec<Row>,
    pub token: Vec<u8>,
    /// Where it goes first.
    pub host: usize,
}

impl World {
    fn invent(&mut self, like: Option<Row>) -> Row {
        let (scenario, serial) = (&self.scenario, self.history.rows.len());
        let flawed = scenario.bad_rows && one_in(6);
        let breaks_view = scenario.has_views && one_in(2);
        let mut row = Row {
            time: like.map_or(EPOCH_MS + self.now - any(&AGES_MS), |like| like.time),
            id: like.map_or(serial as u64, |like| like.id),
            day: one_in(4).into(),
            account: fastrand::u64(..3),
            version: fastrand::u64(..4),
            serial,
            extra: (!one_in(8)).then(|| fastrand::u64(1..100)),
            note: None,
            gone: false,
            flaw: flawed.then_some(if breaks_view {
                Flaw::BreaksView
            } else {
                Flaw::BreaksConstraint
            }),
        };
        // Merges replace rows only within a partition.
        if let (Some(like), Engine::Replacing | Engine::Versioned) = (like, scenario.engine) {
            row.day = like.day;
        }
        self.history.rows.push(row);
        row
    }

    /// A new key, or in a table with a key also a row sent before or another row with its key.
    fn next_row(&mut self) -> Row {
        let rows = &self.history.rows;
        if self.scenario.key == Key::None || rows.is_empty() || one_in(2) {
            return self.invent(None);
        }
        let earlier = any(&rows[rows.len().saturating_sub(any(&[3, 100]))..]);
        if one_in(2) { earlier } else { self.invent(Some(earlier)) }
    }

    fn next_request(&mut self, earlier: &[Request]) -> Request {
        if !earlier.is_empty() && one_in(5) {
            return earlier[fastrand::usize(..earlier.len())].clone();
        }
        let mut token = if one_in(2) { format!("t{}", earlier.len()).into() } else { Vec::new() };
        let rows: Vec<_> = (0..fastrand::usize(1..5)).map(|_| self.next_row()).collect();
        if let Some(other) = earlier.last().filter(|other| !other.token.is_empty() && one_in(8)) {
            token = other.token.clone();
            self.history.token_clashes.extend(other.rows.iter().chain(&rows).map(|row| row.serial));
        }
        Request { rows, token, host: fastrand::usize(..self.hosts.len()) }
    }
}

/// Returns once every request has been acknowledged.
pub(crate) async fn play(world: Shared) {
    let scenario = world.with(|world| world.scenario.clone());
    if scenario.upserts.is_some() {
        return upserts::play(world).await;
    }
    let (mut requests, mut senders) = (Vec::new(), Vec::new());
    // A table that sums its rows cannot show whether another instance has delivered an original.
    let roams = scenario.key != Key::None || scenario.engine == Engine::Plain;
    for _ in 0..scenario.requests {
        pause(any(&[0, 0, 100, 1300, 1300, 6000, 25_000])).await;
        let request = world.with(|world| {
            if one_in(6) {
                world.strike(
                    fastrand::usize(..scenario.instances),
                    fastrand::usize(..scenario.replicas),
                );
            }
            world.next_request(&requests)
        });
        let everywhere = roams && one_in(3);
        for host in (0..scenario.instances).filter(|host| everywhere || *host == request.host) {
            senders.push(tokio::spawn(send(world.clone(), Request { host, ..request.clone() })));
        }
        requests.push(request);
    }
    for sender in senders {
        sender.await.expect("accepting does not panic");
    }
}

pub(crate) async fn send(world: Shared, request: Request) {
    let Request { rows, token, host } = request;
    let is_upserted = world.with(|world| world.scenario.upserts.is_some());
    let entry = Entry {
        conditions: Default::default(),
        accepted_ms: 0,
        token,
        deduplicate: true,
        rows: if is_upserted { upserts::supplied(&rows) } else { supplied(&rows) },
    };
    loop {
        let table = world.with(|world| {
            let host = &world.hosts[host];
            host.table().filter(|_| world.now >= host.frozen_until).cloned()
        });
        if let Some(table) = table
            && offer(&world, host, table, &rows, &entry).await
        {
            return;
        }
        pause(3000).await;
    }
}

/// True if the rows were acknowledged and the client heard of it.
async fn offer(world: &Shared, host: usize, table: Table, rows: &[Row], entry: &Entry) -> bool {
    let has_token = !entry.token.is_empty();
    let (number, life) = world.with(|world| {
        let (rows, table) = (rows.to_vec(), world.servers.current());
        world.history.offers.push(Offer {
            host,
            at: world.now,
            has_token,
            rows,
            table,
            answer: Answer::Unknown,
        });
        (world.history.offers.len() - 1, world.hosts[host].life)
    });
    let accepted = table.accept(entry.clone(), Duration::from_secs(2)).await;
    let waits = world.with(|world| {
        let answer = match &accepted {
            Ok(durable) => Answer::Acknowledged(durable.seq()),
            Err(AcceptError::Full | AcceptError::NoCopy(_)) => Answer::Refused,
            Err(AcceptError::Fatal(_) | AcceptError::Unconfirmed(_)) => Answer::Unknown,
        };
        world.note(format_args!("weir{host} answers {answer:?} to {}", brief(rows)));
        world.history.offers[number].answer = answer;
        if matches!(accepted, Err(AcceptError::Fatal(_))) && world.hosts[host].life == life {
            world.hosts[host].crash(one_in(2));
        }
        world.scenario.clients_wait && world.scenario.upserts.is_none()
    });
    let Ok(durable) = accepted else { return false };
    if waits {
        tokio::spawn(await_commit(world.clone(), table.clone(), durable, number));
    }
    if waits && one_in(5) {
        tokio::spawn(await_flush(world.clone(), table, host));
    }
    true
}

// Tokio wakes the receivers of a watch in an order that no seed controls, so these two use no
// chance and leave no trace.

async fn await_commit(world: Shared, table: Table, durable: Durable, offer: usize) {
    let outcome = table.committed(&durable).await;
    world.with(|world| world.check_commit(offer, outcome));
}

async fn await_flush(world: Shared, table: Table, host: usize) {
    let end = table.end();
    table.flush().await;
    world.with(|world| world.check_flush(host, end));
}

fn brief(rows: &[Row]) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| {
        rows.iter().try_for_each(
            |Row { serial, id, version, day, account, extra, note, gone, flaw, .. }| {
                write!(
                    f,
                    "[{serial}: id {id} v{version} day {day} account {account} {extra:?} {note:?} gone {gone} {flaw:?}]"
                )
            },
        )
    })
}
