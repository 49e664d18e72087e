//! An operator who pauses instances and tries a key out, while clients write and faults strike.

use std::time::Duration;

use tokio::time::timeout;
use weir_delivery::Table;

use crate::random::{any, one_in};
use crate::time::pause;
use crate::violation::Property;
use crate::world::Shared;

const ACTS: usize = 6;
const QUIET_TIME_MAX: Duration = Duration::from_secs(60);

pub(crate) async fn work(world: Shared) {
    let scenario = world.with(|world| world.scenario.clone());
    for _ in 0..if scenario.operated { ACTS } else { 0 } {
        pause(any(&[0, 700, 1300, 3000, 9000])).await;
        let host = fastrand::usize(..scenario.instances);
        if !scenario.tries_a_key() || one_in(4) {
            pause_for_a_while(&world, host).await;
            continue;
        }
        let shadow = any(&[None, Some(true), Some(false), Some(false)]);
        world.with(|world| {
            world.note(format_args!("the operator sets shadow = {shadow:?} at weir{host}"));
            world.hosts[host].shadow = shadow;
        });
        if let Some((table, _)) = process(&world, host) {
            table.reconfigure(scenario.policy(shadow), Duration::ZERO).await;
        }
    }
}

fn process(world: &Shared, host: usize) -> Option<(Table, u64)> {
    world.with(|world| Some((world.hosts[host].table()?.clone(), world.hosts[host].life)))
}

async fn pause_for_a_while(world: &Shared, host: usize) {
    let Some((table, life)) = process(world, host) else { return };
    world.with(|world| world.note(format_args!("the operator pauses weir{host}")));
    let is_quiet = table.pause().is_ok()
        && timeout(QUIET_TIME_MAX, table.await_quiet()).await.is_ok()
        && world.with(|world| world.hosts[host].life == life && world.hosts.len() == 1);
    drop(table);
    for _ in 0..any(&[1, 20, 200]) {
        world.with(|world| {
            if is_quiet && world.servers.running.iter().any(|query| !query.is_open()) {
                world.violate(Property::Paused, "an INSERT runs after the pause returned".into());
            }
        });
        pause(100).await;
    }
    loop {
        if let Some((table, _)) = process(world, host)
            && table.resume().await.is_ok()
        {
            return world.with(|world| world.note(format_args!("weir{host} is resumed")));
        }
        pause(1000).await;
    }
}
