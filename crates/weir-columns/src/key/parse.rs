//! Parses key expressions as the server prints them.

use super::arithmetic::Operator;
use super::call::call;
use super::expr::Expr;
use crate::sort::Direction;

/// Also bounds the depth of the tree, and so of every recursion over it.
const OPERANDS_MAX: usize = 200;

/// The parts of a key, with tuples flattened and constants left out.
pub(super) fn key(text: &str) -> Option<Vec<(Expr, Direction)>> {
    let whole = |text| {
        let mut parser = Parser { rest: text, operands: 0 };
        parser.parts().filter(|_| parser.rest.trim().is_empty())
    };
    // A list that holds `DESC` is not an expression, so its parentheses come off first.
    let text = text.trim();
    let inside = || text.strip_prefix("tuple").unwrap_or(text).strip_prefix('(')?.strip_suffix(')');
    whole(text).or_else(|| whole(inside()?))
}

pub(super) fn expression(text: &str) -> Option<Expr> {
    let mut parser = Parser { rest: text, operands: 0 };
    parser.sum().filter(|_| parser.rest.trim().is_empty())
}

/// The name and the arguments, if the text is one call of any function.
pub(super) fn outer_call(text: &str) -> Option<(String, Vec<Expr>)> {
    let mut parser = Parser { rest: text, operands: 0 };
    let name = parser.name().filter(|_| parser.eat("("))?;
    Some((name, parser.list()?)).filter(|_| parser.rest.trim().is_empty())
}

fn flatten(expr: Expr, direction: Direction, parts: &mut Vec<(Expr, Direction)>) {
    match expr {
        Expr::Tuple(items) => items.into_iter().for_each(|item| flatten(item, direction, parts)),
        Expr::Integer(_) | Expr::Float(_) | Expr::Text(_) => {}
        other => parts.push((other, direction)),
    }
}

struct Parser<'a> {
    rest: &'a str,
    operands: usize,
}

impl<'a> Parser<'a> {
    fn parts(&mut self) -> Option<Vec<(Expr, Direction)>> {
        let mut parts = Vec::new();
        let mut more = !self.rest.is_empty();
        while more {
            let expr = self.sum()?;
            let descending = !self.eat("ASC") && self.eat("DESC");
            let direction = if descending { Direction::Descending } else { Direction::Ascending };
            flatten(expr, direction, &mut parts);
            more = self.eat(",");
        }
        Some(parts)
    }

    fn sum(&mut self) -> Option<Expr> {
        self.chain(&[("+", Operator::Plus), ("-", Operator::Minus)], Self::product)
    }

    fn product(&mut self) -> Option<Expr> {
        let operators =
            [("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Modulo)];
        self.chain(&operators, Self::operand)
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Option<Expr>,
    ) -> Option<Expr> {
        let mut left = operand(self)?;
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            left = Expr::Binary(*operator, Box::new([left, operand(self)?]));
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Expr> {
        self.operands += 1;
        self.rest = self.rest.trim_start();
        match self.rest.as_bytes() {
            _ if self.operands > OPERANDS_MAX => None,
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number(),
            [b'\'', ..] => self.text('\'').map(Expr::Text),
            _ if self.eat("-") => call("negate", vec![self.operand()?]),
            _ if self.eat("(") => match <[Expr; 1]>::try_from(self.list()?) {
                Ok([only]) => Some(only),
                Err(items) => Some(Expr::Tuple(items)),
            },
            _ => {
                let name = self.name()?;
                if self.eat("(") { call(&name, self.list()?) } else { Some(Expr::Column(name)) }
            }
        }
    }

    /// Reads up to and including the closing parenthesis.
    fn list(&mut self) -> Option<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            if !items.is_empty() && !self.eat(",") {
                return None;
            }
            items.push(self.sum()?);
        }
        Some(items)
    }

    fn number(&mut self) -> Option<Expr> {
        let bytes = self.rest.as_bytes();
        let inside = |at: &usize| match bytes[*at] {
            b'+' | b'-' => bytes[at - 1] == b'e',
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        let (number, rest) = self.rest.split_at(1 + (1..bytes.len()).take_while(inside).count());
        self.rest = rest;
        number.parse().map(Expr::Integer).or_else(|_| number.parse().map(Expr::Float)).ok()
    }

    fn name(&mut self) -> Option<String> {
        let mut pieces = Vec::new();
        while pieces.is_empty() || self.eat(".") {
            pieces.push(self.text('`').or_else(|| self.word().map(str::to_owned))?);
        }
        Some(pieces.join("."))
    }

    fn word(&mut self) -> Option<&'a str> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        word.starts_with(|c: char| !c.is_ascii_digit()).then_some(word)
    }

    fn text(&mut self, quote: char) -> Option<String> {
        let mut chars = self.rest.strip_prefix(quote)?.chars();
        let mut value = String::new();
        loop {
            match chars.next()? {
                '\\' => value.push(match chars.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    plain @ ('\\' | '\'' | '`') => plain,
                    _ => return None,
                }),
                end if end == quote => break,
                other => value.push(other),
            }
        }
        self.rest = chars.as_str();
        Some(value)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        rest.inspect(|rest| self.rest = rest).is_some()
    }
}
