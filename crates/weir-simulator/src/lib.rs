//! Runs the real delivery, journal, filter and replica code against a simulated world.
//!
//! A seed picks a [`Scenario`]: a table, a cluster, instances of weir and some kinds of fault.
//! Clients then send rows while faults strike, the faults stop, and everything must drain. The
//! clock is tokio's paused one and all chance comes from the seed, so a run can be repeated
//! exactly.
//!
//! `world` holds the state, `servers` plays ClickHouse, `host` runs an instance, `client` sends
//! rows, `faults` breaks things, `script` does both at set times, `operator` pauses and reloads,
//! and `audit` holds the checks. `upserts` has the clients and the checks of `on_conflict`.
//! [`Safeguard`] takes one protection away, to show that the checks
//! notice. [`model`] checks the models in `proto/` with spin.

mod audit;
mod client;
mod copies;
mod fault;
mod faults;
mod history;
mod host;
pub mod model;
mod operator;
mod random;
mod row;
mod run;
mod sabotage;
mod safeguard;
mod scenario;
mod script;
mod servers;
mod step;
mod supervisor;
mod time;
mod upserts;
mod violation;
mod world;

pub use fault::Fault;
pub use row::{Flaw, Row};
pub use run::{Failure, Report, run, search};
pub use safeguard::Safeguard;
pub use scenario::{Engine, Key, Scenario, Upserts, WIDE_WINDOW};
pub use servers::{Commit, Outage, Target, Trap};
pub use step::Step;
pub use violation::{Property, Violation};
