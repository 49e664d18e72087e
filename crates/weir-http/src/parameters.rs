//! A URL's parameters.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

/// Decoded, and kept in three buffers however many there are.
pub struct Parameters {
    names: String,
    /// They need not be UTF-8: data can start in the URL.
    values: Vec<u8>,
    /// Where each one's name and value end.
    ends: Vec<(usize, usize)>,
}

impl Parameters {
    pub fn parse(query: &str) -> Self {
        const USUAL_COUNT: usize = 16;
        let (mut names, mut values) =
            (String::with_capacity(query.len()), Vec::with_capacity(query.len()));
        let mut ends = Vec::with_capacity(USUAL_COUNT);
        let mut start = 0;
        for end in memchr::memchr_iter(b'&', query.as_bytes()).chain([query.len()]) {
            let pair = &query[std::mem::replace(&mut start, end + 1)..end];
            let (name, value) = match memchr::memchr(b'=', pair.as_bytes()) {
                Some(at) => (&pair[..at], &pair[at + 1..]),
                None if pair.is_empty() => continue,
                None => (pair, ""),
            };
            if is_literal(name) {
                names.push_str(name);
            } else {
                names.push_str(&String::from_utf8_lossy(&decode(name)));
            }
            decode_into(value, &mut values);
            ends.push((names.len(), values.len()));
        }
        Self { names, values, ends }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> + Clone {
        let mut starts = (0, 0);
        self.ends.iter().map(move |ends| {
            let (name, value) = std::mem::replace(&mut starts, *ends);
            (&self.names[name..ends.0], &self.values[value..ends.1])
        })
    }
}

/// The values of `{name:Type}` among URL parameters or form fields. One given twice is left out,
/// since weir could pick the other value than the server.
pub fn query_parameters<'a>(
    all: impl Iterator<Item = (&'a str, &'a [u8])> + Clone,
) -> Vec<(String, String)> {
    let all = all.filter_map(|(name, value)| Some((name.strip_prefix("param_")?, value)));
    let mut counts = HashMap::<_, usize>::new();
    all.clone().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let parameter = |(name, value): (&str, &[u8])| {
        let value = str::from_utf8(value).ok().filter(|_| counts[name] == 1)?;
        Some((name.to_owned(), value.to_owned()))
    };
    all.filter_map(parameter).collect()
}

pub fn decode(text: &str) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    decode_into(text, &mut decoded);
    decoded
}

fn decode_into(text: &str, out: &mut Vec<u8>) {
    if is_literal(text) {
        out.extend_from_slice(text.as_bytes());
    } else {
        out.extend(percent_decode_str(&text.replace('+', " ")));
    }
}

fn is_literal(text: &str) -> bool {
    memchr::memchr2(b'%', b'+', text.as_bytes()).is_none()
}

pub fn encode<'a>(parameters: impl Iterator<Item = (&'a str, &'a [u8])>) -> String {
    let escape = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let pairs =
        parameters.map(|(name, value)| format!("{}={}", escape(name.as_bytes()), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_are_decoded_and_kept_apart() {
        let parameters = Parameters::parse("&a=1&&%71uery=x+%2B%ff=%z&bare&=v&%ff=&");
        let expected: [(&str, &[u8]); 5] =
            [("a", b"1"), ("query", b"x +\xff=%z"), ("bare", b""), ("", b"v"), ("\u{FFFD}", b"")];
        assert_eq!(Vec::from_iter(parameters.iter()), expected);
    }

    #[test]
    fn a_query_parameter_that_is_given_twice_is_left_out() {
        let parameters = Parameters::parse("param_a=1&b=2&param_b=3&param_a=4");
        assert_eq!(query_parameters(parameters.iter()), [("b".into(), "3".into())]);
    }
}
