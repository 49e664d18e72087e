//! The admin listener: its routes, `/status`, `/metrics` and the status page.
//!
//! It knows nothing of the two client protocols.

mod advice;
mod control;
mod dead_letters;
mod fleet;
mod guard;
mod history;
mod instances;
mod metrics;
mod page;
mod parameters;
mod reply;
mod reporter;
mod routes;
mod snapshot;

pub use control::Control;
pub use fleet::AdminRequest;
pub use reporter::Reporter;
pub use routes::Admin;
