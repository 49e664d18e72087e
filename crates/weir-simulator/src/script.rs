//! Requests and faults at set times, for a case that has a name.

use crate::client::{Request, send};
use crate::fault::Fault;
use crate::row::Row;
use crate::step::Step;
use crate::time::{EPOCH_MS, pause};
use crate::world::{Shared, World};

impl World {
    /// Equal rows get one serial.
    fn enrol(&mut self, row: Row) -> Row {
        let rows = &mut self.history.rows;
        let numbered = |serial| Row { time: EPOCH_MS, serial, ..row };
        rows.iter().copied().find(|other| *other == numbered(other.serial)).unwrap_or_else(|| {
            rows.push(numbered(rows.len()));
            numbered(rows.len() - 1)
        })
    }
}

/// Returns once every request has been acknowledged.
pub(crate) async fn play(world: Shared) {
    let mut senders = Vec::new();
    for (at, step) in world.with(|world| world.scenario.script.clone()) {
        pause(at.saturating_sub(world.now())).await;
        match step {
            Step::Send(host, rows) => {
                let rows = world.with(|world| rows.iter().map(|row| world.enrol(*row)).collect());
                let request = Request { rows, token: Vec::new(), host };
                senders.push(tokio::spawn(send(world.clone(), request)));
            }
            Step::Trap(trap) => world.with(|world| {
                world.history.faults.push(Fault::Trap(trap));
                world.servers.traps.push_back(trap);
            }),
            Step::Fault { fault, host, replica, length } => {
                world.with(|world| world.inflict(fault, host, replica, length));
            }
        }
    }
    for sender in senders {
        sender.await.expect("accepting does not panic");
    }
}
