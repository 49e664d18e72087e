//! Values in the spellings that clients use, and in some that they should not.

use std::net::{Ipv4Addr, Ipv6Addr};

use weir_columns::DataType;
use weir_testbed::Version;

use super::Generator;

pub enum Value {
    Null,
    /// JSON may put it in quotes.
    Number(String),
    /// Never in quotes.
    Word(String),
    Text(Vec<u8>),
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
    Tuple(Vec<String>, Vec<Value>),
}

const PIECES: &[&[u8]] = &[
    b"a",
    b"xyz",
    b"0",
    b" ",
    b",",
    b";",
    b"'",
    b"\"",
    b"\\",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"/",
    b"\xC3\xA9",
    b"\xF0\x9F\x98\x80",
    b"\xFF",
    b"\\N",
    b"NULL",
    b"]",
    b"}",
    b")",
    b"\x08",
];

const ODD: &str = "|0|1|2|-1|-0|+1|007|255|256|-129|1.0|1.|.5|-.5|1e2|1E-2|1e+2|0e0|1e400|1e-400
    |5e-324|0x10|1_0|--1|+|-|.|e1|true|false|True|TRUE|yes|on|nan|NaN|-nan|inf|+inf|-inf|Inf
    |Infinity|-Infinity|null|NULL|\\N|4294967295|4294967296|9223372036854775807|12345|20240102
    |-9223372036854775808|18446744073709551616|1700000000|170000000|1700000000.25|1700000000123
    |1700000000123456|1700000000123456789|10413791999|10413792000|-1700000000|1970-01-01
    |1969-12-31|2149-06-06|2149-06-07|1900-01-01|1899-12-31|2299-12-31|2300-01-01|0000-00-00
    |2023-02-29|2024-1-2|2024/01/02|2024.01.02|2024-01-02 3:04:05|2024-01-02 03:04
    |2024-01-02 24:00:00|2024-03-31 02:30:00|2024-10-27 02:30:00|2024-03-31 03:00:00
    |2106-02-07 06:28:15|2106-02-07 07:28:16|1970-01-01 00:00:00|1969-12-31 23:59:59.5
    |1950-06-01 12:00:00.25|2262-04-11 23:47:17|2024-01-02T03:04:05Z|2024-01-02 03:04:05+05
    |2024-01-02T03:04:05.123456789-0330|2024/01/02T03:04:05+14:00|2024-01-02 03:04:05.
    |1970-01-01T00:30:00+01:00|1:02:03|-00:00:01|999:59:59|01:02:03.4567|1.2.3.4|01.2.3.4|1.2.3
    |::|::ffff:1.2.3.4|1:2:3:4:5:6:7::|::2:3:4:5:6:7:8|1:2:3:4:5:6:1.2.3.4|ABCD::0001|none|7|300
    |0123456789ABCDEF0123456789abcdef|[]|[1]|{}|()|DEFAULT|c0|String";

impl Generator {
    pub(super) fn value(&mut self, data_type: &DataType) -> Value {
        if self.oddly() {
            return self.odd_value();
        }
        match data_type.plain() {
            DataType::Nullable(_) if self.one_in(4) => Value::Null,
            DataType::Nullable(inner) => self.value(inner),
            DataType::Array(item) => {
                Value::Array((0..self.rng.usize(..4)).map(|_| self.value(item)).collect())
            }
            DataType::Map(entry) => {
                let ([key, value_type], count) =
                    ([0, 1].map(|at| &entry.children()[at]), self.rng.usize(..3));
                Value::Map((0..count).map(|_| (self.value(key), self.value(value_type))).collect())
            }
            DataType::Tuple { names, items } => {
                // In CSV, a NULL that opens a tuple can stand for all of it.
                let first = if self.odd { &items[0] } else { items[0].non_null() };
                let items = [first].into_iter().chain(&items[1..]);
                Value::Tuple(names.clone(), items.map(|item| self.value(item)).collect())
            }
            scalar => self.scalar(scalar),
        }
    }

    fn odd_value(&mut self) -> Value {
        let text = self.pick(&ODD.split('|').collect::<Vec<_>>()).trim_end();
        match self.rng.usize(..5) {
            0 => Value::Null,
            1 | 2 => Value::Text(text.into()),
            _ => Value::Number(text.into()),
        }
    }

    fn scalar(&mut self, data_type: &DataType) -> Value {
        let text = match *data_type {
            DataType::Int { bytes } => return Value::Number(self.integer(bytes, true)),
            DataType::UInt { bytes } => return Value::Number(self.integer(bytes, false)),
            DataType::BFloat16 | DataType::Float32 => {
                return Value::Number(self.ordinary_float(15));
            }
            DataType::Float64 => return Value::Number(self.ordinary_float(280)),
            DataType::Decimal { precision, scale } => {
                return Value::Number(self.decimal(precision.into(), scale.into()));
            }
            DataType::Bool => return Value::Word(self.pick(&["true", "false"]).into()),
            DataType::String => return Value::Text(self.string(6)),
            DataType::FixedString(bytes) => return Value::Text(self.string(bytes / 4)),
            DataType::Enum { ref values, .. } => return Value::Text(self.pick(values).0),
            DataType::DateTime { .. } => return self.moment(0),
            DataType::DateTime64 { scale, .. } => return self.moment(scale.into()),
            DataType::Uuid => {
                let hex = format!("{:032x}", self.rng.u128(..));
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
            }
            DataType::Ipv4 => Ipv4Addr::from_bits(self.rng.u32(..)).to_string(),
            DataType::Ipv6 => {
                let groups = [(); 8].map(|()| if self.rng.bool() { 0 } else { self.rng.u16(..) });
                Ipv6Addr::from(groups).to_string()
            }
            DataType::Date => self.day(1970, 2148),
            DataType::Date32 => self.day(1900, 2299),
            DataType::Time => self.sign().to_owned() + &self.clock(0, 999),
            DataType::Time64 { .. } => {
                format!("{}{}.{}", self.sign(), self.clock(0, 99), self.digits(3))
            }
            ref other => panic!("{other:?} is not a scalar"),
        };
        Value::Text(text.into())
    }

