//! ClickHouse types, columns, blocks, sorting and key expressions.
