//! The connector has committed its offsets, and the machine that holds the rows never comes back.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir_testbed::Client;
use weir_testbed::deployment::Deployment;
use weir_testbed::http::Request;

use crate::interop::connector::case::Case;
use crate::interop::connector::feed::Feed;
use crate::interop::connector::pipeline::Pipeline;
use crate::interop::connector::records::{Encoding, WAVE};
use crate::interop::connector::rig::Rig;

const ADOPTION_TIME_MAX: Duration = Duration::from_secs(30);

pub fn run(rig: &Rig) -> Result<()> {
    let case = Case::new(Client::V1, Encoding::Schemaless).tasks(2).records_per_poll(20);
    let feed = &Feed::each(rig, "destroyed", [case])?[0];
    let deployment = Deployment::start(&rig.weir_binary, &rig.behind_weir, &feed.table.name());
    let [heir, lost] = &deployment.instances;
    let mut pipeline = Pipeline::through(heir, feed);
    pipeline.port = deployment.http_port();
    pipeline.submit()?;
    pipeline.await_tasks()?;

    ensure!(heir.admin(&Request::post("/pause")).status == 200, "the fleet was not paused");
    feed.add(WAVE)?;
    pipeline.watch("its offsets", || Ok(pipeline.lag()? == 0))?;
    let held = lost.metric("weir_rows_pending", &[]);
    ensure!(held > 0, "the balancer gave the instance no rows");
    feed.add(WAVE)?;
    lost.destroy();
    let destroyed = Instant::now();
    ensure!(heir.admin(&Request::post("/resume")).status == 200, "the fleet was not resumed");
    pipeline.await_rows()?;
    let took = destroyed.elapsed();
    pipeline.catch_up()?;
    let rows = pipeline.ensure_exact()?.rows;
    ensure!(took < ADOPTION_TIME_MAX, "the rows took {took:.0?}");
    println!(
        "  {}: {held} rows were committed and held; {rows} rows, exact after {took:.0?}",
        feed.case
    );
    Ok(())
}
