//! ClickHouse's binary encoding of types.

use std::borrow::Cow;

use crate::cursor::{Cursor, DecodeError, Put};
use crate::type_name::TypeError;
use crate::types::JsonType;

const ARRAY: u8 = 0x1E;
const NULLABLE: u8 = 0x23;
const DATE_TIME_64: u8 = 0x13;
/// Any type, by its name.
const NAMED: u8 = 0x2C;
const DEPTH_MAX: usize = 32;

const PLAIN: [(u8, &str); 25] = [
    (0x00, "Nothing"),
    (0x15, "String"),
    (0x0A, "Int64"),
    (0x0E, "Float64"),
    (0x2D, "Bool"),
    (0x01, "UInt8"),
    (0x02, "UInt16"),
    (0x03, "UInt32"),
    (0x04, "UInt64"),
    (0x05, "UInt128"),
    (0x06, "UInt256"),
    (0x07, "Int8"),
    (0x08, "Int16"),
    (0x09, "Int32"),
    (0x0B, "Int128"),
    (0x0C, "Int256"),
    (0x0D, "Float32"),
    (0x0F, "Date"),
    (0x10, "Date32"),
    (0x11, "DateTime"),
    (0x1D, "UUID"),
    (0x28, "IPv4"),
    (0x29, "IPv6"),
    (0x31, "BFloat16"),
    (0x32, "Time"),
];

/// Only the commonest types get their own code. A server reads the others by name just as well.
pub fn encode(mut name: &str) -> Vec<u8> {
    let mut code = Vec::new();
    loop {
        let inside = |outer: &str| name.strip_prefix(outer)?.strip_prefix('(')?.strip_suffix(')');
        let wrappers = [(ARRAY, "Array"), (NULLABLE, "Nullable")];
        if let Some((byte, inner)) =
            wrappers.iter().find_map(|(b, outer)| Some((b, inside(outer)?)))
        {
            code.push(*byte);
            name = inner;
            continue;
        } else if let Some((byte, _)) = PLAIN.iter().find(|(_, known)| *known == name) {
            code.push(*byte);
        } else if let Some(scale) = inside("DateTime64").and_then(|scale| scale.parse().ok()) {
            code.extend([DATE_TIME_64, scale]);
        } else {
            code.push(NAMED);
            code.put_string(name);
        }
        return code;
    }
}

/// The name as a server prints it, except that it may quote a few more words.
pub(super) fn decode(input: &mut Cursor<'_>) -> Result<Cow<'static, str>, DecodeError> {
    decode_at(0, input)
}

fn decode_at(depth: usize, input: &mut Cursor<'_>) -> Result<Cow<'static, str>, DecodeError> {
    let byte = input.u8()?;
    if let Some((_, name)) = PLAIN.iter().find(|(known, _)| *known == byte) {
        return Ok(Cow::Borrowed(name));
    } else if depth == DEPTH_MAX {
        return Err(DecodeError::invalid("a type is nested too deeply"));
    }
    let inner = |input: &mut Cursor<'_>| Ok(decode_at(depth + 1, input)?.into_owned());
    let named = |input: &mut Cursor<'_>| Ok(format!("{} {}", identifier(input)?, inner(input)?));
    let name = match byte {
        0x12 => format!("DateTime({})", quoted(input, '\'')?),
        DATE_TIME_64 => format!("DateTime64({})", input.u8()?),
        0x14 => format!("DateTime64({}, {})", input.u8()?, quoted(input, '\'')?),
        0x16 => format!("FixedString({})", input.size()?),
        0x17 | 0x18 => {
            let members = list(input, |input| {
                let name = quoted(input, '\'')?;
                Ok(match byte {
                    0x17 => format!("{name} = {}", i8::from_le_bytes(input.array()?)),
                    _ => format!("{name} = {}", i16::from_le_bytes(input.array()?)),
                })
            });
            format!("Enum{}({})", 8 << (byte - 0x17), members?.join(", "))
        }
        0x19..=0x1C => format!("Decimal({}, {})", input.u8()?, input.u8()?),
        ARRAY => format!("Array({})", inner(input)?),
        0x1F => format!("Tuple({})", list(input, inner)?.join(", ")),
        0x20 => format!("Tuple({})", list(input, named)?.join(", ")),
        NULLABLE => format!("Nullable({})", inner(input)?),
        0x26 => format!("LowCardinality({})", inner(input)?),
        0x27 => format!("Map({}, {})", inner(input)?, inner(input)?),
        0x2A => format!("Variant({})", list(input, inner)?.join(", ")),
        0x2B => match usize::from(input.u8()?) {
            JsonType::TYPES_MAX => "Dynamic".into(),
            most => format!("Dynamic(max_types={most})"),
        },
        NAMED => input.text()?.to_owned(),
        0x2F => format!("Nested({})", list(input, named)?.join(", ")),
        0x30 if input.u8()? == 0 => json(input, named)?,
        0x34 => format!("Time64({})", input.u8()?),
        _ => return Err(TypeError(format!("with the code {byte:#04x}")).into()),
    };
    Ok(name.into())
}

fn json(
    input: &mut Cursor<'_>,
    typed_path: impl Fn(&mut Cursor<'_>) -> Result<String, DecodeError>,
) -> Result<String, DecodeError> {
    let (paths, types, usual) = (input.size()?, usize::from(input.u8()?), JsonType::default());
    let mut arguments = Vec::new();
    arguments.extend((types != usual.types_max).then(|| format!("max_dynamic_types={types}")));
    arguments.extend((paths != usual.paths_max).then(|| format!("max_dynamic_paths={paths}")));
    let mut typed = list(input, typed_path)?;
    typed.sort_by(|a, b| a.trim_start_matches('`').cmp(b.trim_start_matches('`')));
    arguments.extend(typed);
    arguments.extend(list(input, |input| Ok(format!("SKIP {}", identifier(input)?)))?);
    arguments.extend(list(input, |input| Ok(format!("SKIP REGEXP {}", quoted(input, '\'')?)))?);
    Ok(if arguments.is_empty() { "JSON".into() } else { format!("JSON({})", arguments.join(", ")) })
}

fn list(
    input: &mut Cursor<'_>,
    item: impl Fn(&mut Cursor<'_>) -> Result<String, DecodeError>,
) -> Result<Vec<String>, DecodeError> {
    const ITEMS_MAX: usize = 1 << 16;
    match input.size()? {
        count @ ..=ITEMS_MAX => (0..count).map(|_| item(input)).collect(),
        _ => Err(DecodeError::TooLarge),
    }
}

fn identifier(input: &mut Cursor<'_>) -> Result<String, DecodeError> {
    let quoted = quoted(input, '`')?;
    let bare = &quoted[1..quoted.len() - 1];
    let is_word = bare.starts_with(|c: char| !c.is_ascii_digit())
        && bare.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    Ok(if is_word { bare.to_owned() } else { quoted })
}

fn quoted(input: &mut Cursor<'_>, mark: char) -> Result<String, DecodeError> {
    let mut out = String::from(mark);
    for character in input.text()?.chars() {
        match "\0\x08\t\n\x0C\r".find(character) {
            Some(at) => out.extend(['\\', char::from(b"0btnfr"[at])]),
            None if character == mark || character == '\\' => out.extend(['\\', character]),
            None => out.push(character),
        }
    }
    out.push(mark);
    Ok(out)
}
