//! UUIDs and IP addresses, in the byte order of their columns.

use std::net::{Ipv4Addr, Ipv6Addr};

/// With all four dashes or with none.
pub(super) fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    let dashed = text.len() == 36 && [8, 13, 18, 23].iter().all(|at| text[*at] == b'-');
    let groups: &[&[u8]] = match text.len() {
        32 => &[text],
        _ if dashed => &[&text[..8], &text[9..13], &text[14..18], &text[19..23], &text[24..]],
        _ => return None,
    };
    let add = |sum: u128, byte: &u8| Some(sum << 4 | u128::from(char::from(*byte).to_digit(16)?));
    let value = groups.iter().copied().flatten().try_fold(0, add)?;
    // Each half is little-endian, and the high half comes first.
    Some(value.rotate_left(64).to_le_bytes())
}

pub(super) fn ipv4(text: &[u8]) -> Option<[u8; 4]> {
    let address: Ipv4Addr = str::from_utf8(text).ok()?.parse().ok()?;
    Some(address.to_bits().to_le_bytes())
}

pub(super) fn ipv6(text: &[u8]) -> Option<[u8; 16]> {
    let text = str::from_utf8(text).ok()?;
    let mapped = |_| text.parse().map(|address: Ipv4Addr| address.to_ipv6_mapped());
    text.parse::<Ipv6Addr>().or_else(mapped).ok().map(|address| address.octets())
}
