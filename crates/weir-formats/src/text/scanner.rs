//! A position in text.

use crate::unsure::UnsureCause;

pub(crate) const BOM: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a> {
    pub rest: &'a [u8],
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    pub fn after_bom(text: &'a [u8]) -> Self {
        Self::new(text.strip_prefix(BOM).unwrap_or(text))
    }

    /// Lends a copy to a function that is not inlined, so that this one can stay in registers.
    #[inline(always)]
    pub fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let value = read(&mut copy);
        *self = copy;
        value
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    #[inline]
    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().position(|byte| !wanted(*byte)).unwrap_or(self.rest.len()))
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.take(1);
        }
        found
    }

    /// Takes `word` if it comes next. What follows it is for the caller to check.
    #[inline]
    pub fn eat_word(&mut self, word: &[u8]) -> bool {
        self.rest.strip_prefix(word).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<(), UnsureCause> {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected()) }
    }

    #[inline]
    pub fn unexpected(&self) -> UnsureCause {
        if self.rest.is_empty() { UnsureCause::Cut } else { UnsureCause::Syntax }
    }

    #[inline]
    pub fn skip_space(&mut self) {
        while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    /// Takes `symbol` and the white space around it.
    #[inline]
    pub fn punctuation(&mut self, symbol: u8) -> Result<(), UnsureCause> {
        if !self.eat(symbol) {
            self.skip_space();
            self.expect(symbol)?;
        }
        self.skip_space();
        Ok(())
    }

    /// Takes a number or a keyword.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+'))
    }

    /// Reads items that stand between two brackets, with commas between them.
    #[inline]
    pub fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), UnsureCause>,
    ) -> Result<(), UnsureCause> {
        self.expect(open)?;
        self.skip_space();
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            self.skip_space();
            if !self.eat(b',') {
                return self.expect(close);
            }
            self.skip_space();
        }
    }

    /// As [`Self::list`], with exactly `count` items, which are given their index.
    pub fn list_of(
        &mut self,
        brackets: [u8; 2],
        count: usize,
        mut item: impl FnMut(&mut Self, usize) -> Result<(), UnsureCause>,
    ) -> Result<(), UnsureCause> {
        let mut indexes = 0..count;
        self.list(brackets, |input| item(input, indexes.next().ok_or(UnsureCause::Syntax)?))?;
        UnsureCause::Syntax.unless(indexes.is_empty())
    }

    /// Takes a quoted value in which the server resolves no escapes.
    #[inline]
    pub fn verbatim(&mut self, quote: u8) -> Result<&'a [u8], UnsureCause> {
        self.expect(quote)?;
        let text = self.take_while(|byte| byte != quote);
        self.expect(quote).map(|()| text)
    }

    /// Whether the rows are over, which a semicolon may mark. Only white space may follow it.
    pub fn at_end_of_statement(&mut self) -> Result<bool, UnsureCause> {
        self.skip_space();
        if self.eat(b';') {
            self.skip_space();
            UnsureCause::Syntax.unless(self.rest.is_empty())?;
        }
        Ok(self.rest.is_empty())
    }
}
