//! What `scan` makes of particular statements.

use super::{BLANKS, scan_all_prefixes};
use crate::sql::*;

#[track_caller]
fn insert(text: &str) -> Insert {
    match scan_all_prefixes(text.as_bytes()) {
        Scan::Insert(insert) => insert,
        other => panic!("{text:?}: {other:?}"),
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

#[test]
fn data_starts_where_clients_put_it() {
    for (head, format, data) in [
        ("INSERT INTO `t`\n FORMAT RowBinary\n", "RowBinary", "\n\r '"),
        ("INSERT INTO `t`\n FORMAT RowBinary", "RowBinary", ""),
        ("INSERT INTO `t` FORMAT JSONEachRow\n", "JSONEachRow", "{}{}"),
        ("INSERT INTO t (a,b)  FORMAT TabSeparated \r\n", "TabSeparated", " /*"),
        ("INSERT INTO `t`(`a`,`b`) FORMAT csv ", "csv", "SETTINGS a=1"),
        ("INSERT INTO `state` SETTINGS wait_for_async_insert=1 VALUES ", "Values", "('k', 1);"),
        ("/* job */ insert into t values /* it's ) */ ", "Values", "(1,'x FORMAT CSV')"),
        ("INSERT INTO values VALUES", "Values", "(1)"),
        ("INSERT INTO t VALUES ; -- end", "Values", ""),
        ("INSERT INTO FUNCTION file('a)', f(1)) PARTITION BY a % 2 FORMAT CSV\n", "CSV", "1"),
    ] {
        let text = format!("{head}{data}");
        let insert = insert(&text);
        assert_eq!(
            insert.source,
            Source::Data { format: format.into(), offset: head.len() },
            "{text}"
        );
        assert_eq!(has_inline_data(text.as_bytes(), &insert), !data.is_empty());
        // The answer does not wait for the rest of the data.
        assert!(data.is_empty() || scan(text.as_bytes(), false, &[]) == Scan::Insert(insert));
    }
}

#[test]
fn every_blank_separates_tokens() {
    for blank in BLANKS {
        let text = ["", "INSERT", "INTO", "d", ".", "t", "VALUES", "(1)"].join(blank);
        let table = TableName { database: Some("d".into()), name: "t".into() };
        assert_eq!(insert(&text).table, Some(table));
    }
}

#[test]
fn table_names_are_unquoted() {
    for (written, name) in [
        ("TABLE table", "table"),
        ("`function`", "function"),
        ("2024_events", "2024_events"),
        (r#""a""\"\x2E\n\%""#, "a\"\".\n\\%"),
        (r"“a\n”", r"a\n"),
        ("{table:Identifier}", "a`'b"),
    ] {
        let table = TableName { database: None, name: name.into() };
        assert_eq!(insert(&format!("INSERT INTO {written} VALUES")).table, Some(table));
    }
    assert_eq!(insert("INSERT INTO TABLE FUNCTION null('a Int8') VALUES").table, None);
}

#[test]
fn column_lists_are_told_apart() {
    for (written, columns) in [
        ("", Columns::All),
        ("(*)", Columns::All),
        ("(select, `b c`, n.x,)", Columns::Named(names(&["select", "b c", "n.x"]))),
        ("(* EXCEPT (a, `n.x`))", Columns::Except(names(&["a", "n.x"]))),
        ("(* APPLY f)", Columns::Pattern),
    ] {
        assert_eq!(
            insert(&format!("INSERT INTO t {written} VALUES")).columns,
            columns,
            "{written}"
        );
    }
}

#[test]
fn matchers_are_taken_apart() {
    let written = "(t.a, * EXCEPT 'a.*' EXCEPT b, COLUMNS('b)'), COLUMNS(c, d))";
    let regex = |text: &str| Selection::Regex(text.into());
    let matcher = |include, except| Item::Matcher { include, except };
    let items = vec![
        Item::Name(names(&["t", "a"])),
        matcher(Selection::All, vec![regex("a.*"), Selection::Names(names(&["b"]))]),
        matcher(regex("b)"), Vec::new()),
        matcher(Selection::Names(names(&["c", "d"])), Vec::new()),
    ];
    let columns = insert(&format!("INSERT INTO t {written} VALUES")).columns;
    assert_eq!(columns, Columns::Matched { text: written.into(), items });
}

#[test]
fn a_query_is_split_at_its_input() {
    let text = "INSERT INTO t SELECT a FROM input('a Int8') WHERE a SETTINGS x = 1 FORMAT CSV\n1";
    let Insert { input, settings, source, .. } = insert(text);
    let (before, after) = (" SELECT a FROM".into(), " WHERE a".into());
    assert_eq!(input.as_deref(), Some(&Input { before, structure: Some("a Int8".into()), after }));
    assert_eq!(settings, [("x".into(), "1".into())]);
    assert_eq!(source, Source::Data { format: "CSV".into(), offset: text.len() - 1 });
}

#[test]
fn settings_read_as_in_a_url() {
    let text = r"INSERT INTO t SETTINGS a = -1.5, `b` = 'x\'', c = TRUE, d, e = $$'$$ VALUES";
    let expected = [("a", "-1.5"), ("b", "x'"), ("c", "1"), ("d", "1"), ("e", "'")];
    assert_eq!(insert(text).settings, expected.map(|(name, value)| (name.into(), value.into())));
}

#[test]
fn a_select_takes_data_only_through_input() {
    for (text, takes_data) in [
        (
            "INSERT INTO t SELECT input, 'input(' FROM system.tables WHERE database = 'x' FORMAT CSV",
            false,
        ),
        ("INSERT INTO t (SELECT * FROM u)", false),
        ("INSERT INTO t (a) FROM u SELECT a SETTINGS max_threads = 1", false),
        ("WITH 1 AS x INSERT INTO t SELECT x", false),
        ("INSERT INTO t SELECT * FROM view(SELECT * FROM \"input\" /**/ (x)) FORMAT CSV '", true),
        ("WITH x AS (SELECT * FROM input('a Int8')) INSERT INTO t SELECT * FROM x", true),
    ] {
        let insert = insert(text);
        assert_eq!(insert.source, Source::Select { takes_data }, "{text}");
        assert!(!has_inline_data(text.as_bytes(), &insert));
    }
}

#[test]
fn doubtful_inserts_are_unreadable() {
    for text in [
        "INSERT t VALUES (1)",
        "INSERT INTO t",
        "INSERT INTO t FORMAT CSV;",
        "INSERT INTO t VALUES; SELECT 1",
        "INSERT INTO t () VALUES (1)",
        "INSERT INTO a.b.c VALUES (1)",
        "INSERT INTO {unset:Identifier} VALUES (1)",
        "INSERT INTO {table:String} VALUES (1)",
        r"INSERT INTO `\xFF` VALUES (1)",
        "INSERT INTO t RETURNING (SELECT 1) VALUES (1)",
        "INSERT INTO t FROM INFILE 'x' FORMAT CSV 1",
        "INSERT INTO t FROM INFILE 'x' SELECT * FROM input('a UInt8') FORMAT CSV",
        "INSERT INTO t SETTINGS a = DEFAULT VALUES (1)",
        "INSERT INTO t SETTINGS database = 'other' VALUES (1)",
        "INSERT INTO t SELECT * FROM input() SETTINGS database = 'other' FORMAT CSV 1",
        "INSERT INTO t SELECT 1 PARALLEL WITH INSERT INTO u SELECT 1",
        "WITH 1 AS x INSERT INTO t VALUES (1)",
        "EXECUTE AS u INSERT INTO t VALUES",
        "UNHEARD OF INSERT INTO t VALUES",
        "/* /* */ INSERT INTO t VALUES (1)",
    ] {
        assert_eq!(scan_all_prefixes(text.as_bytes()), Scan::Unreadable, "{text}");
    }
}

#[test]
fn other_statements_are_known_by_their_first_word() {
    for start in ["SELECT ", "(", "-- INSERT\nshow ", "EXPLAIN ", "ALTER ", "CREATE\n", "SET "] {
        assert_eq!(scan(start.as_bytes(), false, &[]), Scan::Other, "{start}");
    }
    for text in ["", "WITH 'INSERT INTO' AS insert SELECT insert", "EXECUTE AS u", "1 + 1"] {
        assert_eq!(scan_all_prefixes(text.as_bytes()), Scan::Other, "{text}");
    }
}

#[test]
fn the_limit_is_on_the_head_and_not_on_the_data() {
    let padding = " ".repeat(HEAD_BYTES_MAX);
    for complete in [false, true] {
        let scan = |text: String| scan(text.as_bytes(), complete, &[]);
        assert_eq!(scan(format!("{padding}INSERT INTO t VALUES (1)")), Scan::Unreadable);
        assert_eq!(scan(format!("INSERT INTO t {}", "(".repeat(HEAD_BYTES_MAX))), Scan::Unreadable);
        assert!(matches!(scan(format!("INSERT INTO t VALUES (1){padding}")), Scan::Insert(_)));
    }
}

#[test]
fn a_file_that_the_client_reads_is_a_source() {
    for rest in ["", " FORMAT Parquet;", " COMPRESSION 'gzip' SETTINGS max_threads = 1 FORMAT CSV"]
    {
        assert_eq!(
            insert(&format!("INSERT INTO t (a) FROM INFILE 'x'{rest}")).source,
            Source::File
        );
    }
}
