//! Key names, and the form in which values pass to and from the scripts.

use std::time::Duration;

use weir_redis::escape;

use crate::backend::{Exchange, Outcome, Prefix, bounded};

/// The keys of one table, which share a hash tag.
pub struct Keys(String);

impl Keys {
    pub fn new(namespace: &str, table: &str) -> Self {
        Self(format!("{}:{{t:{}}}", escape(namespace), escape(table)))
    }

    /// A string and a hash that belong to no table.
    pub fn probe(namespace: &str) -> [String; 2] {
        ["string", "hash"].map(|kind| format!("{}:{{probe}}:{kind}", escape(namespace)))
    }

    pub fn purpose(namespace: &str) -> String {
        format!("{}:{{purpose}}", escape(namespace))
    }

    pub fn meta(&self) -> String {
        format!("{}:meta", self.0)
    }

    pub fn lease(&self) -> String {
        format!("{}:turn", self.0)
    }

    pub fn slice(&self, slice: i64) -> String {
        format!("{}:slice:{slice}", self.0)
    }

    pub fn memo(&self, id: [u8; 16]) -> String {
        format!("{}:memo:{:032x}", self.0, u128::from_be_bytes(id))
    }
}

/// Rounds up, since a hold must not end early.
pub fn millis(duration: Duration) -> u64 {
    bounded(duration).as_nanos().div_ceil(1_000_000) as u64
}

pub fn pack(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().map(|number| number.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

pub fn unpack_one(bytes: &[u8]) -> Option<u64> {
    bytes.try_into().ok().map(u64::from_le_bytes)
}

/// The outcome's name, warm, the incarnation, the length and the tail.
pub type RawOutcome = (String, bool, Vec<u8>, usize, Vec<u8>);

/// `None` if the reply does not add up: a tail with a gap would make stored keys look new.
pub fn outcome(raw: RawOutcome, exchange: &Exchange) -> Option<Outcome> {
    let (name, warm, incarnation, length, tail) = raw;
    match name.as_str() {
        "absent" => Some(Outcome::Absent),
        "overflowed" => Some(Outcome::Overflowed),
        "unfit" => Some(Outcome::Unfit { warm }),
        "unread" => Some(Outcome::Unread { warm }),
        "read" => {
            let now = Prefix { incarnation: unpack_one(&incarnation)?, length };
            let seen = exchange.seen.filter(|seen| seen.incarnation == now.incarnation);
            let known = seen.map_or(exchange.mirrored.len(), |seen| seen.length);
            let tail: Vec<u64> = tail.chunks(8).map(unpack_one).collect::<Option<_>>()?;
            let adds_up = known + tail.len() + exchange.unseen.len() == length;
            adds_up.then_some(Outcome::Read { warm, tail, now })
        }
        _ => None,
    }
}
