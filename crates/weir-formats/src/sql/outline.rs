//! What any statement may touch. In doubt it errs towards touching more.

use std::collections::HashSet;

use super::lexer::Stop;
use super::parser::Parser;
use super::token::Token;

const NAMES_MAX: usize = 4096;
/// No database or table has a longer name, so longer strings are left out.
const NAME_BYTES_MAX: usize = 1024;

const OPENS_A_CHANGE: &str = "ALTER ATTACH BACKUP CREATE DELETE DETACH DROP EXCHANGE GRANT KILL \
    MOVE OPTIMIZE RENAME REPLACE RESTORE REVOKE SYSTEM TRUNCATE UNDROP UPDATE";
/// Anywhere in a change, these can bring rows or values that weir has not seen.
const ADDS_ROWS: &str = "ATTACH CLONE EXCHANGE FETCH MATERIALIZE MOVE POPULATE REFRESH RENAME \
    REPLACE RESTORE UNDROP UPDATE";
/// In an INSERT's head, the word after one of these is a name.
const BEFORE_A_NAME: &str = "INTO TABLE FUNCTION BY SETTINGS";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `SELECT` in all its forms, `EXPLAIN` and `CHECK TABLE`.
    Read,
    /// `DESCRIBE`, `SHOW`, `EXISTS` and `CHECK GRANT`.
    Metadata,
    /// `USE`, `SET`, transaction control, and `EXECUTE AS` without a statement.
    Session,
    Insert,
    /// Everything else, known or not.
    Change,
}

impl Kind {
    /// `None` if no known statement starts so.
    pub(super) fn opened_by(first: Token<'_>) -> Option<Self> {
        Some(match first {
            Token::Symbol(b'(') => Self::Read,
            _ if first.is_any("SELECT WITH FROM EXPLAIN CHECK") => Self::Read,
            _ if first.is_any("DESCRIBE DESC SHOW EXISTS") => Self::Metadata,
            _ if first.is_any("USE SET EXECUTE BEGIN START COMMIT ROLLBACK") => Self::Session,
            _ if first.is("INSERT") => Self::Insert,
            _ if first.is_any(OPENS_A_CHANGE) => Self::Change,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    pub kind: Kind,
    /// Every distinct word, quoted name, string and parameter value, in order of appearance.
    /// Strings are there both whole and split at their dots.
    pub names: Vec<String>,
    /// `names` is incomplete: assume that the statement names everything.
    pub overflow: bool,
    /// It can put rows into a table, or change the values of those that are there.
    pub adds_rows: bool,
    /// It acts on tables that it does not name, such as all those of a database.
    pub database_wide: bool,
}

/// Outlines a whole statement. For an INSERT it stops at the data.
pub fn outline(text: &[u8], parameters: &[(String, String)]) -> Outline {
    let outline = Outline {
        kind: Kind::Change,
        names: Vec::new(),
        overflow: false,
        adds_rows: false,
        database_wide: false,
    };
    let parser = Parser::new(text, true, parameters);
    let mut reader =
        Reader { parser, outline, seen: HashSet::new(), first: Token::End, place: Place::Outside };
    if reader.read().is_err() {
        reader.outline.overflow = true;
    }
    reader.outline
}

/// Where the reader stands with regard to an INSERT.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    Head,
    Select,
}

struct Reader<'a> {
    parser: Parser<'a>,
    outline: Outline,
    seen: HashSet<String>,
    /// The token that opens the statement proper.
    first: Token<'a>,
    place: Place,
}

impl Reader<'_> {
    fn read(&mut self) -> Result<(), Stop> {
        self.classify()?;
        while self.parser.advance()? != Token::End && !self.is_at_data()? {
            self.note_names()?;
            self.note_insert();
            self.note_change();
        }
        Ok(())
    }

    /// `EXECUTE AS user statement` is of its statement's kind.
    fn classify(&mut self) -> Result<(), Stop> {
        let mut ahead = self.parser;
        self.first = ahead.advance()?;
        if self.first.is("EXECUTE") && ahead.eat_keyword("AS")? {
            ahead.advance()?;
            if ahead.eat(b'@')? {
                ahead.advance()?;
            }
            if !matches!(ahead.advance()?, Token::End | Token::Symbol(b';')) {
                self.first = ahead.last;
            }
        }
        match Kind::opened_by(self.first) {
            _ if self.first.is("CHECK") && ahead.peek()?.is("GRANT") => {
                self.outline.kind = Kind::Metadata
            }
            Some(kind) => self.outline.kind = kind,
            None => self.outline.adds_rows = true,
        }
        Ok(())
    }

