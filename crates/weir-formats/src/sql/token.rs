//! Tokens, and the text that they stand for.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a [u8]),
    Number(&'a [u8]),
    QuotedName(Quoted<'a>),
    String(Quoted<'a>),
    /// Any other byte, legal or not.
    Symbol(u8),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Quoted<'a> {
    pub body: &'a [u8],
    /// `None` for heredocs and typographic quotes, which know no escapes.
    pub quote: Option<u8>,
}

impl<'a> Token<'a> {
    pub fn is(self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    /// `keywords` are separated by spaces.
    pub fn is_any(self, keywords: &str) -> bool {
        matches!(self, Self::Word(_)) && keywords.split(' ').any(|keyword| self.is(keyword))
    }

    /// The bytes of a name or a string. `None` for other tokens, and for a malformed escape.
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Word(word) => Some(word.into()),
            Self::QuotedName(quoted) | Self::String(quoted) => match quoted.quote {
                Some(quote) => unescape(quoted.body, quote).map(Cow::Owned),
                None => Some(quoted.body.into()),
            },
            Self::Number(_) | Self::Symbol(_) | Self::End => None,
        }
    }

    pub fn text(self) -> Option<String> {
        String::from_utf8(self.bytes()?.into_owned()).ok()
    }

    pub fn name(self) -> Option<String> {
        let is_name = matches!(self, Self::Word(_) | Self::QuotedName(_));
        self.text().filter(|name| is_name && !name.is_empty())
    }
}

fn unescape(body: &[u8], quote: u8) -> Option<Vec<u8>> {
    let mut bytes = body.iter().copied();
    let mut value = Vec::with_capacity(body.len());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => push_escape(&mut bytes, &mut value)?,
            _ if byte == quote => value.extend(bytes.next()),
            _ => value.push(byte),
        }
    }
    Some(value)
}

fn push_escape(bytes: &mut impl Iterator<Item = u8>, value: &mut Vec<u8>) -> Option<()> {
    let byte = match bytes.next()? {
        b'x' => {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            (digit()? * 16 + digit()?) as u8
        }
        b'N' => return Some(()),
        b'0' => 0,
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' => 0x1B,
        b'f' => 0x0C,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0B,
        plain @ (b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=' | ..=0x1F) => plain,
        // The backslash stays, for the sake of LIKE patterns and regular expressions.
        other => {
            value.push(b'\\');
            other
        }
    };
    value.push(byte);
    Some(())
}
