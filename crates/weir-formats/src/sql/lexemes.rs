//! The tokens of a whole text, each with its place and its depth in brackets.

use std::ops::Range;

use super::lexer::Lexer;
use super::token::Token;

pub(super) struct Lexeme<'a> {
    pub token: Token<'a>,
    pub span: Range<usize>,
    /// The brackets around it. A bracket itself counts as outside its pair.
    pub depth: usize,
}

/// The tokens up to the end of the text, or up to the first that cannot be read.
pub(super) fn lexemes(text: &str) -> Vec<Lexeme<'_>> {
    let (mut lexer, mut depth) = (Lexer::new(text.as_bytes(), true), 0_usize);
    let next = || {
        lexer.skip_blanks().ok()?;
        let start = lexer.offset();
        let token = lexer.token().ok().filter(|token| *token != Token::End)?;
        depth = depth.saturating_sub(matches!(token, Token::Symbol(b')' | b']')).into());
        let lexeme = Lexeme { token, span: start..lexer.offset(), depth };
        depth += usize::from(matches!(token, Token::Symbol(b'(' | b'[')));
        Some(lexeme)
    };
    std::iter::from_fn(next).collect()
}

pub(super) fn is_symbol(lexeme: Option<&Lexeme<'_>>, symbol: u8) -> bool {
    lexeme.is_some_and(|lexeme| lexeme.token == Token::Symbol(symbol))
}

pub(super) fn text_of(text: &str, lexemes: &[Lexeme<'_>]) -> Option<String> {
    Some(text.get(lexemes.first()?.span.start..lexemes.last()?.span.end)?.to_owned())
}

/// The `database.table` at the start.
pub(super) fn table_name(lexemes: &[Lexeme<'_>]) -> Option<(String, String)> {
    let [database, dot, table, ..] = lexemes else { return None };
    database.token.name().zip(table.token.name()).filter(|_| is_symbol(Some(dot), b'.'))
}
