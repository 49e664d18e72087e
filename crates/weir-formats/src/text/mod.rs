//! The two notations for composite values, JSON and SQL literals, and the scanner under them.

pub(crate) use self::scanner::{BOM, Scanner};

pub(crate) mod escape;
mod inference;
pub(crate) mod json;
pub(crate) mod json_object;
pub(crate) mod json_syntax;
pub(crate) mod literal;
mod scanner;
pub(crate) mod shortcut;
