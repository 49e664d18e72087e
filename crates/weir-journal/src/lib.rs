//! A checksummed segment log with group commit.
