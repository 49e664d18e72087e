//! Parses type names as ClickHouse prints them.

use std::str::FromStr;

use crate::types::{DataType, JsonType};

const NESTING_MAX: usize = 32;
/// The types in one name, counting those inside others.
const TYPES_MAX: usize = 10_000;
const NAME_BYTES_MAX: usize = 1 << 20;
/// ClickHouse's own limit.
const FIXED_STRING_BYTES_MAX: usize = 0xFF_FFFF;
/// ClickHouse's own limits.
const MEMBERS_MAX: usize = 255;
const DYNAMIC_PATHS_MAX: usize = 1_000_000;

/// The name is malformed, or names a type that weir holds no columns of, such as `QBit`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("type {0} is not supported")]
pub struct TypeError(pub String);

impl FromStr for DataType {
    type Err = TypeError;

    fn from_str(name: &str) -> Result<Self, TypeError> {
        let mut parser = Parser { rest: name, types: 0 };
        (name.len() <= NAME_BYTES_MAX)
            .then(|| parser.data_type(0))
            .flatten()
            .filter(|_| parser.rest.trim().is_empty())
            .ok_or_else(|| TypeError(name.chars().take(200).collect()))
    }
}

struct Parser<'a> {
    rest: &'a str,
    types: usize,
}

impl<'a> Parser<'a> {
    fn data_type(&mut self, depth: usize) -> Option<DataType> {
        self.types += 1;
        let name = self.word().filter(|_| depth < NESTING_MAX && self.types <= TYPES_MAX)?;
        if !self.eat('(') {
            return simple(name);
        }
        let data_type = self.with_arguments(name, depth + 1)?;
        self.eat(')').then_some(data_type)
    }

    fn with_arguments(&mut self, name: &str, depth: usize) -> Option<DataType> {
        Some(match name {
            "Nullable" => match self.data_type(depth)? {
                DataType::Nullable(_)
                | DataType::LowCardinality(_)
                | DataType::Array(_)
                | DataType::Map(_)
                | DataType::Variant(_)
                | DataType::Dynamic { .. }
                | DataType::State => return None,
                inner => DataType::Nullable(Box::new(inner)),
            },
            "LowCardinality" => {
                let inner = self.data_type(depth)?;
                let scalar = inner.plain() == &inner
                    && inner.non_null().children().is_empty()
                    && !inner.has_opaque();
                scalar.then(|| DataType::LowCardinality(Box::new(inner)))?
            }
            "Array" => array(self.data_type(depth)?),
            "Map" => {
                let key = self.data_type(depth).filter(|_| self.eat(','))?;
                DataType::Map(Box::new(pair(key, self.data_type(depth)?)))
            }
            "Tuple" => self.tuple(depth)?,
            "Variant" => self.variant(depth)?,
            "Dynamic" => {
                self.word().filter(|word| *word == "max_types" && self.eat('='))?;
                DataType::Dynamic { types_max: self.number().filter(|most| *most < MEMBERS_MAX)? }
            }
            "JSON" => self.json(depth)?,
            "AggregateFunction" => {
                self.rest = &self.rest[arguments_length(self.rest)?..];
                DataType::State
            }
            "Nested" => array(self.tuple(depth)?),
            "SimpleAggregateFunction" => {
                self.function()?;
                self.data_type(depth)?
            }
            "FixedString" => {
                let allowed = |bytes: &usize| (1..=FIXED_STRING_BYTES_MAX).contains(bytes);
                DataType::FixedString(self.number().filter(allowed)?)
            }
            "Decimal" => {
                let precision = self.number().filter(|_| self.eat(','))?;
                self.decimal(precision)?
            }
            "Decimal32" => self.decimal(9)?,
            "Decimal64" => self.decimal(18)?,
            "Decimal128" => self.decimal(38)?,
            "Decimal256" => self.decimal(76)?,
            "Enum8" => self.enumeration(1)?,
            "Enum16" => self.enumeration(2)?,
            "DateTime" => DataType::DateTime { zone: Some(self.text('\'')?) },
            "DateTime64" => {
                let scale = self.number().filter(|scale| *scale <= 9)?;
                let zone = if self.eat(',') { Some(self.text('\'')?) } else { None };
                DataType::DateTime64 { scale, zone }
            }
            "Time64" => DataType::Time64 { scale: self.number().filter(|scale| *scale <= 9)? },
            _ => return None,
        })
    }

    fn decimal(&mut self, precision: u8) -> Option<DataType> {
        let scale = self.number()?;
        ((1..=76).contains(&precision) && scale <= precision)
            .then_some(DataType::Decimal { precision, scale })
    }

    fn enumeration(&mut self, bytes: usize) -> Option<DataType> {
        let mut values = Vec::new();
        while values.is_empty() || self.eat(',') {
            let name = self.quoted('\'').filter(|_| self.eat('='))?;
            let fits = |number: &i16| bytes == 2 || i8::try_from(*number).is_ok();
            values.push((name, self.number().filter(fits)?));
        }
        values.sort_by_key(|(_, number)| *number);
        Some(DataType::Enum { bytes, values })
    }

