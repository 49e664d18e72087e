//! Multiplies by a power of ten in x87 extended precision, which has a 64-bit significand.
//!
//! The server's fast float parser does that on x86-64, and its last bit depends on each rounding.

const POWER_MIN: i32 = -323;
const POWER_MAX: i32 = 308;
const POWER_COUNT: usize = (POWER_MAX - POWER_MIN + 1) as usize;

static POWERS_OF_TEN: [Extended; POWER_COUNT] = powers_of_ten();

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
pub(super) struct Extended {
    pub significand: u64,
    pub exponent: i32,
}

impl Extended {
    /// `value` is positive and normal.
    pub fn from_f64(value: f64) -> Self {
        let bits = value.to_bits();
        Self { significand: bits & ((1 << 52) - 1) | 1 << 52, exponent: (bits >> 52) as i32 - 1075 }
    }

    pub fn ten_to(power: i32) -> Option<Self> {
        POWERS_OF_TEN.get(usize::try_from(power - POWER_MIN).ok()?).copied()
    }

    pub fn times(self, factor: u64) -> Self {
        Self::rounded(u128::from(self.significand) * u128::from(factor), self.exponent)
    }

    /// To nearest, with ties to even.
    const fn rounded(value: u128, exponent: i32) -> Self {
        let excess = 64u32.saturating_sub(value.leading_zeros());
        let (kept, twice_lost) = (value >> excess, (value & ((1 << excess) - 1)) << 1);
        let up = twice_lost > 1 << excess || (twice_lost == 1 << excess && kept & 1 == 1);
        let kept = kept + up as u128;
        let carry = (kept >> 64) as i32;
        Self { significand: (kept >> carry) as u64, exponent: exponent + excess as i32 + carry }
    }
}

/// Steps away from 1 with 124 bits, so the error stays far below the 64 bits that are kept.
const fn powers_of_ten() -> [Extended; POWER_COUNT] {
    let mut table = [Extended { significand: 1, exponent: 0 }; POWER_COUNT];
    let (mut up, mut down) = ((1 << 123, -123), (1 << 123, -123));
    let mut power = 1;
    while power <= -POWER_MIN {
        up = narrowed(up.0 * 10, up.1);
        down = narrowed((down.0 << 4) / 10, down.1 - 4);
        table[(-power - POWER_MIN) as usize] = Extended::rounded(down.0, down.1);
        if power <= POWER_MAX {
            table[(power - POWER_MIN) as usize] = Extended::rounded(up.0, up.1);
        }
        power += 1;
    }
    table
}

const fn narrowed(value: u128, exponent: i32) -> (u128, i32) {
    let excess = 4 - value.leading_zeros();
    (value >> excess, exponent + excess as i32)
}
