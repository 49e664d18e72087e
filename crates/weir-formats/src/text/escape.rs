//! Strings with escapes. Each function borrows from the input if it can, and from `scratch` if not.

use memchr::{memchr, memchr2};

use super::scanner::Scanner;
use crate::unsure::UnsureCause;

/// A string in double quotes, with JSON's escapes. It need not be UTF-8.
#[inline]
pub(crate) fn json_string<'a: 's, 's>(
    input: &mut Scanner<'a>,
    scratch: &'s mut Vec<u8>,
) -> Result<&'s [u8], UnsureCause> {
    input.expect(b'"')?;
    scratch.clear();
    loop {
        let run = input.take(memchr2(b'"', b'\\', input.rest).ok_or(UnsureCause::Cut)?);
        if input.take(1) == b"\"" {
            return Ok(joined(scratch, run));
        }
        scratch.extend_from_slice(run);
        let character = json_escape(input).ok_or(UnsureCause::Escape)?;
        scratch.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// A string in single quotes, with backslash escapes and doubled quotes.
pub(crate) fn sql_string<'a: 's, 's>(
    input: &mut Scanner<'a>,
    scratch: &'s mut Vec<u8>,
) -> Result<&'s [u8], UnsureCause> {
    input.expect(b'\'')?;
    scratch.clear();
    loop {
        let run = input.take(memchr2(b'\'', b'\\', input.rest).ok_or(UnsureCause::Cut)?);
        let byte = match input.take(1) {
            b"\\" => backslash_escape(input).ok_or(UnsureCause::Escape)?,
            _ if input.eat(b'\'') => b'\'',
            _ => return Ok(joined(scratch, run)),
        };
        scratch.extend_from_slice(run);
        scratch.push(byte);
    }
}

/// A string in double quotes, in which a quote is doubled.
pub(crate) fn csv_string<'a: 's, 's>(
    input: &mut Scanner<'a>,
    scratch: &'s mut Vec<u8>,
) -> Result<&'s [u8], UnsureCause> {
    input.expect(b'"')?;
    scratch.clear();
    loop {
        let run = input.take(memchr(b'"', input.rest).ok_or(UnsureCause::Cut)?);
        input.take(1);
        if !input.eat(b'"') {
            return Ok(joined(scratch, run));
        }
        scratch.extend_from_slice(run);
        scratch.push(b'"');
    }
}

/// A whole field of TSV.
pub(crate) fn tsv_string<'s>(
    field: &'s [u8],
    scratch: &'s mut Vec<u8>,
) -> Result<&'s [u8], UnsureCause> {
    let mut input = Scanner::new(field);
    scratch.clear();
    while let Some(at) = memchr(b'\\', input.rest) {
        scratch.extend_from_slice(input.take(at));
        input.take(1);
        scratch.push(backslash_escape(&mut input).ok_or(UnsureCause::Escape)?);
    }
    Ok(joined(scratch, input.rest))
}

#[inline]
fn joined<'s>(scratch: &'s mut Vec<u8>, last_run: &'s [u8]) -> &'s [u8] {
    if scratch.is_empty() {
        return last_run;
    }
    scratch.extend_from_slice(last_run);
    scratch
}

fn backslash_escape(input: &mut Scanner<'_>) -> Option<u8> {
    Some(match *input.rest.split_off_first()? {
        byte @ (b'\\' | b'\'' | b'"') => byte,
        b'0' => 0,
        b'a' => 7,
        b'v' => 11,
        b'x' => hexadecimal(input, 2)? as u8,
        letter => control(letter)?,
    })
}

fn json_escape(input: &mut Scanner<'_>) -> Option<char> {
    match *input.rest.split_off_first()? {
        byte @ (b'\\' | b'/' | b'"') => Some(byte.into()),
        b'u' => {
            let first = hexadecimal(input, 4)?;
            char::from_u32(first.into()).or_else(|| {
                let second = input.eat_word(b"\\u").then(|| hexadecimal(input, 4))??;
                char::decode_utf16([first, second]).next()?.ok()
            })
        }
        letter => control(letter).map(char::from),
    }
}

fn control(letter: u8) -> Option<u8> {
    Some(match letter {
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => return None,
    })
}

fn hexadecimal(input: &mut Scanner<'_>, digits: usize) -> Option<u16> {
    let add = |sum: u16, byte: &u8| Some(sum << 4 | char::from(*byte).to_digit(16)? as u16);
    input.rest.split_off(..digits)?.iter().try_fold(0, add)
}
