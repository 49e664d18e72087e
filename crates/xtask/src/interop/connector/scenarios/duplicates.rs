//! The four ways in which a row comes twice.

use std::time::Duration;

use anyhow::{Result, ensure};
use weir_testbed::Client;

use crate::interop::connector::case::{CLIENTS, Case};
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pair;
use crate::interop::connector::pair::Pair;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::relay::Relay;
use crate::interop::connector::rig::Rig;
use crate::interop::connector::worker::COMMIT_INTERVAL;

const NEVER: Duration = Duration::from_secs(3600);

fn plain_cases() -> [Case; 2] {
    CLIENTS.map(|client| Case::new(client, Encoding::Schemaless))
}

fn cases_with_exactly_once() -> impl Iterator<Item = Case> {
    plain_cases().into_iter().flat_map(|case| [case.clone(), case.exactly_once()])
}

/// While one task waits for its reply, the other pushes that INSERT out of the server's window.
/// A window of one block stands for 1000 at the rate of production.
pub fn lost_reply(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "lost", cases_with_exactly_once().map(|case| case.tasks(2)))?;
    let weir = rig.weir(&feeds, "");
    let mut pairs = Pair::each(&feeds, &weir);
    let mut relays = Vec::new();
    for side in pairs.iter_mut().flat_map(|pair| [&mut pair.direct, &mut pair.proxied]) {
        side.feed.table.set_dedup_window(side.server, 1);
        let relay = Relay::start(side.port)?;
        side.port = relay.port();
        relays.push(relay);
    }
    pair::start(&pairs)?;
    pair::add(&pairs, WAVE)?;
    for (side, relay) in pair::sides(&pairs).zip(&relays) {
        side.watch("a reply to swallow", || Ok(relay.has_swallowed()))?;
    }
    pair::add(&pairs, WAVE)?;
    pair::catch_up(&pairs)?;
    for (side, relay) in pair::sides(&pairs).zip(&relays) {
        let (case, gave_up) = (&side.feed.case, relay.client_gave_up());
        ensure!(gave_up == (case.client == Client::V1), "{case}: timed out is {gave_up}");
    }
    pairs.iter().try_for_each(Pair::ensure_duplicates_only_directly)
}

pub fn killed_worker(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "killed", plain_cases())?;
    let weir = rig.weir(&feeds, "");
    let pairs = Pair::each(&feeds, &weir);
    rig.worker.kill_and_restart(NEVER)?;
    let stored = store_in_two_waves(&pairs);
    // Later scenarios need this worker even if this one has failed.
    rig.worker.kill_and_restart(COMMIT_INTERVAL)?;
    stored?;
    pair::start(&pairs)?;
    pair::catch_up(&pairs)?;
    pairs.iter().try_for_each(Pair::ensure_duplicates_only_directly)
}

/// Some copies follow their original at once, and some come after it is stored.
pub fn produced_twice(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "twice", cases_with_exactly_once())?;
    let weir = rig.weir(&feeds, "");
    let pairs = Pair::each(&feeds, &weir);
    pair::start(&pairs)?;
    let mut late = Vec::new();
    for feed in &feeds {
        let rows = feed.invent(WAVE)?;
        feed.expect(&rows)?;
        feed.produce(&[&rows, &rows[..WAVE / 8]].concat())?;
        late.push(rows[WAVE - WAVE / 8..].to_vec());
    }
    pair::catch_up(&pairs)?;
    feeds.iter().zip(&late).try_for_each(|(feed, rows)| feed.produce(rows))?;
    pair::catch_up(&pairs)?;
    pairs.iter().try_for_each(Pair::ensure_duplicates_only_directly)
}

pub fn rewind(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "rewind", plain_cases())?;
    let weir = rig.weir(&feeds, "");
    let pairs = Pair::each(&feeds, &weir);
    store_in_two_waves(&pairs)?;
    pair::sides(&pairs).try_for_each(Pipeline::rewind)?;
    pair::catch_up(&pairs)?;
    pairs.iter().try_for_each(Pair::ensure_duplicates_only_directly)
}

/// A replay reads both waves at once, so its INSERTs have other boundaries and other tokens.
fn store_in_two_waves(pairs: &[Pair]) -> Result<()> {
    pair::start(pairs)?;
    for _ in 0..2 {
        pair::add(pairs, WAVE)?;
        pair::sides(pairs).try_for_each(Pipeline::await_rows)?;
    }
    Ok(())
}
