//! The steps of `docs/kafka-connect.md`, with records arriving between them.

use anyhow::Result;

use crate::interop::connector::case::{CLIENTS, Case};
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    let cases = CLIENTS.map(|client| Case::new(client, Encoding::Schemaless).tasks(2));
    Feed::each(rig, "move", cases)?.iter().try_for_each(there_and_back)
}

fn there_and_back(feed: &Feed) -> Result<()> {
    let mut pipeline = Pipeline::direct(feed);
    pipeline.submit()?;
    pipeline.await_tasks()?;
    feed.add(WAVE)?;
    pipeline.await_rows()?;

    feed.add(WAVE)?;
    pipeline.stop()?;
    let weir = feed.rig.weir_before(pipeline.server, std::slice::from_ref(feed), "");
    switch(&mut pipeline, weir.http_port())?;
    // weir must also know the rows that were stored before it ran.
    pipeline.rewind()?;
    pipeline.catch_up()?;

    feed.add(WAVE)?;
    pipeline.stop()?;
    weir.flush();
    weir.terminate();
    switch(&mut pipeline, feed.rig.direct.http_port())?;

    let rows = pipeline.ensure_exact()?.rows;
    println!("  {}: onto weir, rewound, and back; {rows} rows, exact", feed.case);
    Ok(())
}

fn switch(stopped: &mut Pipeline, port: u16) -> Result<()> {
    stopped.feed.add(WAVE)?;
    stopped.port = port;
    stopped.submit()?;
    stopped.resume()?;
    stopped.catch_up()
}
