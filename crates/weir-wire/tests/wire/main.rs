//! The codecs against captured conversations and hostile sizes.

mod golden;
mod limits;
