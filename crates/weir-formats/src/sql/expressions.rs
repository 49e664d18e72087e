//! What can be told of expressions from their tokens alone.

use super::lexer::Lexer;
use super::token::Token;

/// A name before an opening parenthesis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub function: String,
    /// The first argument, if it is a string literal.
    pub literal: Option<String>,
    /// The first argument, if it is a name with its database.
    pub qualified: Option<String>,
}

/// The calls in a text that the server has formatted. `None` if it cannot be read.
pub fn calls(text: &str) -> Option<Vec<Call>> {
    let (mut lexer, mut last, mut calls) =
        (Lexer::new(text.as_bytes(), true), Token::End, Vec::new());
    loop {
        let token = lexer.token().ok()?;
        match (token, last.name()) {
            (Token::End, _) => return Some(calls),
            (Token::Symbol(b'('), Some(function)) => {
                let mut ahead = lexer;
                let (literal, qualified) = match [(); 3].map(|()| ahead.token().ok()) {
                    [Some(text @ Token::String(_)), Some(Token::Symbol(b',' | b')')), _] => {
                        (text.text(), None)
                    }
                    [Some(database), Some(Token::Symbol(b'.')), Some(name)] => {
                        (None, database.name().zip(name.name()).map(|(a, b)| format!("{a}.{b}")))
                    }
                    _ => (None, None),
                };
                calls.push(Call { function, literal, qualified });
            }
            _ => {}
        }
        last = token;
    }
}

/// How the cells of one column are written in the format Values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cells {
    pub has_expression: bool,
    /// Some cell is a literal with a string in it.
    pub has_string: bool,
}

/// For each of the first `columns` columns. Data that cannot be read counts as far as it can.
pub fn values_cells(data: &[u8], columns: usize) -> Vec<Cells> {
    let (mut lexer, mut all) = (Lexer::new(data, true), vec![Cells::default(); columns]);
    let (mut depth, mut at, mut cell) = (0_usize, 0, Cells::default());
    while let Some(token) = lexer.token().ok().filter(|token| *token != Token::End) {
        match token {
            Token::Symbol(symbol @ (b',' | b')')) if depth == 1 => {
                if let Some(column) = all.get_mut(at) {
                    column.has_expression |= cell.has_expression;
                    column.has_string |= cell.has_string && !cell.has_expression;
                }
                (depth, at) = if symbol == b',' { (1, at + 1) } else { (0, 0) };
                cell = Cells::default();
            }
            Token::Symbol(b'(' | b'[' | b'{') => depth += 1,
            Token::Symbol(b')' | b']' | b'}') => depth = depth.saturating_sub(1),
            Token::String(_) => cell.has_string = true,
            Token::Number(_) | Token::Symbol(b',' | b':' | b'-') => {}
            _ => cell.has_expression |= depth > 0 && !token.is_any("NULL DEFAULT"),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_neither_a_column_nor_a_string() {
        let calls = calls("user || 'queryID()' || getSetting('a') || f('b' || c)").unwrap();
        let found =
            Vec::from_iter(calls.iter().map(|call| (&*call.function, call.literal.as_deref())));
        assert_eq!(found, [("getSetting", Some("a")), ("f", None)]);
    }

    #[test]
    fn each_column_of_values_is_told_apart() {
        let cells = values_cells(b"(1 + 1, ['a', 'b'], f('c', 1), 'd'), (2, [], NULL, now())", 4);
        let found =
            Vec::from_iter(cells.iter().map(|cells| (cells.has_expression, cells.has_string)));
        assert_eq!(found, [(true, false), (false, true), (true, false), (true, true)]);
    }
}
