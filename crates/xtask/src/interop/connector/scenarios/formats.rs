//! With nothing going wrong, weir changes no value.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_testbed::traffic::PARTITIONS;

use crate::interop::connector::case::{CLIENTS, Case};
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pair;
use crate::interop::connector::pair::Pair;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;

pub fn every_format(rig: &Rig) -> Result<()> {
    let cases = || CLIENTS.into_iter().flat_map(|c| Encoding::ALL.map(|e| Case::new(c, e)));
    store_two_waves(rig, &Feed::each(rig, "plain", cases())?)?;
    let feeds = Feed::each(rig, "once", cases().map(Case::exactly_once))?;
    store_two_waves(rig, &feeds)?;
    feeds.iter().try_for_each(ensure_state_is_kept)
}

/// With `exactlyOnce`, the second wave reads the state that the first wrote.
fn store_two_waves(rig: &Rig, feeds: &[Feed]) -> Result<()> {
    let weir = rig.weir(feeds, "");
    let pairs = Pair::each(feeds, &weir);
    pair::start(&pairs)?;
    for _ in 0..2 {
        pair::add(&pairs, WAVE)?;
        pair::catch_up(&pairs)?;
    }
    pairs.iter().try_for_each(Pair::ensure_same)
}

fn ensure_state_is_kept(feed: &Feed) -> Result<()> {
    let last_offset = 2 * WAVE / PARTITIONS - 1;
    let finished = feed.rig.behind_weir.query_u64(&format!(
        "SELECT count() FROM {}.connect_state \
         WHERE state = 'AFTER_PROCESSING' AND maxOffset = {last_offset}",
        feed.name
    ));
    ensure!(finished == PARTITIONS as u64, "{}: {finished} partitions have their state", feed.case);
    Ok(())
}

pub fn evolve(rig: &Rig) -> Result<()> {
    let cases = CLIENTS.map(|c| Case::new(c, Encoding::WithSchema).set("auto.evolve", true));
    let feeds = Feed::each(rig, "evolve", cases)?;
    // Rows of the old layout are still in the journal when the ALTER comes.
    let weir = rig.weir(&feeds, "[batch]\nmax_delay = \"60s\"\n");
    let pairs = Pair::each(&feeds, &weir);
    pair::start(&pairs)?;
    pair::add(&pairs, WAVE)?;
    pair::sides(&pairs).try_for_each(|side| side.watch("its offsets", || Ok(side.lag()? == 0)))?;
    for feed in &feeds {
        feed.widen("note Nullable(String)")?;
        let mut rows = feed.invent(WAVE)?;
        for (index, row) in rows.iter_mut().enumerate() {
            row.insert("note".to_owned(), json!(format!("note {index}")));
        }
        feed.expect(&rows)?;
        feed.produce(&rows)?;
    }
    pair::catch_up(&pairs)?;
    pairs.iter().try_for_each(Pair::ensure_same)
}
