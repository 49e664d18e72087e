//! `weir bench`.
