//! Connections to ClickHouse, its replicas, table catalog and key lookups.
