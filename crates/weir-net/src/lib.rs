//! Connections with and without TLS.
