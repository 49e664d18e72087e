//! What `/status` reports.
