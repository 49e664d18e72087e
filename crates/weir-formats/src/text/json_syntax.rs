//! JSON values that no type guides: those of unknown fields, and those kept as strings.

use super::escape::json_string;
use super::scanner::Scanner;
use crate::scalar::Number;
use crate::unsure::UnsureCause;

/// Bounds the recursion. The server's own limit is 1000.
const DEPTH_MAX: usize = 100;
/// The server reads even a skipped number as a float, so it must be well within a float's range.
const NUMBER_BYTES_MAX: usize = 100;
const EXPONENT_MAX: i32 = 200;

/// Takes one well-formed value and returns its text.
pub(crate) fn skip<'a>(
    input: &mut Scanner<'a>,
    scratch: &mut Vec<u8>,
) -> Result<&'a [u8], UnsureCause> {
    let start = input.rest;
    skip_at(0, input, scratch)?;
    Ok(&start[..start.len() - input.rest.len()])
}

fn skip_at(
    depth: usize,
    input: &mut Scanner<'_>,
    scratch: &mut Vec<u8>,
) -> Result<(), UnsureCause> {
    UnsureCause::Syntax.unless(depth < DEPTH_MAX)?;
    match input.peek().ok_or(UnsureCause::Cut)? {
        b'"' => json_string(input, scratch).map(drop),
        b'[' => input.list(*b"[]", |input| skip_at(depth + 1, input, scratch)),
        b'{' => input.list(*b"{}", |input| {
            json_string(input, scratch)?;
            input.punctuation(b':')?;
            skip_at(depth + 1, input, scratch)
        }),
        _ => {
            let word = input.word();
            UnsureCause::Syntax
                .unless(matches!(word, b"null" | b"true" | b"false") || is_number(word))
        }
    }
}

fn is_number(word: &[u8]) -> bool {
    Number::parse(word).is_some_and(|number| {
        let in_range = number.exponent.unwrap_or(0).abs() <= EXPONENT_MAX;
        in_range && word.len() <= NUMBER_BYTES_MAX && word[0] != b'+' && !number.whole.is_empty()
    })
}
