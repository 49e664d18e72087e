//! TLS, and who may reach the listeners.

mod access;
mod tls;
