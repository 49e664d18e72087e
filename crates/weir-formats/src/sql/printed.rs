//! Reads SQL as the server prints it in its system tables: definitions, views and expressions.

use std::collections::BTreeSet;

use super::lexemes::{Lexeme, is_symbol, lexemes, table_name, text_of};
use super::token::Token;

/// How the names of functions begin, in lower case, that answer differently from one INSERT to the
/// next: clocks, random values, counters, and facts about the query or the server.
const VOLATILE: [&str; 31] = [
    "now",
    "today",
    "yesterday",
    "curdate",
    "current_date",
    "current_timestamp",
    "localtime",
    "utctimestamp",
    "utc_timestamp",
    "uptime",
    "zookeepersessionuptime",
    "rand",
    "generate",
    "fuzz",
    "arrayshuffle",
    "arraypartialshuffle",
    "arrayrandomsample",
    "rownumberin",
    "blocknumber",
    "blocksize",
    "queryid",
    "query_id",
    "initialquery",
    "initial_query",
    "hostname",
    "fqdn",
    "serveruuid",
    "displayname",
    "getmacro",
    "connectionid",
    "datetimetouuidv7",
];

/// What an expression or a query refers to.
#[derive(Debug, Default)]
pub struct References {
    names: BTreeSet<String>,
    /// In small letters.
    pub functions: BTreeSet<String>,
    /// Whether it takes columns without naming them.
    has_wildcard: bool,
}

impl References {
    pub fn of(text: &str) -> Self {
        let (lexemes, mut found) = (lexemes(text), Self::default());
        for (at, lexeme) in lexemes.iter().enumerate() {
            let before = |back: usize| at.checked_sub(back).map(|at| lexemes[at].token);
            match lexeme.token.name() {
                Some(name) if is_symbol(lexemes.get(at + 1), b'(') => {
                    found.has_wildcard |= lexeme.token.is("COLUMNS");
                    found.functions.insert(name.to_lowercase());
                }
                Some(name) => drop(found.names.insert(name)),
                None if lexeme.token == Token::Symbol(b'*') => {
                    found.has_wildcard |= match before(1) {
                        Some(Token::Symbol(b'(')) => {
                            !before(2).is_some_and(|token| token.is("count"))
                        }
                        Some(Token::Symbol(symbol)) => matches!(symbol, b',' | b'.'),
                        other => other.is_some_and(|word| word.is_any("SELECT DISTINCT")),
                    }
                }
                None => {}
            }
        }
        found
    }

    /// A function that it calls, and that could answer differently for the same rows.
    pub fn volatile_function(&self) -> Option<&str> {
        let mut names = self.functions.iter().map(String::as_str);
        names.find(|name| VOLATILE.iter().any(|start| name.starts_with(start)))
    }

    /// A member of a Nested structure counts as read wherever the structure is named.
    pub fn may_read(&self, column: &str) -> bool {
        let structure = column.split_once('.').map_or(column, |(structure, _)| structure);
        self.has_wildcard || self.names.contains(column) || self.names.contains(structure)
    }
}

/// What a `CREATE TABLE` or `CREATE MATERIALIZED VIEW` says beyond the system tables' columns.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub columns: Vec<String>,
    /// The name and the condition of each `CHECK`.
    pub constraints: Vec<(String, String)>,
    /// The expression of each skipping index.
    pub indexes: Vec<String>,
    pub has_ttl: bool,
    pub has_projections: bool,
    /// The database and table after a view's `TO`.
    pub target: Option<(String, String)>,
}

impl Definition {
    pub fn parse(text: &str) -> Self {
        let all = lexemes(text);
        let open = all.iter().position(|lexeme| is_symbol(Some(lexeme), b'(')).unwrap_or(all.len());
        let mut targets = (0..open).filter(|at| all[*at].token.is("TO"));
        let mut definition = Self {
            target: targets.find_map(|at| table_name(&all[at + 1..])),
            has_ttl: all.iter().any(|lexeme| lexeme.token.is("TTL")),
            ..Self::default()
        };
        let inside = all.get(open + 1..).unwrap_or_default();
        let inside = &inside[..inside.iter().take_while(|lexeme| lexeme.depth > 0).count()];
        for element in inside.split(|lexeme| lexeme.depth == 1 && is_symbol(Some(lexeme), b',')) {
            definition.add(text, element);
        }
        definition
    }

