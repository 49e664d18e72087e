//! TLS, and who may reach the listeners.
