//! The clauses of an engine and of a view's query, as the server prints them.

use super::lexemes::{Lexeme, is_symbol, lexemes, table_name, text_of};
use super::printed::References;
use super::token::Token;

/// Clauses whose result depends on which rows come in one block, by the word that shows them.
const PER_BLOCK: [(&str, &str); 8] = [
    ("HAVING", "HAVING"),
    ("LIMIT", "LIMIT"),
    ("DISTINCT", "DISTINCT"),
    ("OVER", "a window function"),
    ("QUALIFY", "QUALIFY"),
    ("FILL", "WITH FILL"),
    ("SAMPLE", "SAMPLE"),
    ("TOTALS", "WITH TOTALS"),
];
/// Aggregate functions that views call without `GROUP BY`. So does any that ends in `State`.
const AGGREGATES: [&str; 11] = [
    "count",
    "countif",
    "sum",
    "sumif",
    "min",
    "max",
    "avg",
    "argmin",
    "argmax",
    "uniq",
    "uniqexact",
];

/// The server prints keywords in capitals.
fn is_keyword(lexeme: Option<&Lexeme<'_>>, keyword: &str) -> bool {
    lexeme.is_some_and(|lexeme| lexeme.token == Token::Word(keyword.as_bytes()))
}

fn split<'a, 'b>(all: &'a [Lexeme<'b>], depth: usize) -> impl Iterator<Item = &'a [Lexeme<'b>]> {
    all.split(move |lexeme| lexeme.depth == depth && is_symbol(Some(lexeme), b','))
}

/// The expressions of a list or of a tuple, such as a sorting key, without their direction.
pub fn elements(text: &str) -> Vec<String> {
    let text = text.strip_prefix("tuple").filter(|rest| rest.starts_with('(')).unwrap_or(text);
    let text = super::printed::without_parentheses(text);
    let element = |element: &[Lexeme<'_>]| {
        text_of(text, &element[..element.len() - usize::from(is_keyword(element.last(), "DESC"))])
    };
    split(&lexemes(text), 0).filter_map(element).collect()
}

/// The name, if the expression is no more than one.
pub fn plain_name(expression: &str) -> Option<String> {
    match &lexemes(expression)[..] {
        [only] => only.token.name(),
        _ => None,
    }
}

/// The arguments in `engine_full`. A string or a name comes without its quotes too.
pub fn engine_arguments(text: &str) -> Vec<(String, Option<String>)> {
    let all = lexemes(text);
    let inside = all.iter().skip(2).take_while(|lexeme| lexeme.depth > 0).count();
    let argument = |argument: &[Lexeme<'_>]| {
        let bare = if let [only] = argument { only.token.text() } else { None };
        Some((text_of(text, argument)?, bare))
    };
    split(all.get(2..2 + inside).unwrap_or_default(), 1).filter_map(argument).collect()
}

/// Whether a query gives this name to anything but the column of that name, or has several parts.
pub fn redefines(query: &str, column: &str) -> bool {
    let all = lexemes(query);
    let is_name =
        |at: usize| all.get(at).and_then(|it| it.token.name()).is_some_and(|name| name == column);
    let opens_element =
        |at: usize| is_symbol(all.get(at), b',') || is_keyword(all.get(at), "SELECT");
    (0..all.len()).any(|at| {
        let is_same = is_name(at.wrapping_sub(1)) && opens_element(at.wrapping_sub(2));
        is_keyword(all.get(at), "UNION")
            || (is_keyword(all.get(at), "AS") && is_name(at + 1) && !is_same)
    })
}

