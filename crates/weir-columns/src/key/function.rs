//! The functions that a key may call.

use super::calendar::DatePart;
use super::numbers::Numbers;
use super::round::{Rounding, Unit};
use super::zone::Zone;
use super::{arithmetic, calendar, convert, round};
use crate::types::DataType;

/// A function of one column. Its constant arguments are part of it.
#[derive(Clone, Debug)]
pub(super) enum Function {
    Negate,
    Convert(DataType),
    FromTicks { scale: u8 },
    ToTicks { scale: u8 },
    Extract(DatePart),
    Round(Rounding, Unit, i64),
}

impl Function {
    /// Leaves NULLs to the caller.
    pub(super) fn apply(&self, argument: &Numbers, zone: &str) -> Option<Numbers> {
        let zone = &mut Zone::named(zone);
        match self {
            Self::Negate => arithmetic::negate(argument),
            Self::Convert(target) => convert::to_type(argument, target, zone),
            Self::FromTicks { scale } => convert::from_ticks(argument, *scale, zone),
            Self::ToTicks { scale } => convert::to_ticks(argument, *scale),
            Self::Extract(part) => calendar::extract(argument, *part, zone),
            Self::Round(rounding, unit, count) => {
                round::down(argument, *rounding, *unit, *count, zone)
            }
        }
    }
}
