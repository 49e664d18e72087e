//! A position among the tokens, with the small steps that every reader of them needs.

use super::lexer::{Lexer, Stop};
use super::token::Token;

/// Words that may follow a column named `format`, and that name no format.
const AFTER_A_COLUMN: &str = "AND AS ASC BETWEEN DESC DIV ELSE END EXCEPT FORMAT FROM GLOBAL GROUP \
    HAVING ILIKE IN INTERSECT IS JOIN LIKE LIMIT MOD NOT ON OR ORDER REGEXP SETTINGS THEN UNION \
    WHEN WHERE WITH";

/// Copying one is how to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    pub lexer: Lexer<'a>,
    parameters: &'a [(String, String)],
    /// The token last read, and the one before it.
    pub last: Token<'a>,
    pub before: Token<'a>,
    /// The number of open parentheses.
    pub depth: usize,
    /// Whether `input(` has been read.
    pub saw_input: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], complete: bool, parameters: &'a [(String, String)]) -> Self {
        let (lexer, last) = (Lexer::new(text, complete), Token::End);
        Self { lexer, parameters, last, before: last, depth: 0, saw_input: false }
    }

    pub fn advance(&mut self) -> Result<Token<'a>, Stop> {
        let token = self.lexer.token()?;
        match token {
            Token::Symbol(b'(') => {
                self.depth += 1;
                self.saw_input |= self.last.bytes().is_some_and(|name| *name == *b"input");
            }
            Token::Symbol(b')') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        (self.before, self.last) = (self.last, token);
        Ok(token)
    }

    pub fn peek(mut self) -> Result<Token<'a>, Stop> {
        self.lexer.token()
    }

    /// Whether the last two tokens were these keywords.
    pub fn just_read(&self, first: &str, second: &str) -> bool {
        self.before.is(first) && self.last.is(second)
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> Result<bool, Stop> {
        Ok(self.peek()?.is(keyword) && self.advance().is_ok())
    }

    pub fn eat(&mut self, symbol: u8) -> Result<bool, Stop> {
        Ok(self.peek()? == Token::Symbol(symbol) && self.advance().is_ok())
    }

    pub fn name(&mut self) -> Result<String, Stop> {
        self.advance()?.name().ok_or(Stop::Unreadable)
    }

    /// A name, or a `{parameter:Identifier}`, whose value the server takes verbatim.
    pub fn name_or_parameter(&mut self) -> Result<String, Stop> {
        if !self.eat(b'{')? {
            return self.name();
        }
        let value = self.parameter(self.peek()?).filter(|value| !value.is_empty());
        let well_formed = matches!(self.advance()?, Token::Word(_))
            && self.eat(b':')?
            && self.advance()? == Token::Word(b"Identifier")
            && self.eat(b'}')?;
        value.filter(|_| well_formed).map(str::to_owned).ok_or(Stop::Unreadable)
    }

    /// `None` if the parameter has no value, or several.
    pub fn parameter(&self, name: Token<'_>) -> Option<&'a str> {
        let name = name.name()?;
        let mut values = self.parameters.iter().filter(|(key, _)| *key == name);
        let (_, value) = values.next()?;
        values.all(|(_, other)| other == value).then_some(value)
    }

    /// Reads on until all parentheses are closed.
    pub fn close_parentheses(&mut self) -> Result<(), Stop> {
        while self.depth > 0 {
            if self.advance()? == Token::End {
                return Err(Stop::Unreadable);
            }
        }
        Ok(())
    }

    /// Whether the last token was the `FORMAT` that ends a query which reads `input(...)`.
    pub fn is_at_input_format(&self) -> Result<bool, Stop> {
        if !(self.saw_input && self.depth == 0 && self.last.is("FORMAT")) {
            return Ok(false);
        }
        let next = self.peek()?;
        Ok(next.name().is_some() && !next.is_any(AFTER_A_COLUMN))
    }
}

pub(crate) const OPENS_A_QUERY: &str = "SELECT WITH FROM";

pub(crate) fn require(condition: bool) -> Result<(), Stop> {
    condition.then_some(()).ok_or(Stop::Unreadable)
}
