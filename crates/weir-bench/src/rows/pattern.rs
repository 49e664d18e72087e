//! The values that many rows share. What makes a row unique is left as a [`Hole`].

use fastrand::Rng;

use super::hole::Hole;
use super::schema::COLUMNS;

const CURRENCIES: [&str; 5] = ["EUR", "USD", "CNY", "BRL", "JPY"];
/// Some need escapes, and some more than one byte a character.
const NAME_STEMS: [&str; 6] = ["shop", "kiosk", "café", "商店", "\"a\\b\"", "tab\there"];
/// A `Decimal(20, 8)` counts in units of 10^-8.
pub const UNITS_PER_CENT: i128 = 1_000_000;

pub enum Cell {
    Text(String),
    /// With its width in bytes.
    Integer(i128, usize),
    Decimal(i128),
    Null,
    Hole(Hole),
    /// The column's DEFAULT. JSON leaves it out, and the other formats must spell it.
    Default(Box<Cell>),
}

/// `run` goes in the upper half of `provider_uid`, so that a check can find one run's rows.
pub fn pattern(run: u32, cents: u32, rng: &mut Rng) -> [Cell; COLUMNS.len()] {
    use Cell::{Decimal, Text};
    let int8 = |number: i8| Cell::Integer(number.into(), 1);
    let int32 = |number: i32| Cell::Integer(number.into(), 4);
    let int64 = |number: u64| Cell::Integer(number.into(), 8);
    let (product, provider, group) = (rng.i32(1..400), rng.i32(1..30), rng.i32(1..12));
    let (account, currency) = (rng.u64(1..200_000), rng.usize(..CURRENCIES.len()));
    let amount = i128::from(cents) * UNITS_PER_CENT;
    let paid_out = rng.i128(0..=amount * 2);
    [
        Cell::Hole(Hole::Id),
        Cell::Hole(Hole::ProviderTxn),
        Cell::Hole(Hole::RoundRef),
        Cell::Hole(Hole::OrderRef),
        int32(product),
        Text(format!("product-{product}")),
        int64(u64::from(run) << 32 | u64::from(rng.u32(..))),
        Text(format!("p{provider}_{account}")),
        int32(provider),
        Text(format!("PRV{provider}")),
        either(int32(rng.i32(1..6)), int32(0), rng),
        int64(account),
        Text(format!("{}-{account}", NAME_STEMS[account as usize % NAME_STEMS.len()])),
        int32(rng.i32(1..50)),
        int8(rng.i8(-1..=1)),
        either(Cell::Hole(Hole::SessionRef), Text(String::new()), rng),
        int32(group),
        Text(format!("G{group}")),
        int32(currency as i32 + 1),
        Text(CURRENCIES[currency].to_owned()),
        Decimal(amount),
        Decimal(paid_out),
        Decimal(paid_out - amount),
        Decimal(amount),
        Decimal(amount / 137),
        int32(rng.i32(-2..=2)),
        either(int32(rng.i32(0..5)), int32(1), rng),
        int8(1),
        int8(rng.i8(0..=1)),
        int8(rng.i8(0..4)),
        Cell::Hole(Hole::BeginMs),
        Cell::Hole(Hole::SettleMs),
        if rng.bool() { Cell::Hole(Hole::SettleMs) } else { Cell::Null },
    ]
}

fn either(given: Cell, default: Cell, rng: &mut Rng) -> Cell {
    if rng.bool() { given } else { Cell::Default(Box::new(default)) }
}
