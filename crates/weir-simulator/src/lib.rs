//! Runs the real delivery, journal, filter and replica code against a simulated world.
//!
//! A seed picks a [`Scenario`]: a table, a cluster, instances of weir and some kinds of fault.
//! Clients then send rows while faults strike, the faults stop, and everything must drain. The clock
//! is tokio's paused one and all chance comes from the seed, so a run can be repeated exactly.
//!
//! `world` holds the state, `servers` plays ClickHouse, `host` runs an instance, `client` sends
//! rows, `faults` breaks things, `script` does both at set times, `operator` pauses and reloads,
//! and `audit` holds the checks. [`Safeguard`] takes one protection away, to show that the checks
//! notice. [`model`] checks `proto/delivery.pml` with spin.

mod audit;
mod client;
mod faults;
mod host;
pub mod model;
mod operator;
mod row;
mod run;
mod sabotage;
mod scenario;
mod script;
mod servers;
mod world;

pub use audit::{Property, Violation};
pub use faults::Fault;
pub use row::{Flaw, Row};
pub use run::{Failure, Report, run, search};
pub use sabotage::Safeguard;
pub use scenario::{Engine, Key, Scenario, WIDE_WINDOW};
pub use script::Step;
pub use servers::{Commit, Outage, Target, Trap};
