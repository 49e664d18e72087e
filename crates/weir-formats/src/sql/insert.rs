//! The grammar of an INSERT's head.

use super::clause::{Clause, redirects, settings};
use super::columns::columns;
use super::head::{Columns, Insert, Source, TableName};
use super::input;
use super::lexer::Stop;
use super::outline::Kind;
use super::parser::{OPENS_A_QUERY, Parser, require};
use super::token::Token;

/// `None` for a statement that takes no data.
///
/// Any statement can be followed by `PARALLEL WITH INSERT`, but the server gives that one no data.
pub(super) fn statement(parser: &mut Parser<'_>) -> Result<Option<Insert>, Stop> {
    let first = parser.advance()?;
    if first.is("INSERT") {
        require(parser.eat_keyword("INTO")?)?;
        return head(parser, true).map(Some);
    }
    if Kind::opened_by(first).is_some() && !first.is_any("WITH EXECUTE") {
        return Ok(None);
    }
    let mut leads_to_insert = first.is("WITH");
    while !parser.just_read("INSERT", "INTO") {
        leads_to_insert &= !parser.just_read("PARALLEL", "WITH");
        if parser.advance()? == Token::End {
            return Ok(None);
        }
    }
    require(leads_to_insert && parser.depth == 0)?;
    let insert = head(parser, false)?;
    require(matches!(insert.source, Source::Select { .. }))?;
    Ok(Some(insert))
}

/// What follows `INSERT INTO`. Unless it opens the statement, a query may use names from before it.
fn head(parser: &mut Parser<'_>, opens_statement: bool) -> Result<Insert, Stop> {
    // In this place the server never reads these two words as names.
    parser.eat_keyword("TABLE")?;
    let (table, columns) = if parser.eat_keyword("FUNCTION")? {
        (None, table_function(parser)?)
    } else {
        let table = table_name(parser)?;
        let columns = columns(parser, Some(&table))?;
        (Some(table), columns)
    };
    let has_file = opens_statement && eat_file(parser)?;
    let clause =
        if parser.eat_keyword("SETTINGS")? { settings(parser)? } else { Clause::default() };
    let Clause { mut settings, mut unquoted } = clause;
    let mut again = *parser;
    let source = if has_file { after_file(parser)? } else { source(parser)? };
    if source == (Source::Select { takes_data: true })
        && opens_statement
        && table.is_some()
        && let Some(query) = input::read(&mut again)
    {
        // A setting that is in both clauses could have one value in the query and another after it.
        let is_new = |(name, _): &(String, _)| settings.iter().all(|(other, _)| other != name);
        if query.clause.settings.iter().all(is_new) {
            settings.extend(query.clause.settings);
            unquoted.extend(query.clause.unquoted);
            let (source, input) = (format(&mut again)?, Some(Box::new(query.input)));
            return Ok(Insert { table, columns, settings, unquoted, source, input });
        }
    }
    Ok(Insert { table, columns, settings, unquoted, source, input: None })
}

fn table_name(parser: &mut Parser<'_>) -> Result<TableName, Stop> {
    let first = parser.name_or_parameter()?;
    Ok(match parser.eat(b'.')? {
        true => TableName { database: Some(first), name: parser.name_or_parameter()? },
        false => TableName { database: None, name: first },
    })
}

fn table_function(parser: &mut Parser<'_>) -> Result<Columns, Stop> {
    parser.name()?;
    require(parser.eat(b'(')?)?;
    parser.close_parentheses()?;
    if !parser.eat_keyword("PARTITION")? {
        return columns(parser, None);
    }
    require(parser.eat_keyword("BY")?)?;
    // The expression is skipped, and with it any list of columns.
    loop {
        let token = parser.advance()?;
        require(token != Token::End)?;
        parser.close_parentheses()?;
        let ends_operand = !matches!(token, Token::Symbol(symbol) if symbol != b'(');
        if ends_operand && parser.peek()?.is_any("SETTINGS VALUES FORMAT SELECT WITH") {
            return Ok(Columns::Pattern);
        }
    }
}

/// `FROM INFILE 'name' COMPRESSION 'method'`. Any other `FROM` opens a query.
fn eat_file(parser: &mut Parser<'_>) -> Result<bool, Stop> {
    let mut ahead = *parser;
    if !(ahead.eat_keyword("FROM")? && ahead.eat_keyword("INFILE")?) {
        return Ok(false);
    }
    *parser = ahead;
    require(matches!(parser.advance()?, Token::String(_)))?;
    require(!parser.eat_keyword("COMPRESSION")? || matches!(parser.advance()?, Token::String(_)))?;
    Ok(true)
}

fn after_file(parser: &mut Parser<'_>) -> Result<Source, Stop> {
    if parser.eat_keyword("FORMAT")? {
        parser.name()?;
    }
    while parser.eat(b';')? {}
    require(parser.advance()? == Token::End).map(|()| Source::File)
}

fn source(parser: &mut Parser<'_>) -> Result<Source, Stop> {
    match parser.advance()? {
        word if word.is("VALUES") => values(parser),
        word if word.is("FORMAT") => format(parser),
        start if start.is_any(OPENS_A_QUERY) || start == Token::Symbol(b'(') => select(parser),
        _ => Err(Stop::Unreadable),
    }
}

/// The data starts at the next token, unless that is a semicolon.
fn values(parser: &mut Parser<'_>) -> Result<Source, Stop> {
    parser.lexer.skip_blanks()?;
    if parser.lexer.byte(0)? == Some(b';') {
        while parser.eat(b';')? {}
        require(parser.advance()? == Token::End)?;
    }
    Ok(Source::Data { format: "Values".to_owned(), offset: parser.lexer.offset() })
}

/// The data starts after spaces and at most one line end. Comments there are data.
fn format(parser: &mut Parser<'_>) -> Result<Source, Stop> {
    let format = parser.name()?;
    let lexer = &mut parser.lexer;
    require(lexer.byte(0)? != Some(b';'))?;
    while lexer.skip_one_of(b" \t\x0C")? {}
    lexer.skip_one_of(b"\r")?;
    lexer.skip_one_of(b"\n")?;
    Ok(Source::Data { format, offset: lexer.offset() })
}

fn select(parser: &mut Parser<'_>) -> Result<Source, Stop> {
    // `FROM INFILE` reads a file, and is not the start of a query.
    require(!(parser.last.is("FROM") && parser.peek()?.is("INFILE")))?;
    let mut in_settings = false;
    while parser.advance()? != Token::End && !parser.is_at_input_format()? {
        // Either would write to a table other than the one that the head names.
        require(!parser.just_read("PARALLEL", "WITH"))?;
        let assigns = in_settings && parser.last == Token::Symbol(b'=');
        require(!(assigns && parser.before.name().is_some_and(|name| redirects(&name))))?;
        in_settings |= parser.last.is("SETTINGS") && parser.before != Token::Symbol(b'.');
    }
    Ok(Source::Select { takes_data: parser.saw_input })
}
