//! A bad record takes the same neighbours to the dead-letter topic, for the same reason.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_testbed::traffic::PARTITIONS;

use crate::interop::connector::case::{CLIENTS, Case};
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pair;
use crate::interop::connector::pair::Pair;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;

/// In the middle of partition 0.
const BAD_INDEX: usize = 10 * PARTITIONS;

pub fn run(rig: &Rig) -> Result<()> {
    let cases = CLIENTS.into_iter().flat_map(|c| Encoding::ALL.map(|e| Case::new(c, e).tolerant()));
    let feeds = Feed::each(rig, "bad", cases)?;
    let weir = rig.weir(&feeds, "");
    let pairs = Pair::each(&feeds, &weir);
    // With the records there first, each partition makes one INSERT on either side.
    let doomed: Vec<_> = feeds.iter().map(produce).collect::<Result<_>>()?;
    pair::start(&pairs)?;
    pair::catch_up(&pairs)?;
    pairs.iter().zip(&doomed).try_for_each(|(pair, doomed)| check(pair, doomed))
}

/// Returns the records that share an INSERT with the bad one, sorted.
fn produce(feed: &Feed) -> Result<Vec<String>> {
    let mut rows = feed.invent(WAVE)?;
    // With a schema it is the connector that fails, in the middle of a row that it is writing.
    let has_schema = feed.case.encoding == Encoding::WithSchema;
    rows[BAD_INDEX]["amount"] = if has_schema { Value::Null } else { json!("a lot") };
    feed.produce(&rows)?;
    let (mut doomed, mut good) = (Vec::new(), Vec::new());
    for (index, row) in rows.into_iter().enumerate() {
        match index % PARTITIONS {
            0 => doomed.push(feed.encode(&row)?),
            _ => good.push(row),
        }
    }
    feed.expect(&good)?;
    doomed.sort();
    Ok(doomed)
}

fn check(pair: &Pair, doomed: &[String]) -> Result<()> {
    let case = &pair.feed.case;
    let (direct, proxied) = (pair.direct.dead_letters()?, pair.proxied.dead_letters()?);
    for (side, letters) in [("directly", &direct), ("through weir", &proxied)] {
        let (values, count) = (letters.iter().map(|letter| &letter.value), letters.len());
        ensure!(values.eq(doomed), "{case}: {side}, {count} dead letters are not the bad INSERT's");
    }
    let (code, weirs) = (direct[0].code, proxied[0].code);
    ensure!(direct == proxied, "{case}: the code is {code:?} directly and {weirs:?} through weir");
    pair.direct.ensure_exact()?;
    let rows = pair.proxied.ensure_exact()?.rows;
    let reason = code.map_or("the connector's own error".to_owned(), |code| format!("code {code}"));
    println!("  {case}: {rows} rows and {} dead letters with {reason} on both sides", doomed.len());
    Ok(())
}
