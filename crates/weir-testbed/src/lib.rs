//! Real ClickHouse, Redis and weir processes for tests and the demo.