/// `names`, and each alias in the query whose value may follow from one of them or from a volatile
/// function.
pub fn following(query: &str, mut names: Vec<String>) -> Vec<String> {
    let all = lexemes(query);
    let alias = |at: usize| {
        let name = all.get(at + 1)?.token.name().filter(|_| is_keyword(all.get(at), "AS"))?;
        let is_before = |it: &Lexeme<'_>| {
            let separates = is_symbol(Some(it), b',') || it.token.is_any("SELECT WITH JOIN");
            it.depth < all[at].depth || (it.depth == all[at].depth && separates)
        };
        let start = all[..at].iter().rposition(is_before).map_or(0, |before| before + 1);
        Some((name, References::of(&text_of(query, &all[start..at])?)))
    };
    let mut aliases = Vec::from_iter((0..all.len()).filter_map(alias));
    while let Some(at) = aliases.iter().position(|(_, read)| {
        read.volatile_function().is_some() || names.iter().any(|name| read.may_read(name))
    }) {
        names.push(aliases.swap_remove(at).0);
    }
    names
}

/// `engine_full` of a table of the MergeTree family.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Engine {
    /// Without the path in Keeper and the replica's name.
    pub arguments: Vec<String>,
    /// Each of these has its keywords, or is empty.
    pub keys: String,
    pub ttl: String,
    pub settings: String,
}

impl Engine {
    pub fn parse(text: &str) -> Self {
        let all = lexemes(text);
        let inside = all.iter().skip(2).take_while(|lexeme| lexeme.depth > 0).count();
        let has_arguments = is_symbol(all.get(1), b'(');
        let listed = all.get(2..2 + inside).filter(|_| has_arguments).unwrap_or_default();
        let is_path = |argument: &&[Lexeme<'_>]| matches!(argument, [only] if matches!(only.token, Token::String(_)));
        let arguments =
            split(listed, 1).skip_while(is_path).filter_map(|argument| text_of(text, argument));
        let rest = all.get(if has_arguments { inside + 3 } else { 1 }..).unwrap_or_default();
        let find = |keyword| {
            rest.iter().position(|lexeme| lexeme.depth == 0 && is_keyword(Some(lexeme), keyword))
        };
        let settings = find("SETTINGS").unwrap_or(rest.len());
        let ttl = find("TTL").unwrap_or(settings).min(settings);
        let [keys, ttl, settings] = [&rest[..ttl], &rest[ttl..settings], &rest[settings..]]
            .map(|clause| text_of(text, clause).unwrap_or_default());
        Self { arguments: arguments.collect(), keys, ttl, settings }
    }
}

/// What a materialized view's query does beyond computing values from each row.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Select {
    /// The database and name of each table after a `FROM` or a `JOIN`. INSERTs into the first one
    /// run the view.
    pub tables: Vec<(String, String)>,
    /// Whether it has a join, or reads any second table.
    pub reads_others: bool,
    pub aggregates: bool,
    /// A clause that makes the result depend on which rows come in one block.
    pub per_block: Option<&'static str>,
    /// The aliases of the result's columns that call a volatile function.
    pub volatile_columns: Vec<String>,
    /// The query from its outermost `FROM` on.
    pub after_columns: String,
}

