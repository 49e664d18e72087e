//! Seeded rows that look like payments, about 300 bytes each.

use fastrand::Rng;

use super::row::{Cell, Event, Key, Money};

const CURRENCIES: [&str; 5] = ["EUR", "USD", "CNY", "BRL", "JPY"];
/// Some need escapes in JSON, and some more than one byte a character.
const NAME_STEMS: [&str; 6] = ["shop", "kiosk", "café", "商店", "\"a\\b\"", "tab\there"];
/// How long before its arrival a row may have settled, which puts a batch out of order.
const LAG_MS_MAX: u64 = 2000;

/// A source of rows, no two with the same key.
#[derive(Debug)]
pub struct Generator(Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    /// A new transaction that settled at exactly this time.
    pub fn event(&mut self, settle_ms: u64) -> Event {
        let (id, rev) = (uuid(&mut self.0), 1);
        self.with_key(Key { settle_ms, id, rev })
    }

    /// Rows that settled in the two seconds up to `now_ms`, in no order. A few are revisions of
    /// the row before, and differ from its key in `rev` alone.
    pub fn rows(&mut self, count: usize, now_ms: u64) -> Vec<Event> {
        let mut rows: Vec<Event> = Vec::with_capacity(count);
        for _ in 0..count {
            let row = match rows.last() {
                Some(last) if last.key.rev == 1 && self.0.u8(..20) == 0 => self.revision(last),
                _ => {
                    let lag_ms = self.0.u64(..LAG_MS_MAX);
                    self.event(now_ms - lag_ms)
                }
            };
            rows.push(row);
        }
        rows
    }

    fn revision(&mut self, original: &Event) -> Event {
        // -1 sorts before 1 only if it is compared as signed.
        let rev = if self.0.bool() { -1 } else { 2 };
        self.with_key(Key { rev, ..original.key.clone() })
    }

    fn with_key(&mut self, key: Key) -> Event {
        let amount = Money(self.0.i128(1..50_000) * 1_000_000);
        let seed = self.0.u64(..);
        Event { key, amount, seed }
    }
}

impl Event {
    /// Every column, in the table's order.
    pub(super) fn cells(&self) -> [(&'static str, Cell); 34] {
        use Cell::{Decimal, Int8, Int32, NullableUInt64, Text, UInt32, UInt64};
        let rng = &mut Rng::with_seed(self.seed);
        let (product, provider, group) = (rng.u32(1..400), rng.u32(1..30), rng.u32(1..12));
        let (account, currency) = (rng.u64(1..200_000), rng.usize(..CURRENCIES.len()));
        let name_stem = NAME_STEMS[account as usize % NAME_STEMS.len()];
        let (settle_ms, amount) = (self.key.settle_ms, self.amount.0);
        let paid_out = rng.i128(0..=amount * 2);
        [
            ("id", Text(self.key.id.clone())),
            ("provider_txn", Text(format!("{:018}", rng.u64(..10_u64.pow(18))))),
            ("round_ref", Text(format!("{:024x}", rng.u128(..1 << 96)))),
            ("order_ref", Text((0..14).map(|_| rng.alphanumeric()).collect())),
            ("product_id", UInt32(product)),
            ("product_code", Text(format!("product-{product}"))),
            ("provider_uid", UInt64(rng.u64(..))),
            ("provider_login", Text(format!("p{provider}_{account}"))),
            ("provider_id", UInt32(provider)),
            ("provider_code", Text(format!("PRV{provider}"))),
            ("channel_id", either(UInt32(rng.u32(1..6)), UInt32(0), rng)),
            ("account_id", UInt64(account)),
            ("account_name", Text(format!("{name_stem}-{account}"))),
            ("tenant_id", UInt32(rng.u32(1..50))),
            ("confirm_state", Int8(rng.i8(-1..=1))),
            ("session_ref", either(Text(uuid(rng)), Text(String::new()), rng)),
            ("group_id", UInt32(group)),
            ("group_code", Text(format!("G{group}"))),
            ("currency_id", UInt32(currency as u32 + 1)),
            ("currency", Text(CURRENCIES[currency].to_owned())),
            ("amount", Decimal(self.amount)),
            ("paid_out", Decimal(Money(paid_out))),
            ("net_amount", Decimal(Money(paid_out - amount))),
            ("volume", Decimal(Money(amount))),
            ("rebate", Decimal(Money(amount / 137))),
            ("outcome", Int32(rng.i32(-2..=2))),
            ("txn_type", either(Int32(rng.i32(0..5)), Int32(1), rng)),
            ("rev", Int8(self.key.rev)),
            ("marker", Int8(rng.i8(0..=1))),
            ("status", Int8(rng.i8(0..4))),
            ("begin_ms", UInt64(settle_ms.saturating_sub(rng.u64(..60_000)))),
            ("settle_ms", UInt64(settle_ms)),
            ("outcome_ms", NullableUInt64(rng.bool().then_some(settle_ms))),
            ("create_time", UInt32((settle_ms / 1000) as u32).omitted()),
        ]
    }
}

/// Half of the rows give a value, and half leave the column to its default.
fn either(given: Cell, default: Cell, rng: &mut Rng) -> Cell {
    if rng.bool() { given } else { default.omitted() }
}

pub(crate) fn uuid(rng: &mut Rng) -> String {
    let (a, b, c) = (rng.u32(..), rng.u16(..), rng.u16(0x4000..0x5000));
    let (d, e) = (rng.u16(0x8000..0xc000), rng.u64(..1 << 48));
    format!("{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}")
}
