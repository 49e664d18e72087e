//! Redis as it is deployed, and as it fails.