    fn sign(&mut self) -> &'static str {
        self.pick(&["", "", "-"])
    }

    fn integer(&mut self, bytes: usize, signed: bool) -> String {
        let sign = if signed { self.sign() } else { "" };
        if bytes == 32 {
            let count = self.rng.usize(..76);
            return format!("{sign}{}{}", self.rng.u8(1..10), self.digits(count));
        }
        let max = u128::MAX >> (128 - 8 * bytes + usize::from(signed));
        let size = match self.rng.usize(..4) {
            0 => max + u128::from(sign == "-"),
            1 => self.rng.u128(..10),
            _ => self.rng.u128(..=max),
        };
        format!("{sign}{size}")
    }

    /// weir cannot tell which of two float parsers 25.8 has, and is sure only where they agree.
    fn ordinary_float(&mut self, exponent_max: i32) -> String {
        match Version::of_single_node() == Version::V25_8 && !self.odd {
            true => (f64::from(self.rng.i16(..)) / 8.).to_string(),
            false => self.float(exponent_max),
        }
    }

    pub fn float(&mut self, exponent_max: i32) -> String {
        let (sign, count) = (self.sign(), self.rng.usize(1..18));
        let (digits, point) = (self.digits(count), self.rng.usize(1..=count));
        let (whole, fraction) = digits.split_at(point);
        // A dictionary does not keep the sign of a zero.
        let sign = if digits.starts_with('0') { "" } else { sign };
        let whole: u64 = whole.parse().unwrap();
        let exponent = self.rng.i32(-exponent_max..=exponent_max);
        match self.rng.usize(..6) {
            0 => format!("{sign}{whole}"),
            1 => format!("{sign}0.{}{digits}", "0".repeat(self.rng.usize(..6))),
            2 => format!("{sign}{}.{digits}e{exponent}", self.rng.u8(1..10)),
            3 => format!("{sign}{whole}E{exponent:+}"),
            _ => format!("{sign}{whole}.{fraction}0"),
        }
    }

    fn decimal(&mut self, precision: usize, scale: usize) -> String {
        let (whole, fraction) = (self.rng.usize(..=precision - scale), self.rng.usize(..scale + 3));
        let whole = if whole == 0 { "0".to_owned() } else { self.digits(whole) };
        let sign = self.sign();
        match fraction {
            _ if self.oddly() => {
                format!("{sign}{whole}.{}e{}", self.digits(2), self.rng.i8(-12..9))
            }
            0 => format!("{sign}{whole}"),
            1 => format!("{sign}{}E-{}", self.rng.u8(..10), self.rng.u8(1..12)),
            _ => format!("{sign}{whole}.{}", self.digits(fraction)),
        }
    }

    fn string(&mut self, pieces_max: usize) -> Vec<u8> {
        (0..self.rng.usize(..=pieces_max)).flat_map(|_| self.pick(PIECES)).copied().collect()
    }

    fn day(&mut self, from: u16, to: u16) -> String {
        format!("{}-{:02}-{:02}", self.rng.u16(from..=to), self.rng.u8(1..13), self.rng.u8(1..29))
    }

    fn clock(&mut self, from: u16, to: u16) -> String {
        format!("{:02}:{:02}:{:02}", self.rng.u16(from..=to), self.rng.u8(..60), self.rng.u8(..60))
    }

    /// Keeps to hours at which no zone of the schemas changes its clocks.
    fn moment(&mut self, scale: usize) -> Value {
        let (day, clock) = (self.day(1971, 2100), self.clock(12, 19));
        let count = self.rng.usize(1..10);
        let takes_fraction = (scale > 0 || self.best_effort) && self.rng.bool();
        let fraction = if takes_fraction { format!(".{}", self.digits(count)) } else { "".into() };
        let seconds = self.rng.u64(12_000..40_000) * 86_400 + self.rng.u64(43_200..60_000);
        let text = match self.rng.usize(..8) {
            0 => day,
            1 => seconds.to_string(),
            2 if scale == 0 => return Value::Number(seconds.to_string()),
            2 if scale == 3 => format!("{seconds}{}", self.digits(3)),
            3 => format!("{day}T{clock}{fraction}"),
            4 if self.best_effort => {
                format!("{day}T{clock}{fraction}{}", self.pick(&["Z", "+02:00", "-0130", "+00"]))
            }
            _ => format!("{day} {clock}{fraction}"),
        };
        Value::Text(text.into())
    }
}
