//! Cells that need no general reader: plain numbers, and short strings without escapes.
//!
//! Each function takes the cell and returns true, or changes nothing.

use weir_columns::{Column, Put};

use super::scanner::Scanner;
use crate::shape::Shape;

/// Past this, a search with vector instructions is faster.
const SHORT_STRING_BYTES: usize = 64;

/// A number that is followed by a byte which `ends` it.
#[inline(always)]
pub(crate) fn number(
    input: &mut Scanner<'_>,
    ends: impl Fn(u8) -> bool,
    shape: &Shape,
    column: &mut Column,
) -> bool {
    shape.plain.push(input.rest, ends, column).map(|length| input.take(length)).is_some()
}

/// A number in quotes, of which the first comes next.
#[inline]
pub(crate) fn quoted_number(
    input: &mut Scanner<'_>,
    quote: u8,
    shape: &Shape,
    column: &mut Column,
) -> bool {
    let pushed = shape.plain.push(&input.rest[1..], |next| next == quote, column);
    pushed.map(|length| input.take(length + 2)).is_some()
}

/// A string in quotes, of which the first comes next. It holds no backslash and no doubled quote.
#[inline(always)]
pub(crate) fn string(input: &mut Scanner<'_>, quote: u8, column: &mut Column) -> bool {
    let Column::String { ends, data } = column else { return false };
    let inside = &input.rest[1..];
    let Some(length) = find_either(inside, [quote, b'\\']) else { return false };
    if inside[length] != quote || inside.get(length + 1) == Some(&quote) {
        return false;
    }
    data.put_prefix(inside, length);
    ends.push(data.len());
    input.take(length + 2);
    true
}

/// Looks at eight bytes at a time, and gives up on a long text and on the last few bytes.
#[inline(always)]
fn find_either(text: &[u8], wanted: [u8; 2]) -> Option<usize> {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let words = text[..text.len().min(SHORT_STRING_BYTES)].as_chunks().0;
    for (index, word) in words.iter().enumerate() {
        // A zero lane gets its top bit set. A borrow can only spoil the lanes after such a one.
        let zeros = |lanes: u64| lanes.wrapping_sub(EACH) & !lanes & (EACH * 0x80);
        let [a, b] = wanted.map(|byte| zeros(u64::from_le_bytes(*word) ^ (EACH * u64::from(byte))));
        if a | b != 0 {
            return Some(8 * index + (a | b).trailing_zeros() as usize / 8);
        }
    }
    None
}
