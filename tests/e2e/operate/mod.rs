//! The admin routes: the books, metrics, pauses, reloads, shadow mode and `--discard`.

mod books;
mod discard;
mod letters;
mod memory;
mod metrics;
mod pause;
mod reload;
mod rig;
mod runbooks;
mod shadow;