    fn add(&mut self, text: &str, element: &[Lexeme<'_>]) {
        match element {
            [first, name, check, condition @ ..]
                if first.token.is("CONSTRAINT") && check.token.is("CHECK") =>
            {
                self.constraints.extend(name.token.name().zip(text_of(text, condition)));
            }
            [first, _name, rest @ ..] if first.token.is("INDEX") => {
                let is_type =
                    |lexeme: &Lexeme<'_>| lexeme.depth == 1 && lexeme.token == Token::Word(b"TYPE");
                let end = rest.iter().rposition(is_type).unwrap_or(0);
                self.indexes.extend(text_of(text, &rest[..end]));
            }
            [first, ..] if first.token.is("PROJECTION") => self.has_projections = true,
            // The server prints every column's name in backticks.
            [first, ..] if matches!(first.token, Token::QuotedName(_)) => {
                self.columns.extend(first.token.name());
            }
            _ => {}
        }
    }
}

/// The members of a tuple, or else the expression itself, separated by commas.
pub fn without_parentheses(expression: &str) -> &str {
    let outside = lexemes(expression).iter().filter(|lexeme| lexeme.depth == 0).count();
    let inner = expression.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    inner.filter(|_| outside == 2).unwrap_or(expression)
}

/// A view's query, reading the subquery `source` wherever it reads `database.table`. `None` if it
/// never does.
pub fn replace_source(select: &str, database: &str, table: &str, source: &str) -> Option<String> {
    let (lexemes, mut out, mut copied, mut replaced) = (lexemes(select), String::new(), 0, false);
    for at in 1..lexemes.len() {
        if table_name(&lexemes[at..]).is_none_or(|(d, t)| (&*d, &*t) != (database, table)) {
            continue;
        }
        let (name, after) = (&lexemes[at + 2].span, lexemes.get(at + 3));
        let with = match after {
            _ if is_symbol(after, b'.') => select.get(name.clone())?.to_owned(),
            _ if !lexemes[at - 1].token.is_any("FROM JOIN") => continue,
            Some(word) if word.token.is("AS") => format!("({source})"),
            _ => format!("({source}) AS {}", select.get(name.clone())?),
        };
        replaced |= !is_symbol(after, b'.');
        out += select.get(copied..lexemes[at].span.start)?;
        out += &with;
        copied = name.end;
    }
    Some(out + select.get(copied..)?).filter(|_| replaced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_gives_its_checks_and_indexes_whatever_its_strings_say() {
        let definition = Definition::parse(
            "CREATE TABLE d.t (`id` UInt64, `s` String DEFAULT ', CONSTRAINT x CHECK 0', \
             INDEX i (id, lower(s)) TYPE set(3) GRANULARITY 1, CONSTRAINT `a b` CHECK id IN (1, 2), \
             CONSTRAINT c ASSUME id > 0) ENGINE = MergeTree ORDER BY (id, s) COMMENT 'TTL'",
        );
        let expected = Definition {
            has_projections: false,
            columns: vec!["id".into(), "s".into()],
            constraints: vec![("a b".into(), "id IN (1, 2)".into())],
            indexes: vec!["(id, lower(s))".into()],
            has_ttl: false,
            target: None,
        };
        assert_eq!(definition, expected);
    }

    #[test]
    fn a_view_names_its_target() {
        let target = |text| Definition::parse(text).target;
        let to = "CREATE MATERIALIZED VIEW d.`a TO b` TO e.`the sums` (`n` UInt8) AS SELECT 1";
        assert_eq!(target(to), Some(("e".into(), "the sums".into())));
        assert_eq!(target("CREATE MATERIALIZED VIEW d.v (`n` UInt8) ENGINE = Memory"), None);
    }

    #[test]
    fn the_source_is_replaced_and_keeps_its_name() {
        let replace = |select| replace_source(select, "d", "t", "S");
        assert_eq!(
            replace("SELECT d.t.a, 'FROM d.t' FROM d.t JOIN d.t2 USING (a)").unwrap(),
            "SELECT t.a, 'FROM d.t' FROM (S) AS t JOIN d.t2 USING (a)"
        );
        assert_eq!(replace("SELECT a FROM d.t AS x").unwrap(), "SELECT a FROM (S) AS x");
        assert_eq!(replace("SELECT a FROM e.t"), None);
    }

    #[test]
    fn only_a_wildcard_reads_columns_that_are_not_named() {
        let reads_other = |text| References::of(text).may_read("other");
        assert!(!reads_other("SELECT count(*), a * 2, other(a), 'other' FROM d.t"));
        assert!(
            ["SELECT * FROM t", "SELECT a, t.* FROM t", "tuple(*)"].into_iter().all(reads_other)
        );
        assert!(References::of("length(n.a)").may_read("n.a"));
    }

    #[test]
    fn only_a_tuple_loses_its_parentheses() {
        assert_eq!(
            ["(a, f(b))", "(a + 1) * (b)"].map(without_parentheses),
            ["a, f(b)", "(a + 1) * (b)"]
        );
    }
}
