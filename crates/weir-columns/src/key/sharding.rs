//! Evaluates the sharding key of a `Distributed` table.

use naive_cityhash::cityhash64;
use siphasher::sip::SipHasher24;
use xxhash_rust::xxh64::xxh64;

use super::arithmetic::Modulo;
use super::expr::Expr;
use super::{Part, Scope, parse};
use crate::block::Block;
use crate::column::Column;
use crate::types::DataType;

#[derive(Clone, Copy, Debug)]
enum Hash {
    City,
    Int,
    Sip,
    Xx,
}

#[derive(Clone, Debug)]
enum Form {
    Number(Expr),
    /// Of these columns.
    Hash(Hash, Vec<String>),
}

#[derive(Clone, Debug)]
pub struct ShardingKey {
    form: Form,
    server_zone: String,
}

impl ShardingKey {
    /// `None` if weir cannot evaluate it.
    pub fn parse(text: &str, server_zone: &str) -> Option<Self> {
        let hash = || {
            let (function, arguments) = parse::outer_call(text)?;
            let column =
                |argument| if let Expr::Column(name) = argument { Some(name) } else { None };
            let columns = arguments.into_iter().map(column).collect::<Option<Vec<_>>>()?;
            let hash = match (&*function, columns.len()) {
                ("cityHash64", 1..) => Hash::City,
                ("intHash64", 1) => Hash::Int,
                ("sipHash64", 1) => Hash::Sip,
                ("xxHash64", 1) => Hash::Xx,
                _ => return None,
            };
            Some(Form::Hash(hash, columns))
        };
        let form = hash().or_else(|| parse::expression(text).map(Form::Number))?;
        Some(Self { form, server_zone: server_zone.to_owned() })
    }

    /// For each row, the number that the server divides by the sum of the weights. `None` if the
    /// block lacks a column, or the server's answer is in doubt.
    pub fn values(&self, block: &Block) -> Option<Vec<u64>> {
        let rows = 0..block.rows();
        let (hash, names) = match &self.form {
            Form::Hash(hash, names) => (hash, names),
            Form::Number(expr) => {
                let scope =
                    Scope { block, server_zone: &self.server_zone, modulo: Modulo::Current };
                return match scope.part(expr)? {
                    Part::Stored(data_type, column) => {
                        rows.map(|row| unsigned(data_type, column, row)).collect()
                    }
                    // What a negative value becomes depends on the width that the server gives it.
                    Part::Computed(data_type, column) => rows
                        .map(|row| u64::try_from(integer(&data_type, &column, row)?).ok())
                        .collect(),
                };
            }
        };
        let columns = names.iter().map(|name| block.column(name)).collect::<Option<Vec<_>>>()?;
        let of_row = |row| {
            let mut hashes =
                columns.iter().map(|(field, column)| hash.of(&field.data_type, column, row));
            let first = hashes.next()??;
            hashes.try_fold(first, |so_far, next| Some(combine(so_far, next?)))
        };
        rows.map(of_row).collect()
    }
}

fn integer(data_type: &DataType, column: &Column, row: usize) -> Option<i128> {
    let is_integer = matches!(data_type.plain(), DataType::Int { .. } | DataType::UInt { .. });
    column.integer(row, data_type.is_signed_integer()).filter(|_| is_integer)
}

fn unsigned(data_type: &DataType, column: &Column, row: usize) -> Option<u64> {
    let value = integer(data_type, column, row)?;
    Some(if data_type.width()? <= 4 { u64::from(value as u32) } else { value as u64 })
}

impl Hash {
    fn of(self, data_type: &DataType, column: &Column, row: usize) -> Option<u64> {
        let is_text = matches!(data_type.plain(), DataType::String | DataType::FixedString(_));
        let (bytes, number) = (column.scalar(row)?, integer(data_type, column, row));
        match self {
            Self::Int => number.map(|number| mix(number as u64)),
            _ if !is_text && number.is_none() && *data_type.plain() != DataType::Uuid => None,
            Self::City if number.is_some() => Some(mix(column.integer(row, false)? as u64)),
            Self::City => Some(cityhash64(bytes)),
            Self::Sip => Some(SipHasher24::new().hash(bytes)),
            Self::Xx => Some(xxh64(bytes, 0)),
        }
    }
}

/// ClickHouse's `intHash64`: MurmurHash3's finalizer, after a salt.
fn mix(value: u64) -> u64 {
    let fold = |value: u64| value ^ value >> 33;
    let once = fold(value ^ 0x4CF2_D2BA_AE6D_A887).wrapping_mul(0xFF51_AFD7_ED55_8CCD);
    fold(fold(once).wrapping_mul(0xC4CE_B9FE_1A85_EC53))
}

/// CityHash's reduction of 128 bits to 64.
fn combine(low: u64, high: u64) -> u64 {
    let round = |a: u64, b: u64| {
        let product = (a ^ b).wrapping_mul(0x9DDF_EA08_EB38_2D69);
        product ^ product >> 47
    };
    round(high, round(low, high)).wrapping_mul(0x9DDF_EA08_EB38_2D69)
}
