//! SQL literals: the cells of Values, and the arrays, maps and tuples of CSV and TSV.

use weir_columns::Column;

use super::escape::sql_string;
use super::scanner::Scanner;
use crate::builder::Context;
use crate::scalar::Scalar;
use crate::shape::{Place, Shape};
use crate::unsure::UnsureCause;

#[inline]
pub(crate) fn eat_null(input: &mut Scanner<'_>) -> bool {
    input.eat_word(b"NULL") || input.eat_word(b"null")
}

/// Reads a literal that fills `text`.
pub(crate) fn whole(
    text: &[u8],
    context: &mut Context<'_>,
    place: Place<'_>,
) -> Result<(), UnsureCause> {
    let mut input = Scanner::new(text);
    value(&mut input, context, place)?;
    UnsureCause::Syntax.unless(input.rest.is_empty())
}

/// Reads a literal other than NULL.
pub(crate) fn value(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    place: Place<'_>,
) -> Result<(), UnsureCause> {
    match place {
        Place::Scalar(scalar_type, column) => scalar(input, context, scalar_type, column),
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
                value(input, context, key.begin(keys))?;
                input.punctuation(b':')?;
                item(input, context, value_type, values)
            });
            read.map(|()| list.end())
        }
        Place::Tuple { items, columns, .. } => input.list_of(*b"()", items.len(), |input, at| {
            item(input, context, &items[at], &mut columns[at])
        }),
    }
}

fn item(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    shape: &Shape,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    if eat_null(input) {
        return context.inner_null(shape, column);
    }
    value(input, context, shape.begin(column))
}

fn scalar(
    input: &mut Scanner<'_>,
    context: &mut Context<'_>,
    scalar: &Scalar,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    if input.peek() != Some(b'\'') {
        let word = input.word();
        // 25.3 reads no digit as a Bool here.
        let is_digit_bool = matches!((scalar, word), (Scalar::Bool, [_]));
        UnsureCause::Value.unless(!is_digit_bool || context.rules.settings.recent)?;
        return scalar.push_bare(word, context.rules, column);
    }
    // The server takes a quoted number for an expression, and casts it by other rules.
    UnsureCause::Value.unless(!scalar.is_number() && !matches!(scalar, Scalar::Bool))?;
    let text = match scalar.is_text() {
        true => sql_string(input, &mut context.scratch)?,
        false => input.verbatim(b'\'')?,
    };
    scalar.push(text, context.rules, column)
}
