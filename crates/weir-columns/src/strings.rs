//! Copies many strings at once, most of which are short.
//!
//! The destination is sized first. Each string is then one move of a fixed size, whose excess the
//! next one overwrites, and no length is stored and loaded again in between.

use crate::column::span;
use crate::cursor::{Cursor, DecodeError, Put, SLACK_BYTES};

const CHUNK_BYTES: usize = SLACK_BYTES;
/// The lengths that a varint spells in one byte.
const SHORT_BYTES_MAX: usize = 0x7F;

/// Copies `from[..bytes]` to the start of `to`, and may spoil what follows there.
#[inline(always)]
fn copy_prefix(from: &[u8], bytes: usize, to: &mut [u8]) {
    match (from.first_chunk::<CHUNK_BYTES>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if bytes <= CHUNK_BYTES => *to = *from,
        _ => copy_exactly(&from[..bytes], to),
    }
}

/// Apart, or the compiler makes both copies one call of `memcpy`.
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

/// Adds `rows` of the column `from` to the column `to`.
pub(crate) fn gather(
    from_ends: &[usize],
    from: &[u8],
    rows: &[usize],
    ends: &mut Vec<usize>,
    data: &mut Vec<u8>,
) {
    let (first, start) = (ends.len(), data.len());
    let mut end = start;
    ends.extend(rows.iter().map(|row| {
        end += span(from_ends, *row).len();
        end
    }));
    data.resize(end, 0);
    let mut at = start;
    for (row, end) in rows.iter().zip(&ends[first..]) {
        copy_prefix(&from[from_ends[*row] - (end - at)..], end - at, &mut data[at..]);
        at = *end;
    }
}

/// Writes each string after its length.
pub(crate) fn write(ends: &[usize], data: &[u8], out: &mut Vec<u8>) {
    let (mut at, mut start) = (out.len(), 0);
    // Enough while each length takes one byte.
    out.resize(at + ends.len() + data.len() + CHUNK_BYTES, 0);
    let (room, mut short) = (&mut out[..], 0);
    for end in ends {
        let bytes = end - start;
        if bytes > SHORT_BYTES_MAX {
            break;
        }
        room[at] = bytes as u8;
        copy_prefix(&data[start..], bytes, &mut room[at + 1..]);
        (at, start, short) = (at + 1 + bytes, *end, short + 1);
    }
    out.truncate(at);
    for end in &ends[short..] {
        out.put_size(end - start);
        out.put_prefix(&data[start..], end - start);
        start = *end;
    }
}

/// Adds `rows` strings that [`write`] has written, and that have all arrived.
pub(crate) fn read(
    input: &mut Cursor<'_>,
    rows: usize,
    ends: &mut Vec<usize>,
    data: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let mut ahead = input.clone();
    for _ in 0..rows {
        let (bytes, from) = (ahead.size()?, ahead.rest());
        ahead.take(bytes)?;
        data.put_prefix(from, bytes);
        ends.push(data.len());
    }
    *input = ahead;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_every_length_survive_each_copy() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for longest in [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, SHORT_BYTES_MAX, 130, 20_000] {
            let mut string = || Vec::from_iter((0..rng.usize(..=longest)).map(|_| rng.u8(..)));
            let strings = Vec::from_iter((0..200).map(|_| string()));
            let mut expected = vec![7];
            strings.iter().for_each(|string| expected.put_string(string));

            let (mut ends, mut data) = (Vec::new(), Vec::new());
            read(&mut Cursor::new(&expected[1..]), 200, &mut ends, &mut data).unwrap();
            assert_eq!(data, strings.concat());
            let mut written = vec![7];
            write(&ends, &data, &mut written);
            assert_eq!(written, expected);

            let rows = Vec::from_iter((0..300).map(|_| rng.usize(..200)));
            let (mut more_ends, mut more) = (vec![1], vec![7]);
            gather(&ends, &data, &rows, &mut more_ends, &mut more);
            for (at, row) in (1..).zip(rows) {
                assert_eq!(more[span(&more_ends, at)], strings[row]);
            }
            let mut cut = Cursor::new(&expected[1..expected.len() - 1]);
            assert_eq!(read(&mut cut, 200, &mut ends, &mut data), Err(DecodeError::Incomplete));
        }
    }
}
