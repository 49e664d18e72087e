//! The admin routes: the books, metrics, pauses, reloads, shadow mode and `--discard`.

mod dead_letters;
mod discard;
mod memory;
mod metrics;
mod pause;
mod reload;
mod rig;
mod row_counts;
mod runbooks;
mod shadow;