impl Select {
    pub fn parse(text: &str) -> Self {
        let (all, mut select, mut groupings) = (lexemes(text), Self::default(), 0);
        for at in 0..all.len() {
            let is = |keyword| is_keyword(all.get(at), keyword);
            let joins = is("JOIN") && !is_keyword(all.get(at.wrapping_sub(1)), "ARRAY");
            if is("FROM") || joins {
                select.tables.extend(table_name(&all[at + 1..]));
                select.reads_others |= joins
                    || (is_symbol(all.get(at + 2), b'(') && !is_symbol(all.get(at + 1), b'('));
            } else if is("IN") {
                let operand = at + 1 + usize::from(is_symbol(all.get(at + 1), b'('));
                select.reads_others |= all.get(operand..).and_then(table_name).is_some();
            }
            groupings += usize::from(is("GROUP"));
            let clause = PER_BLOCK.iter().find(|(keyword, _)| is(keyword));
            select.per_block = select.per_block.or(clause.map(|(_, clause)| *clause));
        }
        select.reads_others |= select.tables.len() > 1;
        select.per_block = select.per_block.or((groupings > 1).then_some("a second GROUP BY"));
        let is_aggregate =
            |name: &String| AGGREGATES.contains(&name.as_str()) || name.ends_with("state");
        select.aggregates =
            groupings > 0 || References::of(text).functions.iter().any(is_aggregate);

        let from =
            all.iter().position(|lexeme| lexeme.depth == 0 && is_keyword(Some(lexeme), "FROM"));
        let (columns, rest) = all.split_at(from.unwrap_or(0));
        select.after_columns = text_of(text, rest).unwrap_or_default();
        for column in split(columns, 0) {
            let read = References::of(&text_of(text, column).unwrap_or_default());
            if read.volatile_function().is_some()
                || select.volatile_columns.iter().any(|name| read.may_read(name))
            {
                select.volatile_columns.extend(column.last().and_then(|alias| alias.token.name()));
            }
        }
        select
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_split_at_its_own_commas() {
        assert_eq!(elements("f(a, 'b, c'), `d, e` DESC"), ["f(a, 'b, c')", "`d, e`"]);
        assert_eq!(elements("(a, b)"), ["a", "b"]);
        assert!(["", "tuple()"].iter().all(|text| elements(text).is_empty()));
    }

    #[test]
    fn an_engine_loses_its_keeper_path_and_keeps_its_clauses_apart() {
        let engine = Engine::parse(
            "ReplicatedSummingMergeTree('/a', 'r', (x, y)) ORDER BY d TTL d + 1 SETTINGS s = 'TTL'",
        );
        assert_eq!(engine.arguments, ["(x, y)"]);
        assert_eq!(
            [engine.keys, engine.ttl, engine.settings],
            ["ORDER BY d", "TTL d + 1", "SETTINGS s = 'TTL'"]
        );
        assert_eq!(Engine::parse("MergeTree ORDER BY (a, b)").keys, "ORDER BY (a, b)");
    }

    #[test]
    fn a_column_passes_unchanged_unless_its_name_is_given_anew() {
        let is_new = |query| redefines(query, "id");
        assert!(
            !["SELECT * FROM d.t", "SELECT a, id AS id, id AS b FROM d.t"]
                .map(is_new)
                .contains(&true)
        );
        assert!(
            ["SELECT a + id AS id FROM d.t", "SELECT id FROM (SELECT a AS id FROM d.t)"]
                .into_iter()
                .all(is_new)
        );
        let query = "SELECT f(b, 1) AS c, g(a, k) AS b, now() AS at, k AS l FROM d.t";
        assert_eq!(following(query, vec!["a".into()]), ["a", "b", "c", "at"]);
    }

    #[test]
    fn only_another_table_counts_as_one() {
        let reads_others = |text| Select::parse(text).reads_others;
        assert!(!reads_others(
            "SELECT a FROM (SELECT * FROM d.t) ARRAY JOIN n.a WHERE a IN (1, 2)"
        ));
        assert!(!reads_others("SELECT a FROM (SELECT (a + 1) * 2 AS a FROM d.t)"));
        for text in [
            "SELECT a FROM d.t INNER JOIN d.u USING (a)",
            "SELECT a FROM d.t WHERE a IN (SELECT a FROM d.u)",
            "SELECT a FROM d.t WHERE a IN (d.u)",
        ] {
            assert!(reads_others(text), "{text}");
        }
    }

    #[test]
    fn a_column_that_reads_the_clock_is_named_with_those_that_follow_from_it() {
        let select = Select::parse("SELECT id, now() AS at, toDate(at) AS day, limit FROM d.t");
        assert_eq!(
            (select.volatile_columns, select.per_block),
            (vec!["at".into(), "day".into()], None)
        );
        assert_eq!(
            Select::parse("SELECT count() AS n FROM d.t HAVING n > 1").per_block,
            Some("HAVING")
        );
    }
}
