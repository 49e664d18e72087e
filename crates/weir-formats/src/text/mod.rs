//! The two notations for composite values, JSON and SQL literals, and the scanner under them.

pub(crate) mod escape;
pub(crate) mod json;
pub(crate) mod json_syntax;
pub(crate) mod literal;
mod scanner;
pub(crate) mod shortcut;

pub(crate) use scanner::{BOM, Scanner};
