//! Keeps the targets of materialized views equal to their SELECTs over a table's current rows.
//!
//! A *report* is such a target, and a *group* is the rows of a report that merge into one. A
//! [`Lineage`] says which reports a table feeds, and which of them can be recomputed. To change some
//! groups, weir takes the [`Lock`], builds their partition anew in a spare table, and swaps it in.
//!
//! Delivery reaches all this through [`Reports`], so that a simulator can stand in. [`audit`] and
//! [`repair`] are the operator's commands.

pub mod audit;
mod compare;
mod copies;
mod grants;
mod groups;
mod history;
mod layers;
mod lineage;
mod lock;
mod measures;
mod mend;
mod pass;
mod queries;
pub mod repair;
mod row_views;
mod server;
mod slices;
mod sql;
mod swap;
mod upkeep;
mod versions;

pub use copies::await_copies;
pub use grants::{Grant, needed_grants};
pub use lineage::{Keys, Lineage};
pub use lock::{Lock, is_locked};
pub use mend::ServerReports;
pub use pass::{Doubt, DoubtKind, Outcome, Pass, Problem, ProblemKind, Reports, Work};
pub use server::Server;
pub use slices::Scope;
pub use upkeep::{Readers, Report, Upkeep};
pub use versions::{Key, Versioning};
