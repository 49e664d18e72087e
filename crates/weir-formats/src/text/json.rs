//! JSON values, read as a column's type.

use weir_columns::{Column, DataType};

use super::escape::json_string;
use super::scanner::Scanner;
use super::{json_object, json_syntax, shortcut};
use crate::builder::{Builder, Context, push_zero};
use crate::scalar::Scalar;
use crate::shape::{Place, Shape};
use crate::unsure::UnsureCause;

/// Reads the value of column `at`.
#[inline(always)]
pub(crate) fn cell(
    input: &mut Scanner<'_>,
    rows: &mut Builder<'_>,
    at: usize,
) -> Result<(), UnsureCause> {
    let (_, shape, column) = rows.cell(at);
    let is_done = match input.peek() {
        _ if shape.has_opaque => false,
        Some(b'"') => {
            shortcut::string(input, b'"', column)
                || shortcut::quoted_number(input, b'"', shape, column)
        }
        _ => shortcut::number(input, |next| matches!(next, b',' | b'}' | b']'), shape, column),
    };
    if is_done { Ok(()) } else { input.apart(|input| any_cell(input, rows, at)) }
}

#[inline(never)]
fn any_cell(input: &mut Scanner<'_>, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
    match rows.cell(at) {
        (context, Shape { data_type: DataType::Json(json), .. }, column) => {
            return json_object::read(input, context, (at, json, column), true);
        }
        (_, shape, _) => UnsureCause::Unsupported.unless(!shape.has_opaque)?,
    }
    if input.eat_word(b"null") {
        return rows.null(at);
    }
    let (context, shape, column) = rows.cell(at);
    value(input, context, shape.begin(column))
}

fn item(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    shape: &Shape,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    if input.eat_word(b"null") {
        return context.inner_null(shape, column);
    }
    value(input, context, shape.begin(column))
}

fn value(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    place: Place<'_>,
) -> Result<(), UnsureCause> {
    match place {
        Place::Scalar(scalar_type, column) if input.peek() == Some(b'"') => {
            quoted(input, context, scalar_type, column)
        }
        Place::Scalar(Scalar::String, column) => as_string(input, context, column),
        Place::Scalar(scalar_type, column) => bare(input.word(), context, scalar_type, column),
        Place::Array(list) => {
            let read = input.list(*b"[]", |input| {
                context.spend(list.item.cell_bytes)?;
                item(input, context, list.item, list.items)
            });
            read.map(|()| list.end())
        }
        Place::Map(mut list) => {
            let read = input.list(*b"{}", |input| {
                context.spend(list.item.cell_bytes)?;
                let [(key, keys), (value_type, values)] = list.entry();
                quoted(input, context, key.scalar().ok_or(UnsureCause::Unsupported)?, keys)?;
                input.punctuation(b':')?;
                item(input, context, value_type, values)
            });
            read.map(|()| list.end())
        }
        Place::Tuple { names: names @ [_, ..], items, columns }
            if context.rules.settings.json.tuples_as_objects =>
        {
            named_tuple(input, context, names, items, columns)
        }
        Place::Tuple { items, columns, .. } => input.list_of(*b"[]", items.len(), |input, at| {
            item(input, context, &items[at], &mut columns[at])
        }),
    }
}

#[inline]
fn quoted(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    scalar: &Scalar,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    let text = match scalar {
        Scalar::Bool => return Err(UnsureCause::Value),
        _ if scalar.is_text() => json_string(input, &mut context.scratch)?,
        _ => input.verbatim(b'"')?,
    };
    scalar.push(text, context.rules, column)
}

#[inline]
fn bare(
    word: &[u8],
    context: &Context<'_>,
    scalar: &Scalar,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    let rules = context.rules;
    let takes_bools = rules.settings.json.bools_as_numbers;
    match (scalar, word) {
        (Scalar::Enum(members), _) => members.push_number(word, column),
        (_, [b'0'..=b'9' | b'-', ..]) | (Scalar::Bool, b"true" | b"false") => {
            scalar.push_bare(word, rules, column)
        }
        (Scalar::Integer { .. }, b"true") if takes_bools => scalar.push(b"1", rules, column),
        (Scalar::Integer { .. }, b"false") if takes_bools => scalar.push(b"0", rules, column),
        _ => Err(UnsureCause::Value),
    }
}

/// A `String` column takes any other value as its text.
fn as_string(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    let settings = &context.rules.settings.json;
    UnsureCause::Value.unless(match input.peek() {
        Some(b'{') => settings.objects_as_strings,
        Some(b'[') => settings.arrays_as_strings,
        Some(b't' | b'f') => settings.bools_as_strings,
        _ => settings.numbers_as_strings,
    })?;
    column.push_scalar(json_syntax::skip(input, &mut context.scratch)?);
    Ok(())
}

/// An item has been read if its column is longer than the tuple was.
fn named_tuple(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    names: &[String],
    items: &[Shape],
    columns: &mut [Column],
) -> Result<(), UnsureCause> {
    let settings = &context.rules.settings.json;
    let before = columns[0].len();
    input.list(*b"{}", |input| {
        let key = json_string(input, &mut context.scratch)?;
        input.punctuation(b':')?;
        let Some(at) = names.iter().position(|name| name.as_bytes() == key) else {
            let alike = names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(key));
            UnsureCause::UnknownField.unless(settings.tuples_skip_unknown && !alike)?;
            return json_syntax::skip(input, &mut context.scratch).map(drop);
        };
        UnsureCause::RepeatedField.unless(columns[at].len() == before)?;
        item(input, context, &items[at], &mut columns[at])
    })?;
    for (shape, column) in items.iter().zip(columns).filter(|(_, column)| column.len() == before) {
        UnsureCause::Default.unless(settings.tuples_fill_missing)?;
        push_zero(shape, column)?;
    }
    Ok(())
}