    fn is_at_data(&self) -> Result<bool, Stop> {
        let Parser { before, last, depth, .. } = self.parser;
        match self.place {
            Place::Outside => Ok(false),
            Place::Head => Ok(depth == 0 && last.is_any("VALUES FORMAT") && !precedes_name(before)),
            Place::Select => self.parser.is_at_input_format(),
        }
    }

    fn note_names(&mut self) -> Result<(), Stop> {
        let Parser { before, last, .. } = self.parser;
        match last {
            Token::Word(_)
                if before == Token::Symbol(b'{') && self.parser.peek()? == Token::Symbol(b':') =>
            {
                // A parameter that is not given here may have been set in the session.
                match self.parser.parameter(last) {
                    Some(value) => self.add_with_parts(value),
                    None => self.outline.overflow = true,
                }
            }
            Token::Word(_) | Token::QuotedName(_) | Token::String(_) => match last.bytes() {
                Some(text) if matches!(last, Token::String(_)) => {
                    self.add_with_parts(&String::from_utf8_lossy(&text))
                }
                Some(name) => self.add(&String::from_utf8_lossy(&name)),
                None => self.outline.overflow = true,
            },
            // The lexer takes a name such as `2024_01a` for a number.
            Token::Number(text) if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) => {
                self.add(&String::from_utf8_lossy(text));
            }
            // `merge` picks its tables by a regular expression.
            Token::Symbol(b'(') if before.is("merge") => self.outline.overflow = true,
            _ => {}
        }
        Ok(())
    }

    fn add_with_parts(&mut self, text: &str) {
        self.add(text);
        text.split('.').for_each(|part| self.add(part));
    }

    fn add(&mut self, name: &str) {
        if name.is_empty() || name.len() > NAME_BYTES_MAX || self.seen.contains(name) {
            return;
        }
        if self.seen.len() == NAMES_MAX {
            self.outline.overflow = true;
        } else {
            self.seen.insert(name.to_owned());
            self.outline.names.push(name.to_owned());
        }
    }

    fn note_insert(&mut self) {
        let Parser { before, last, .. } = self.parser;
        if self.parser.just_read("INSERT", "INTO") {
            self.place = Place::Head;
            if self.first.is("WITH") {
                self.outline.kind = Kind::Insert;
            }
            self.outline.adds_rows |= !self.first.is("EXPLAIN");
        } else if self.place == Place::Head && last.is_any("SELECT WITH FROM") {
            let is_name =
                precedes_name(before) || (before == Token::Symbol(b'(') && self.closes_item());
            self.place = if is_name { Place::Head } else { Place::Select };
        }
    }

    fn closes_item(&self) -> bool {
        matches!(self.parser.peek(), Ok(Token::Symbol(b',' | b')')))
    }

    fn note_change(&mut self) {
        let Parser { before, last, .. } = self.parser;
        let outline = &mut self.outline;
        if self.parser.just_read("PARALLEL", "WITH") {
            (outline.kind, self.first) = (Kind::Change, self.parser.peek().unwrap_or(Token::End));
        }
        if outline.kind != Kind::Change || self.first.is_any("GRANT REVOKE") {
            return;
        }
        outline.adds_rows |= last.is_any(ADDS_ROWS)
            || (last.is("SELECT") && self.first.is("CREATE"))
            || (last.is("COLUMN") && before.is_any("MODIFY CLEAR"));
        outline.database_wide |= self.first.is_any("BACKUP RESTORE")
            || (last.is("DATABASE") && before.is_any("ATTACH DETACH DROP RENAME TRUNCATE"))
            || (last.is_any("ALL TABLES") && before.is("TRUNCATE"));
    }
}

fn precedes_name(token: Token<'_>) -> bool {
    token.is_any(BEFORE_A_NAME) || matches!(token, Token::Symbol(b'.' | b','))
}
