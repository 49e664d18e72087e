//! weir takes no rows for a while. The V1 client waits that out. V2 gives up, and the scenarios
//! show that each of its two ways to do so can be mended without loss.

use anyhow::{Result, ensure};
use weir_testbed::{Client, Weir};

use super::WAVE;
use crate::interop::connector::case::Case;
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::Encoding;
use crate::interop::connector::rig::Rig;
use crate::interop::connector::wait::wait_for;

const RESTARTS: usize = 6;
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
        v2.clone().tolerant(),
        v2.set("errors.tolerance", "none"),
    ]
}

/// SIGTERM and SIGKILL in turn, each while a wave is on its way, and another wave while weir is down.
pub fn restart(rig: &Rig) -> Result<()> {
    let feeds = Feed::each(rig, "restart", cases())?;
    let weir = rig.weir(&feeds, "");
    let pipelines = start(&feeds, &weir)?;
    for round in 0..RESTARTS {
        add_wave(&feeds)?;
        if round % 2 == 0 {
            ensure!(weir.terminate().success(), "weir failed on SIGTERM:\n{}", weir.log());
        } else {
            weir.kill();
        }
        add_wave(&feeds)?;
        await_giving_up(&pipelines)?;
        weir.restart();
    }
    mend_and_check(&pipelines)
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
    mend_and_check(&pipelines)
}

fn start<'a>(feeds: &'a [Feed], weir: &'a Weir) -> Result<Vec<Pipeline<'a>>> {
    let pipelines: Vec<_> = feeds.iter().map(|feed| Pipeline::through(weir, feed)).collect();
    pipelines.iter().try_for_each(Pipeline::submit)?;
    add_wave(feeds)?;
    pipelines.iter().try_for_each(Pipeline::catch_up)?;
    Ok(pipelines)
}

/// The V1 connectors come last, so that they are at work when the next fault comes.
fn add_wave(feeds: &[Feed]) -> Result<()> {
    feeds.iter().rev().try_for_each(|feed| feed.add(WAVE).map(drop))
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

fn mend_and_check(pipelines: &[Pipeline]) -> Result<()> {
    for (pipeline, reaction) in pipelines.iter().zip(REACTIONS) {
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