    fn tuple(&mut self, depth: usize) -> Option<DataType> {
        let (mut names, mut items) = (Vec::new(), Vec::new());
        while items.is_empty() || self.eat(',') {
            names.extend(self.item_name());
            items.push(self.data_type(depth)?);
        }
        (names.is_empty() || names.len() == items.len()).then_some(DataType::Tuple { names, items })
    }

    /// The server numbers the members in the order of their names, and prints them so.
    fn variant(&mut self, depth: usize) -> Option<DataType> {
        let (mut members, mut last) = (Vec::new(), "");
        while members.is_empty() || self.eat(',') {
            let start = self.rest.trim_start();
            members.push(self.data_type(depth).filter(DataType::can_be_member)?);
            let name = start[..start.len() - self.rest.len()].trim_end();
            last = Some(name).filter(|name| *name > last && members.len() <= MEMBERS_MAX)?;
        }
        Some(DataType::Variant(members))
    }

    fn json(&mut self, depth: usize) -> Option<DataType> {
        let mut json = JsonType::default();
        loop {
            let is_quoted = self.rest.trim_start().starts_with('`');
            match self.path()?.as_str() {
                "max_dynamic_paths" if self.eat('=') => {
                    json.paths_max = self.number().filter(|most| *most <= DYNAMIC_PATHS_MAX)?;
                }
                "max_dynamic_types" if self.eat('=') => {
                    json.types_max = self.number().filter(|most| *most < MEMBERS_MAX)?;
                }
                "SKIP" if !is_quoted => {
                    json.skips = true;
                    if self.path()? == "REGEXP" && self.rest.trim_start().starts_with('\'') {
                        self.quoted('\'')?;
                    }
                }
                path => {
                    let data_type = self.data_type(depth).filter(|inner| !inner.has_state())?;
                    json.typed.push((path.to_owned(), data_type));
                }
            }
            if !self.eat(',') {
                break;
            }
        }
        json.typed.sort_by(|a, b| a.0.cmp(&b.0));
        json.typed.is_sorted_by(|a, b| a.0 < b.0).then(|| DataType::Json(Box::new(json)))
    }

    fn path(&mut self) -> Option<String> {
        let mut parts = Vec::new();
        while parts.is_empty() || self.eat('.') {
            parts.push(self.text('`').or_else(|| self.word().map(str::to_owned))?);
        }
        Some(parts.join("."))
    }

    /// A word is an item's name, and not its type, when another word follows it.
    fn item_name(&mut self) -> Option<String> {
        let start = self.rest;
        let name = self.text('`').or_else(|| self.word().map(str::to_owned));
        if self.rest.trim_start().starts_with(|c: char| c.is_ascii_alphabetic()) {
            return name;
        }
        self.rest = start;
        None
    }

    /// Skips an aggregate function with its numeric parameters, and the comma after it.
    fn function(&mut self) -> Option<()> {
        self.word()?;
        if self.eat('(') {
            self.rest = self.rest.split_once(')')?.1;
        }
        self.eat(',').then_some(())
    }

    fn eat(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let inside = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let (word, rest) = text.split_at(text.find(|c| !inside(c)).unwrap_or(text.len()));
        self.rest = rest;
        (!word.is_empty()).then_some(word)
    }

    fn number<T: FromStr>(&mut self) -> Option<T> {
        self.word()?.parse().ok()
    }

    fn text(&mut self, quote: char) -> Option<String> {
        String::from_utf8(self.quoted(quote)?).ok()
    }

    fn quoted(&mut self, quote: char) -> Option<Vec<u8>> {
        let body = self.rest.trim_start().strip_prefix(quote)?;
        let mut bytes = body.bytes().enumerate();
        let mut value = Vec::new();
        loop {
            match bytes.next()? {
                (at, byte) if char::from(byte) == quote => {
                    self.rest = &body[at + 1..];
                    return Some(value);
                }
                (_, b'\\') => value.push(unescape(bytes.next()?.1)?),
                (_, byte) => value.push(byte),
            }
        }
    }
}

impl DataType {
    /// Whether a `Variant` or a `Dynamic` value can have this type.
    pub(crate) fn can_be_member(&self) -> bool {
        let is_open = matches!(self, Self::Variant(_) | Self::Dynamic { .. } | Self::Nothing);
        !is_open && !matches!(self.plain(), Self::Nullable(_)) && !self.has_state()
    }
}

/// The length of a quoted text at the start of `text`, or else of its first character.
pub(crate) fn token_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let mut parser = Parser { rest: text, types: 0 };
    match first {
        '\'' | '`' => parser.quoted(first).map(|_| text.len() - parser.rest.len()),
        _ => Some(first.len_utf8()),
    }
}

/// How much of `text` comes before the parenthesis that closes an open one.
pub(crate) fn arguments_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.as_bytes().get(at)? {
            b')' if depth == 0 => return Some(at),
            b')' => depth -= 1,
            b'(' => depth += 1,
            _ => {}
        }
        at += token_length(&text[at..])?;
    }
}

