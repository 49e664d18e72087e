//! Whether the server takes a string inside a `JSON` value for a date or a time.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Inferred {
    Date,
    Seconds,
    Fraction,
    /// It may be any of these, or a string.
    Unknown,
}

/// How the words begin that the best-effort parser reads to their end.
const LONG_WORDS: &str =
    "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun";
const SHORT_WORDS: &str = "t z st nd rd th am pm ut of at";

/// `None` if it stays a string.
pub(super) fn infer(text: &[u8], best_effort: bool) -> Option<Inferred> {
    let fits = |part: &[u8], pattern: &[u8]| {
        let matches = |(byte, wanted): (&u8, &u8)| {
            if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted }
        };
        part.len() == pattern.len() && part.iter().zip(pattern).all(matches)
    };
    let is_date =
        |date: &&[u8]| fits(date, b"0000-00-00") && (&b"1971"[..]..&b"2100"[..]).contains(date);
    match text.get(..10).filter(is_date).map(|_| &text[10..]) {
        Some([]) => Some(Inferred::Date),
        Some([b' ' | b'T', time @ ..])
            if time.get(..8).is_some_and(|time| fits(time, b"00:00:00")) =>
        {
            let rest = time[8..].strip_suffix(b"Z").unwrap_or(&time[8..]);
            let inferred = match rest {
                [] => Inferred::Seconds,
                [b'.', digits @ ..]
                    if (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) =>
                {
                    // A server drops a fraction that is zero, or does not.
                    if digits.iter().all(|digit| *digit == b'0') {
                        Inferred::Unknown
                    } else {
                        Inferred::Fraction
                    }
                }
                _ => return Some(Inferred::Unknown),
            };
            (best_effort || !text.ends_with(b"Z")).then_some(inferred)
        }
        _ => may_be_time(text).then_some(Inferred::Unknown),
    }
}

fn may_be_time(text: &[u8]) -> bool {
    let is_plausible = |word: &[u8]| {
        let word = word.to_ascii_lowercase();
        let is_among =
            |list: &str, part: &[u8]| list.split(' ').any(|known| known.as_bytes() == part);
        let is_zone = word.len() <= 5 && matches!(word[..], [_, _, .., b't' | b'k' | b'd' | b'c']);
        word.is_empty()
            || is_zone
            || is_among(SHORT_WORDS, &word)
            || is_among(LONG_WORDS, word.get(..3).unwrap_or_default())
    };
    let digits = text.iter().filter(|byte| byte.is_ascii_digit()).count();
    // What stands in parentheses may be skipped.
    let checked = text.split(|byte| *byte == b'(').next().unwrap_or_default();
    text.len() >= 8
        && digits >= 3
        && !text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
        && checked.split(|byte| !byte.is_ascii_alphabetic()).all(is_plausible)
}
