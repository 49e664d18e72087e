//! The grammar of a `SETTINGS` clause.

use super::head::REDIRECTING_SETTINGS;
use super::lexer::Stop;
use super::parser::{Parser, require};
use super::token::Token;

/// The fields of [`Insert`] with these names.
#[derive(Default)]
pub(crate) struct Clause {
    pub settings: Vec<(String, String)>,
    pub unquoted: Vec<Option<String>>,
}

pub(crate) fn settings(parser: &mut Parser<'_>) -> Result<Clause, Stop> {
    let mut clause = Clause::default();
    while clause.settings.is_empty() || parser.eat(b',')? {
        let name = parser.name()?;
        require(!redirects(&name))?;
        let value = if parser.eat(b'=')? { setting_value(parser)? } else { "1".to_owned() };
        clause.unquoted.push(match parser.last {
            Token::String(_) => None,
            Token::Number(_) => Some(value.clone()),
            _ => Some((value == "1").to_string()),
        });
        clause.settings.push((name, value));
    }
    Ok(clause)
}

pub(crate) fn redirects(setting: &str) -> bool {
    REDIRECTING_SETTINGS.contains(&setting)
}

fn setting_value(parser: &mut Parser<'_>) -> Result<String, Stop> {
    let sign = if parser.eat(b'-')? { "-" } else { "" };
    let signed = !sign.is_empty() || parser.eat(b'+')?;
    match parser.advance()? {
        Token::Number(number) if number.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) => {
            Some(format!("{sign}{}", String::from_utf8_lossy(number)))
        }
        _ if signed => None,
        string @ Token::String(_) => string.text(),
        word if word.is("TRUE") => Some("1".to_owned()),
        word if word.is("FALSE") => Some("0".to_owned()),
        _ => None,
    }
    .ok_or(Stop::Unreadable)
}
