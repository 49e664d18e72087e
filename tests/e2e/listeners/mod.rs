//! TLS, and who may reach the listeners.

mod doors;
mod tls;
