//! What `outline` makes of particular statements.

use super::parameters;
use crate::sql::outline::{Kind, Outline};

fn outline(text: &str) -> Outline {
    crate::sql::outline(text.as_bytes(), &parameters())
}

#[test]
fn statements_have_their_kind_and_reach() {
    use Kind::*;
    let (plain, adds_rows, wide, both) =
        ((false, false), (true, false), (false, true), (true, true));
    for (text, kind, reach) in [
        ("/* DROP */ select replace(a, 'b', 'c') FROM t", Read, plain),
        ("WITH 1 AS x SELECT x", Read, plain),
        ("(SELECT 1)", Read, plain),
        ("FROM t SELECT a", Read, plain),
        ("EXPLAIN INSERT INTO t SELECT 1", Read, plain),
        ("CHECK TABLE t", Read, plain),
        ("CHECK GRANT INSERT ON t", Metadata, plain),
        ("DESC t", Metadata, plain),
        ("SHOW CREATE DATABASE d", Metadata, plain),
        ("EXISTS t", Metadata, plain),
        ("USE d", Session, plain),
        ("SET ROLE r", Session, plain),
        ("BEGIN TRANSACTION", Session, plain),
        ("EXECUTE AS u;", Session, plain),
        ("EXECUTE AS u@'%' TRUNCATE t", Change, plain),
        ("EXECUTE AS u INSERT INTO t SELECT 1", Insert, adds_rows),
        ("INSERT INTO t VALUES (1)", Insert, adds_rows),
        ("WITH 1 AS x INSERT INTO t SELECT x", Insert, adds_rows),
        ("SET a = 1 PARALLEL WITH INSERT INTO t SELECT 1", Change, adds_rows),
        ("ALTER TABLE t ADD COLUMN c Int8", Change, plain),
        ("ALTER TABLE t DROP PARTITION 1", Change, plain),
        ("DELETE FROM t WHERE a IN (SELECT 1)", Change, plain),
        ("OPTIMIZE TABLE t FINAL", Change, plain),
        ("GRANT ALTER UPDATE, DROP DATABASE ON *.* TO u", Change, plain),
        ("ALTER TABLE t ATTACH PART 'p'", Change, adds_rows),
        ("ALTER TABLE u MOVE PARTITION 1 TO TABLE t", Change, adds_rows),
        ("ALTER TABLE t REPLACE PARTITION 1 FROM u", Change, adds_rows),
        ("ALTER TABLE t UPDATE a = 1 WHERE 1", Change, adds_rows),
        ("ALTER TABLE t CLEAR COLUMN a", Change, adds_rows),
        ("CREATE TABLE t ORDER BY a AS SELECT 1 AS a", Change, adds_rows),
        ("EXCHANGE TABLES t AND u", Change, adds_rows),
        ("UNDROP TABLE t", Change, adds_rows),
        ("UNHEARD OF t", Change, adds_rows),
        ("DROP DATABASE d", Change, wide),
        ("TRUNCATE ALL TABLES FROM d", Change, wide),
        ("BACKUP ALL TO File('f')", Change, wide),
        ("RENAME DATABASE d TO e", Change, both),
        ("RESTORE ALL FROM File('f')", Change, both),
    ] {
        let found = outline(text);
        assert_eq!((found.kind, (found.adds_rows, found.database_wide)), (kind, reach), "{text}");
        assert!(!found.overflow, "{text}");
    }
}

#[test]
fn names_are_unquoted_and_end_at_the_data() {
    for (text, names) in [
        ("SELECT 1.5, `a b` FROM d.\"t\", d.t -- x", "SELECT|a b|FROM|d|t"),
        ("DESC remote('h', 'd.t')", "DESC|remote|h|d.t|d|t"),
        ("DROP {base:Identifier}.2024_01", "DROP|lexer2|Identifier|2024_01"),
        ("INSERT INTO values (select, format) VALUES ('x", "INSERT|INTO|values|select|format"),
        (
            "INSERT INTO d.format SETTINGS a = 1, format = 'b' FORMAT CSV x'",
            "INSERT|INTO|d|format|SETTINGS|a|b",
        ),
        (
            "INSERT INTO t SELECT format FROM input(), u FORMAT CSV x'",
            "INSERT|INTO|t|SELECT|format|FROM|input|u",
        ),
        ("INSERT INTO t FROM values(1), u SELECT 1", "INSERT|INTO|t|FROM|values|u|SELECT"),
    ] {
        let found = outline(text);
        assert_eq!((found.names.join("|").as_str(), found.overflow), (names, false));
    }
}

#[test]
fn names_that_cannot_be_listed_overflow() {
    let many: String = (0..10_000).map(|number| format!("c{number}, ")).collect();
    for text in
        ["SELECT 'open", "DROP TABLE {unset:Identifier}", "SELECT * FROM merge('^ev')", &many]
    {
        let found = outline(text);
        assert!(found.overflow && found.names.len() < 10_000, "{text:.40}");
    }
}
