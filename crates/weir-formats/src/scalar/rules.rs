//! What the reading of a value depends on, besides its type.

use super::zone::Zone;
use crate::settings::Settings;

/// What the meaning of a spelling depends on.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub settings: &'a Settings,
    /// The zone of a type that names none.
    pub server_zone: &'a Zone,
}
