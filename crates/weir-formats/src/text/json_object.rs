//! The text of an object, read for a `JSON` column.
//!
//! The server infers a type for each value, and first tries those that the path has had in earlier
//! rows. So an INSERT is sure only while each of its paths keeps one type.

use std::collections::HashMap;

use weir_columns::dynamic::{json_cell, type_code, write_value};
use weir_columns::{Column, DataType, JsonType, Put};

use super::escape::json_string;
use super::inference::{Inferred, infer};
use super::scanner::Scanner;
use crate::builder::Context;
use crate::scalar::{Rules, Scalar};
use crate::unsure::UnsureCause;

const DEPTH_MAX: usize = 32;

/// By the column's place and the path, the type that the path has had.
pub(crate) type PathTypes = HashMap<(usize, Vec<u8>), (&'static str, bool)>;

struct Object<'a, 'b> {
    json: &'a JsonType,
    context: &'a mut Context<'b>,
    column: usize,
    /// Whether a string may be read as a time. A cast follows other settings than a format does.
    infers_times: bool,
    path: Vec<u8>,
    entries: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Adds the object that comes next to the column at `at`.
pub(crate) fn read(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    (at, json, column): (usize, &JsonType, &mut Column),
    infers_times: bool,
) -> Result<(), UnsureCause> {
    UnsureCause::Unsupported.unless(context.rules.settings.infers_as_usual && !json.skips)?;
    let (path, entries, mut cell) = Default::default();
    let mut object = Object { json, context, column: at, infers_times, path, entries };
    object.members(input, 0)?;
    json_cell(json, &mut object.entries, &mut cell).map_err(|_| UnsureCause::RepeatedField)?;
    context.spend(cell.len())?;
    column.push_scalar(&cell);
    Ok(())
}

/// As [`read`], for a string that holds the object and nothing else.
pub(crate) fn read_whole(
    text: &[u8],
    context: &mut Context<'_>,
    place: (usize, &JsonType, &mut Column),
) -> Result<(), UnsureCause> {
    let mut input = Scanner::new(text);
    let read = read(&mut input, context, place, false);
    input.skip_space();
    // No later piece completes it.
    read.map_err(|doubt| if doubt == UnsureCause::Cut { UnsureCause::Syntax } else { doubt })?;
    UnsureCause::Syntax
        .unless(input.rest.is_empty() && !text.contains(&0x0B) && !text.contains(&0x0C))
}

/// These objects go through a stricter parser than the formats' own.
fn string(input: &mut Scanner<'_>, scratch: &mut Vec<u8>) -> Result<Vec<u8>, UnsureCause> {
    let start = input.rest;
    let value = json_string(input, scratch)?.to_vec();
    let mut raw = start[..start.len() - input.rest.len()].iter();
    while let Some(byte) = raw.next() {
        let is_escape =
            *byte != b'\\' || raw.next().is_some_and(|next| b"\"\\/bfnrtu".contains(next));
        UnsureCause::Escape.unless(*byte >= b' ' && is_escape)?;
    }
    UnsureCause::Value.unless(str::from_utf8(&value).is_ok() && !value.contains(&0)).map(|()| value)
}

impl Object<'_, '_> {
    fn members(&mut self, input: &mut Scanner<'_>, depth: usize) -> Result<(), UnsureCause> {
        UnsureCause::Syntax.unless(depth < DEPTH_MAX)?;
        let outer = self.path.len();
        input.list(*b"{}", |input| {
            let key = string(input, &mut self.context.scratch)?;
            UnsureCause::Value.unless(!key.is_empty())?;
            input.punctuation(b':')?;
            self.path.truncate(outer);
            self.path.extend((depth > 0).then_some(b'.').into_iter().chain(key));
            self.context.spend(self.path.len())?;
            let value = match (self.json.position(&self.path), input.peek()) {
                (Some(at), _) => self.typed(input, &self.json.typed[at].1)?,
                (None, Some(b'{')) => {
                    // Some servers take a repeated key for an error, whatever its values.
                    self.entries.push((self.path.clone(), Vec::new()));
                    return self.members(input, depth + 1);
                }
                (None, _) if input.eat_word(b"null") => Vec::new(),
                (None, _) => self.dynamic(input)?,
            };
            self.entries.push((self.path.clone(), value));
            Ok(())
        })
    }

    fn typed(
        &mut self,
        input: &mut Scanner<'_>,
        data_type: &DataType,
    ) -> Result<Vec<u8>, UnsureCause> {
        let mut value = Vec::from_iter((data_type.plain() != data_type.non_null()).then_some(0));
        let (inferred, mut bytes) =
            self.scalar(input, *data_type.non_null() != DataType::String)?;
        match (data_type.non_null(), inferred) {
            (DataType::String, "String") | (DataType::Bool, "Bool") | (DataType::Date, "Date") => {}
            (DataType::DateTime { zone: None }, "DateTime") => {}
            (DataType::Float64, "Float64") if data_type.plain() == data_type => {}
            (integer @ (DataType::Int { .. } | DataType::UInt { .. }), "Int64") => {
                let number = i64::from_le_bytes(bytes.try_into().map_err(|_| UnsureCause::Value)?);
                bytes = parsed(integer, number.to_string().as_bytes(), self.context.rules)?;
            }
            _ => return Err(UnsureCause::Unsupported),
        }
        value.append(&mut bytes);
        Ok(value)
    }

    fn dynamic(&mut self, input: &mut Scanner<'_>) -> Result<Vec<u8>, UnsureCause> {
        let is_array = input.peek() == Some(b'[');
        let (name, value) = if is_array { self.array(input) } else { self.scalar(input, true) }?;
        let key = (self.column, self.path.clone());
        let known = *self.context.path_types.entry(key).or_insert((name, is_array));
        UnsureCause::Value.unless(known == (name, is_array))?;
        let code =
            if is_array { type_code(&format!("Array(Nullable({name}))")) } else { type_code(name) };
        Ok([code, value].concat())
    }

    /// Only one whose items are all scalars of one type, which it returns.
    fn array(&mut self, input: &mut Scanner<'_>) -> Result<(&'static str, Vec<u8>), UnsureCause> {
        let (mut name, mut count, mut items) = (None, 0, Vec::new());
        input.list(*b"[]", |input| {
            let (inferred, value) = self.scalar(input, true)?;
            UnsureCause::Value.unless(*name.get_or_insert(inferred) == inferred)?;
            self.context.spend(value.len())?;
            count += 1;
            items.extend([0].into_iter().chain(value));
            Ok(())
        })?;
        let mut value = Vec::new();
        value.put_size(count);
        Ok((name.ok_or(UnsureCause::Value)?, [value, items].concat()))
    }

    /// The type's name, and the value as RowBinary.
    fn scalar(
        &mut self,
        input: &mut Scanner<'_>,
        infers: bool,
    ) -> Result<(&'static str, Vec<u8>), UnsureCause> {
        if input.peek() != Some(b'"') {
            return bare(input.word());
        }
        let (text, rules) = (string(input, &mut self.context.scratch)?, self.context.rules);
        let (name, data_type) =
            match infer(&text, rules.settings.best_effort_times).filter(|_| infers) {
                None => ("String", DataType::String),
                Some(_) if !self.infers_times => return Err(UnsureCause::Value),
                Some(Inferred::Date) => ("Date", DataType::Date),
                Some(Inferred::Seconds) => ("DateTime", DataType::DateTime { zone: None }),
                Some(Inferred::Fraction) => {
                    ("DateTime64(9)", DataType::DateTime64 { scale: 9, zone: None })
                }
                Some(Inferred::Unknown) => return Err(UnsureCause::Value),
            };
        Ok((name, parsed(&data_type, &text, rules)?))
    }
}

fn parsed(data_type: &DataType, text: &[u8], rules: Rules<'_>) -> Result<Vec<u8>, UnsureCause> {
    let (mut column, mut value) = (Column::new(data_type), Vec::new());
    Scalar::new(data_type).push(text, rules, &mut column)?;
    write_value(data_type, &column, 0, &mut value);
    Ok(value)
}

/// A number as the standard has it, or a Boolean.
fn bare(word: &[u8]) -> Result<(&'static str, Vec<u8>), UnsureCause> {
    let text = str::from_utf8(word).map_err(|_| UnsureCause::Value)?;
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let magnitude = whole.strip_prefix('-').unwrap_or(whole);
    let is_number = [magnitude, fraction, exponent.strip_prefix(['+', '-']).unwrap_or(exponent)]
        .into_iter()
        .all(digits)
        && (magnitude == "0" || !magnitude.starts_with('0'));
    match text {
        "true" | "false" => Some(("Bool", vec![(text == "true").into()])),
        "-0" => None,
        _ if !is_number => None,
        _ if whole == text => {
            text.parse::<i64>().ok().map(|value| ("Int64", value.to_le_bytes().into()))
        }
        _ => {
            let value = text.parse::<f64>().ok().filter(|value| value.is_normal() || text == "0.0");
            value.map(|value| ("Float64", value.to_le_bytes().into()))
        }
    }
    .ok_or(UnsureCause::Value)
}
