//! weir takes no rows for a while. The V1 client waits that out. V2 gives up, and the scenarios
//! show that each of its two ways to do so can be mended without loss.

use anyhow::{Result, ensure};
use weir_testbed::{Client, Weir};

use crate::interop::connector::case::Case;
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;
use crate::interop::connector::wait::wait_for;

const CRASHES: usize = 24;
/// Room for a few of a wave's eight INSERTs.
const SMALL_QUOTA: &str = "[batch]\njournal_quota = \"24KiB\"\n";

/// What a connector does when weir will not take its INSERT.
#[derive(Clone, Copy)]
enum Reaction {
    Retries,
    DeadLetters,
    Fails,
}

const REACTIONS: [Reaction; 4] =
    [Reaction::Retries, Reaction::Retries, Reaction::DeadLetters, Reaction::Fails];

/// In the order of [`REACTIONS`].
fn cases() -> [Case; 4] {
    let [v1, v2] = [Client::V1, Client::V2].map(|client| Case::new(client, Encoding::Schemaless));
    [
        v1.clone().tolerant(),
        v1.tolerant().exactly_once(),
        // Dead letters are written after the whole poll, and each of its INSERTs may take 80 s.
        v2.clone().tolerant().records_per_poll(1),
        v2.set("errors.tolerance", "none"),
    ]
}

/// weir stops on SIGTERM, and records arrive while it is down.
pub fn restart(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "restart", cases())?;
    let weir = rig.weir(&feeds, "");
    let pipelines = start(&feeds, &weir)?;
    add_wave(&feeds)?;
    terminate(&weir)?;
    add_wave(&feeds)?;
    await_giving_up(&pipelines)?;
    weir.restart();
    mend_and_check(&pipelines, &REACTIONS)
}

/// weir ends again and again while V1's requests are in flight, and so at any point of one.
pub fn crashes(rig: &Rig) -> Result<()> {
    let case = |encoding| Case::new(Client::V1, encoding).tasks(2).tolerant().records_per_poll(5);
    let cases = [
        case(Encoding::Schemaless),
        case(Encoding::WithSchema),
        case(Encoding::Csv).exactly_once(),
    ];
    let feeds = Feed::each(rig, "crash", cases)?;
    let weir = rig.weir(&feeds, "");
    let pipelines = start(&feeds, &weir)?;
    let inserts = || weir.metric("weir_inserts_total", &[]);
    for round in 1..=CRASHES {
        let before = inserts();
        add_wave(&feeds)?;
        wait_for("INSERTs to flow", || Ok(inserts() > before))?;
        if round % 4 == 0 {
            terminate(&weir)?;
        }
        weir.kill();
        weir.restart();
    }
    mend_and_check(&pipelines, &[Reaction::Retries; 3])
}

fn terminate(weir: &Weir) -> Result<()> {
    ensure!(weir.terminate().success(), "weir failed on SIGTERM:\n{}", weir.log());
    Ok(())
}

/// Without Redis, rows of a keyed table are accepted and not delivered.
pub fn full_journal(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "full", cases())?;
    let weir = rig.weir(&feeds, SMALL_QUOTA);
    let pipelines = start(&feeds, &weir)?;
    rig.redis.kill();
    let filled = add_wave(&feeds).and_then(|()| await_giving_up(&pipelines));
    let lags: Result<Vec<_>> = pipelines.iter().map(Pipeline::lag).collect();
    rig.redis.restart();
    filled?;
    for (lag, reaction) in lags?.into_iter().zip(REACTIONS) {
        ensure!(lag > 0 || !matches!(reaction, Reaction::Retries), "a journal did not fill");
    }
    mend_and_check(&pipelines, &REACTIONS)
}

fn start<'a>(feeds: &'a [Feed], weir: &'a Weir) -> Result<Vec<Pipeline<'a>>> {
    let pipelines: Vec<_> = feeds.iter().map(|feed| Pipeline::through(weir, feed)).collect();
    pipelines.iter().try_for_each(Pipeline::submit)?;
    pipelines.iter().try_for_each(Pipeline::await_tasks)?;
    add_wave(feeds)?;
    pipelines.iter().try_for_each(Pipeline::catch_up)?;
    Ok(pipelines)
}

fn add_wave(feeds: &[Feed]) -> Result<()> {
    feeds.iter().try_for_each(|feed| feed.add(WAVE).map(drop))
}

/// The outage lasts until V2 has given up, which V1 has outlasted by then.
fn await_giving_up(pipelines: &[Pipeline]) -> Result<()> {
    pipelines.iter().zip(REACTIONS).try_for_each(|(pipeline, reaction)| match reaction {
        Reaction::Retries => Ok(()),
        Reaction::DeadLetters => {
            pipeline.watch("dead letters", || Ok(!pipeline.dead_letters()?.is_empty()))
        }
        Reaction::Fails => wait_for("V2's task to fail", || Ok(pipeline.failure()?.is_some())),
    })
}

fn mend_and_check(pipelines: &[Pipeline], reactions: &[Reaction]) -> Result<()> {
    for (pipeline, &reaction) in pipelines.iter().zip(reactions) {
        let story = mend(pipeline, reaction)?;
        pipeline.catch_up()?;
        let rows = pipeline.ensure_exact()?.rows;
        println!("  {}: {story}; {rows} rows, exact", pipeline.feed.case);
    }
    Ok(())
}

fn mend(pipeline: &Pipeline, reaction: Reaction) -> Result<String> {
    if let Reaction::Fails = reaction {
        pipeline.restart_failed_tasks()?;
    }
    pipeline.catch_up()?;
    let letters: Vec<_> = pipeline.dead_letters()?.into_iter().map(|letter| letter.value).collect();
    let (feed, count) = (pipeline.feed, letters.len());
    if let Reaction::DeadLetters = reaction {
        feed.rig.broker.produce(&feed.name, &letters)?;
        return Ok(format!("{count} good records became dead letters, and were produced again"));
    }
    ensure!(count == 0, "{}: {count} records became dead letters", feed.case);
    Ok(match reaction {
        Reaction::Fails => "the task failed, and was restarted".to_owned(),
        _ => "no task failed, no dead letter".to_owned(),
    })
}
