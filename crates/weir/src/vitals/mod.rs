//! The early signs of trouble on each replica.
