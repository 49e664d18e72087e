//! Keys, corrections, and rows that change behind weir's back.
