//! A load generator for weir or any ClickHouse endpoint.
