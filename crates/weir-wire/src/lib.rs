//! ClickHouse's native packets and compressed frames.
