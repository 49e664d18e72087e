//! The books, the metrics and the admin routes.
