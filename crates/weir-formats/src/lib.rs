//! The INSERT lexer and ClickHouse's input formats.
