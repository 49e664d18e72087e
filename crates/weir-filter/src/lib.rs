//! Key fingerprints by slice of time, in memory and in Redis.