/// Only the escapes that ClickHouse writes.
fn unescape(byte: u8) -> Option<u8> {
    Some(match byte {
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'0' => 0,
        b'\\' | b'\'' | b'`' => byte,
        _ => return None,
    })
}

fn array(item: DataType) -> DataType {
    DataType::Array(Box::new(item))
}

fn pair(first: DataType, second: DataType) -> DataType {
    DataType::Tuple { names: Vec::new(), items: vec![first, second] }
}

fn simple(name: &str) -> Option<DataType> {
    let bytes = |bits| ["8", "16", "32", "64", "128", "256"].iter().position(|b| *b == bits);
    if let Some(bits) = name.strip_prefix("UInt") {
        return Some(DataType::UInt { bytes: 1 << bytes(bits)? });
    }
    if let Some(bits) = name.strip_prefix("Int") {
        return Some(DataType::Int { bytes: 1 << bytes(bits)? });
    }
    Some(match name {
        "BFloat16" => DataType::BFloat16,
        "Float32" => DataType::Float32,
        "Float64" => DataType::Float64,
        "Bool" => DataType::Bool,
        "String" => DataType::String,
        "UUID" => DataType::Uuid,
        "IPv4" => DataType::Ipv4,
        "IPv6" => DataType::Ipv6,
        "Date" => DataType::Date,
        "Date32" => DataType::Date32,
        "DateTime" => DataType::DateTime { zone: None },
        "Time" => DataType::Time,
        "Nothing" => DataType::Nothing,
        "Dynamic" => DataType::Dynamic { types_max: JsonType::TYPES_MAX },
        "JSON" => DataType::Json(Box::default()),
        "Point" => pair(DataType::Float64, DataType::Float64),
        "Ring" | "LineString" => array(simple("Point")?),
        "Polygon" | "MultiLineString" => array(simple("Ring")?),
        "MultiPolygon" => array(simple("Polygon")?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str) -> DataType {
        name.parse().unwrap()
    }

    #[test]
    fn aliases_resolve_to_their_layout() {
        assert_eq!(parse("Nested(a UInt8, b String)"), parse("Array(Tuple(a UInt8, b String))"));
        assert_eq!(parse("Polygon"), parse("Array(Array(Tuple(Float64, Float64)))"));
        assert_eq!(parse("SimpleAggregateFunction(sum, Decimal64(3))"), parse("Decimal(18, 3)"));
    }

    #[test]
    fn depth_counts_arrays_maps_and_tuples() {
        let names = ["LowCardinality(Nullable(String))", "Map(String, UInt8)", "Polygon"];
        assert_eq!(names.map(|name| parse(name).depth()), [0, 1, 3]);
    }

    #[test]
    fn quoted_names_keep_their_punctuation() {
        let values = vec![(b"),\n".to_vec(), -2), (b"it's".to_vec(), 1)];
        assert_eq!(parse(r"Enum8('it\'s' = 1, '),\n' = -2)"), DataType::Enum { bytes: 1, values });
        let DataType::Tuple { names, .. } = parse(r"Tuple(`a \`b` Date, String String)") else {
            panic!("not a tuple");
        };
        assert_eq!(names, ["a `b", "String"]);
    }

    #[test]
    fn a_json_type_keeps_its_limits_and_its_typed_paths() {
        let name =
            "JSON(max_dynamic_paths=3, `b.c` Array(UInt8), a Date, SKIP x.y, SKIP REGEXP ')')";
        let typed = vec![("a".into(), DataType::Date), ("b.c".into(), parse("Array(UInt8)"))];
        let json = JsonType { paths_max: 3, types_max: 32, typed, skips: true };
        assert_eq!(parse(name), DataType::Json(Box::new(json)));
        assert!(parse("Map(String, AggregateFunction(1, f(')'), Tuple(a Date)))").has_state());
    }

    #[test]
    fn malformed_and_unsupported_names_are_errors() {
        let deep = format!("{}UInt8{}", "Array(".repeat(100_000), ")".repeat(100_000));
        let wide = format!("Tuple({}UInt8)", "Point, ".repeat(TYPES_MAX));
        for name in [
            "",
            "QBit(Float32, 8)",
            "Variant(UInt8, String)",
            "Variant(Nullable(UInt8))",
            "LowCardinality(JSON)",
            "JSON(a UInt8, a String)",
            "AggregateFunction(sum, UInt8",
            "UInt7",
            "UInt8 x",
            "Array(UInt8",
            "Tuple()",
            "Tuple(a UInt8, UInt8)",
            "FixedString(0)",
            "Decimal(3, 4)",
            "Enum8('a' = 200)",
            "Nullable(Array(UInt8))",
            "LowCardinality(Array(UInt8))",
            &deep,
            &wide,
        ] {
            assert!(name.parse::<DataType>().is_err(), "{name:.40}");
        }
    }
}
