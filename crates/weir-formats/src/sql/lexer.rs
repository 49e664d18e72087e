//! Splits a statement into tokens where ClickHouse does.
//!
//! Every look at the text goes through [`Lexer::byte`], or else ends in [`Lexer::unclosed`]. So a
//! token read from a prefix is the token that the whole text has there.

use memchr::{memchr, memchr2, memmem};

use super::token::{Quoted, Token};

/// Why reading cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    NeedMore,
    Unreadable,
}

#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    complete: bool,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], complete: bool) -> Self {
        Self { text, complete, at: 0 }
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    /// The text that has been read from `start` on.
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.text[start..self.at]
    }

    /// The byte this far ahead. `None` past the end of a complete text.
    pub fn byte(&self, ahead: usize) -> Result<Option<u8>, Stop> {
        match self.text.get(self.at + ahead) {
            None if !self.complete => Err(Stop::NeedMore),
            byte => Ok(byte.copied()),
        }
    }

    /// Steps over the next byte if it is one of `bytes`.
    pub fn skip_one_of(&mut self, bytes: &[u8]) -> Result<bool, Stop> {
        let found = self.byte(0)?.is_some_and(|byte| bytes.contains(&byte));
        self.at += usize::from(found);
        Ok(found)
    }

    pub fn token(&mut self) -> Result<Token<'a>, Stop> {
        self.skip_blanks()?;
        let Some(first) = self.byte(0)? else { return Ok(Token::End) };
        Ok(match first {
            b'\'' => Token::String(self.quoted(first)?),
            b'"' | b'`' => Token::QuotedName(self.quoted(first)?),
            b'0'..=b'9' => self.number()?,
            b'$' => self.heredoc_or_word()?,
            _ if is_word(first) => self.word()?,
            0xE2 if self.sees("‘")? => Token::String(self.enclosed("‘".len(), "’".as_bytes())?),
            0xE2 if self.sees("“")? => {
                Token::QuotedName(self.enclosed("“".len(), "”".as_bytes())?)
            }
            _ => Token::Symbol(self.take(1)[0]),
        })
    }

    /// Steps over whitespace and comments.
    pub fn skip_blanks(&mut self) -> Result<(), Stop> {
        loop {
            let length = match self.byte(0)? {
                Some(b' ' | b'\t'..=b'\r') => 1,
                Some(b'-') if self.sees("--")? => self.line_length()?,
                Some(b'#') if self.sees("# ")? || self.sees("#!")? => self.line_length()?,
                Some(b'/') if self.sees("//")? => self.line_length()?,
                Some(b'/') if self.sees("/*")? => self.block_comment_length()?,
                Some(0xC2..) => self.unicode_space_length()?,
                _ => 0,
            };
            if length == 0 {
                return Ok(());
            }
            self.at += length;
        }
    }

    fn line_length(&self) -> Result<usize, Stop> {
        let rest = self.rest();
        memchr(b'\n', rest).or(self.complete.then_some(rest.len())).ok_or(Stop::NeedMore)
    }

    /// Block comments nest.
    fn block_comment_length(&self) -> Result<usize, Stop> {
        let (mut length, mut depth) = (2, 1_usize);
        while depth > 0 {
            (length, depth) = match self.rest().get(length..length + 2).ok_or(self.unclosed())? {
                b"/*" => (length + 2, depth + 1),
                b"*/" => (length + 2, depth - 1),
                _ => (length + 1, depth),
            };
        }
        Ok(length)
    }

    fn unicode_space_length(&self) -> Result<usize, Stop> {
        if let (Some(0xC2), Some(0x85 | 0xA0)) = (self.byte(0)?, self.byte(1)?) {
            return Ok(2);
        }
        Ok(match [self.byte(0)?, self.byte(1)?, self.byte(2)?].map(Option::unwrap_or_default) {
            [0xE1, 0xA0, 0x8E]
            | [0xE2, 0x80, 0x80..=0x8D | 0xA8 | 0xA9 | 0xAF]
            | [0xE2, 0x81, 0x9F | 0xA0]
            | [0xE3, 0x80, 0x80]
            | [0xEF, 0xBB, 0xBF] => 3,
            _ => 0,
        })
    }

    fn word(&mut self) -> Result<Token<'a>, Stop> {
        let length = self.run(0, |byte| is_word(byte) || byte == b'$')?;
        Ok(Token::Word(self.take(length)))
    }

    /// A name may start with a digit. One that could pass for a number in any base is taken as one.
    fn number(&mut self) -> Result<Token<'a>, Stop> {
        let mut length = self.run(0, is_word)?;
        let start = &self.rest()[..length];
        if !start.iter().all(|byte| byte.is_ascii_hexdigit() || b"_xXpP".contains(byte)) {
            return Ok(Token::Word(self.take(length)));
        }
        if start.iter().all(u8::is_ascii_digit) && self.byte(length)? == Some(b'.') {
            length = self.run(length + 1, is_word)?;
        }
        Ok(Token::Number(self.take(length)))
    }

    /// The server reads a `$tag$` that never recurs as a name. Whether it recurs can depend on the
    /// data and on the size of the server's buffer, so here that is unreadable.
    fn heredoc_or_word(&mut self) -> Result<Token<'a>, Stop> {
        let tag_end = self.run(1, is_word)?;
        match self.byte(tag_end)? {
            Some(b'$') => Ok(Token::String(self.enclosed(tag_end + 1, &self.rest()[..=tag_end])?)),
            _ if tag_end == 1 => Ok(Token::Symbol(self.take(1)[0])),
            _ => self.word(),
        }
    }

    fn enclosed(&mut self, opening: usize, closing: &[u8]) -> Result<Quoted<'a>, Stop> {
        let inside = &self.rest()[opening..];
        let length = memmem::find(inside, closing).ok_or(self.unclosed())?;
        self.at += opening + length + closing.len();
        Ok(Quoted { body: &inside[..length], quote: None })
    }

    fn quoted(&mut self, quote: u8) -> Result<Quoted<'a>, Stop> {
        let (rest, mut end) = (self.rest(), 1);
        loop {
            let next = rest.get(end..).and_then(|inside| memchr2(quote, b'\\', inside));
            end += next.ok_or(self.unclosed())?;
            if rest[end] == quote && self.byte(end + 1)? != Some(quote) {
                return Ok(Quoted { body: &self.take(end + 1)[1..end], quote: Some(quote) });
            }
            end += 2;
        }
    }

    fn unclosed(&self) -> Stop {
        if self.complete { Stop::Unreadable } else { Stop::NeedMore }
    }

    fn sees(&self, expected: &str) -> Result<bool, Stop> {
        for (ahead, byte) in expected.bytes().enumerate() {
            if self.byte(ahead)? != Some(byte) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How far ahead the run of matching bytes ends that starts `ahead`.
    fn run(&self, mut ahead: usize, inside: impl Fn(u8) -> bool) -> Result<usize, Stop> {
        while self.byte(ahead)?.is_some_and(&inside) {
            ahead += 1;
        }
        Ok(ahead)
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken = &self.rest()[..length];
        self.at += length;
        taken
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
