//! The query of an `INSERT ... SELECT` that reads the client's data through `input()`.

use super::clause::{Clause, settings};
use super::head::Input;
use super::parser::Parser;
use super::token::Token;

pub(super) struct InputQuery {
    pub input: Input,
    /// The query's own `SETTINGS` clause, which applies to the whole INSERT.
    pub clause: Clause,
}

/// Reads a query up to its `FORMAT`. `None` if it has parameters, or calls `input` otherwise than
/// once and with a literal.
pub(super) fn read(parser: &mut Parser<'_>) -> Option<InputQuery> {
    let start = parser.lexer.offset();
    let text = |bytes: &[u8]| str::from_utf8(bytes).ok().map(str::to_owned);
    let (mut call, mut clause) = (None, Clause::default());
    let end = loop {
        let previous = parser.lexer;
        match parser.advance().ok()? {
            Token::End | Token::Symbol(b'{' | b';') => return None,
            _ if parser.is_at_input_format().ok()? => break previous,
            token if token.is("SETTINGS") && parser.depth == 0 && call.is_some() => {
                clause = settings(parser).ok()?;
                parser.advance().ok()?;
                break parser.is_at_input_format().ok()?.then_some(previous)?;
            }
            token if token.name().as_deref() == Some("input") && parser.eat(b'(').ok()? => {
                let found = (text(previous.since(start))?, structure(parser)?);
                call.replace((found, parser.lexer.offset())).is_none().then_some(())?;
            }
            _ => {}
        }
    };
    let ((before, structure), call_end) = call?;
    let input = Input { before, structure, after: text(end.since(call_end))? };
    Some(InputQuery { input, clause })
}

/// The argument of `input(`, with its closing parenthesis.
fn structure(parser: &mut Parser<'_>) -> Option<Option<String>> {
    match parser.advance().ok()? {
        Token::Symbol(b')') => Some(None),
        string @ Token::String(_) if parser.eat(b')').ok()? => {
            Some(Some(string.text()?).filter(|structure| structure != "auto"))
        }
        _ => None,
    }
}
