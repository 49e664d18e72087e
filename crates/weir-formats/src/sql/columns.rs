//! The grammar of an INSERT's column list.

use super::head::{Columns, Item, Selection, TableName};
use super::lexer::Stop;
use super::parser::{OPENS_A_QUERY, Parser, require};
use super::token::Token;

pub(super) fn columns(parser: &mut Parser<'_>, table: Option<&TableName>) -> Result<Columns, Stop> {
    let mut inside = *parser;
    if !inside.eat(b'(')? {
        return Ok(Columns::All);
    }
    let (mut list, first) = (inside, inside.peek()?);
    match items(&mut list) {
        Ok(items) => {
            *parser = list;
            return Ok(simplest(items, table, list.lexer.since(inside.lexer.offset() - 1)));
        }
        Err(Stop::NeedMore) => return Err(Stop::NeedMore),
        Err(Stop::Unreadable) => {}
    }
    if first.is_any(OPENS_A_QUERY) || first == Token::Symbol(b'(') {
        return Ok(Columns::All);
    }
    *parser = inside;
    pattern(parser)
}

fn simplest(items: Vec<Item>, table: Option<&TableName>, text: &[u8]) -> Columns {
    // `t.a` is a part of a nested column or, if `t` is the table, its column `a`.
    let unqualified = |item: &Item| match item {
        Item::Name(parts) => match &parts[..] {
            [name] => Some(name.clone()),
            [first, _] if table.is_some_and(|table| table.name != *first) => Some(parts.join(".")),
            _ => None,
        },
        Item::Matcher { .. } => None,
    };
    if let Some(names) = items.iter().map(unqualified).collect() {
        return Columns::Named(names);
    }
    let has_qualifier = text.iter().take_while(|byte| **byte != b'*').any(|byte| *byte == b'.');
    if let [Item::Matcher { include: Selection::All, except }] = &items[..]
        && !has_qualifier
    {
        match &except[..] {
            [] => return Columns::All,
            [Selection::Names(names)] => return Columns::Except(names.clone()),
            _ => {}
        }
    }
    match str::from_utf8(text) {
        Ok(text) => Columns::Matched { text: text.to_owned(), items },
        Err(_) => Columns::Pattern,
    }
}

/// Reads up to and including the closing parenthesis.
fn items(parser: &mut Parser<'_>) -> Result<Vec<Item>, Stop> {
    let mut items = Vec::new();
    loop {
        items.push(item(parser)?);
        let comma = parser.eat(b',')?;
        if parser.eat(b')')? {
            return Ok(items);
        }
        require(comma)?;
    }
}

fn item(parser: &mut Parser<'_>) -> Result<Item, Stop> {
    let mut parts = Vec::new();
    loop {
        if parser.eat(b'*')? {
            return matcher(parser, Selection::All);
        }
        parts.push(parser.name()?);
        if parser.last.is("COLUMNS") && parser.peek()? == Token::Symbol(b'(') {
            let include = selection(parser)?;
            return matcher(parser, include);
        }
        if !parser.eat(b'.')? {
            return Ok(Item::Name(parts));
        }
    }
}

fn matcher(parser: &mut Parser<'_>, include: Selection) -> Result<Item, Stop> {
    let mut except = Vec::new();
    while parser.eat_keyword("EXCEPT")? {
        except.push(selection(parser)?);
    }
    Ok(Item::Matcher { include, except })
}

/// A regular expression or a name, or in parentheses a regular expression or names.
fn selection(parser: &mut Parser<'_>) -> Result<Selection, Stop> {
    let is_enclosed = parser.eat(b'(')?;
    let selection = if matches!(parser.peek()?, Token::String(_)) {
        Selection::Regex(parser.advance()?.text().ok_or(Stop::Unreadable)?)
    } else {
        let mut names = vec![parser.name()?];
        while is_enclosed && parser.eat(b',')? {
            names.push(parser.name()?);
        }
        Selection::Names(names)
    };
    require(!is_enclosed || parser.eat(b')')?).map(|()| selection)
}

fn pattern(parser: &mut Parser<'_>) -> Result<Columns, Stop> {
    let mut has_matcher = false;
    while parser.depth > 0 {
        let token = parser.advance()?;
        require(token != Token::End)?;
        has_matcher |= token == Token::Symbol(b'*') || token.is("COLUMNS");
    }
    require(has_matcher).map(|()| Columns::Pattern)
}
