//! The spellings of keys, and the keys that weir leaves to the server.

use proptest::prelude::*;
use weir_columns::KeyExpr;

use crate::samples;

fn parse(text: &str) -> Option<KeyExpr> {
    KeyExpr::parse(text, "UTC")
}

#[test]
fn columns_are_listed_once_and_unquoted() {
    let key = parse(r"toDate(t, 'UTC'), `a \`b`, n.x + `n.y`, DESCR, (t, 1, 'x')").unwrap();
    assert_eq!(key.columns(), ["t", "a `b", "n.x", "n.y", "DESCR"]);
}

#[test]
fn outer_parentheses_change_nothing() {
    let block = samples::block("UTC");
    let keys = |text| {
        let keys = parse(text).unwrap().sort_keys(&block).unwrap();
        (0..block.rows()).map(|row| keys.of(row).to_vec()).collect::<Vec<_>>()
    };
    for spellings in [
        ["", "tuple()", "()"],
        ["d, i8", "(d, i8)", "tuple(d, i8)"],
        ["d DESC, i8", "(d DESC, i8 ASC)", "tuple(d DESC, i8)"],
        ["(i8 + 1) * (u8 + 1)", "((i8 + 1) * (u8 + 1))", "multiply(plus(i8, 1), plus(u8, 1))"],
    ] {
        assert!(spellings.iter().all(|text| keys(text) == keys(spellings[0])), "{spellings:?}");
    }
}

#[test]
fn unknown_and_malformed_keys_are_refused() {
    let (deep, long) = ("(".repeat(100_000), "a + ".repeat(100_000) + "a");
    for text in [
        "cityHash64(a)",
        "a > 1",
        "a,",
        "(a",
        "a b",
        "t.1",
        "toDate()",
        "fromUnixTimestamp(a, '%Y')",
        &deep,
        &long,
    ] {
        assert!(parse(text).is_none(), "{text:.40}");
    }
}

#[test]
fn a_block_that_does_not_fit_has_no_keys() {
    let block = samples::block("UTC").take(&[0, 1]);
    for text in [
        "missing",
        "toYYYYMM(u64)",
        "toHour(d)",
        "t * 2",
        "intDiv(u8, 0)",
        "u8 % (i8 - i8)",
        "toDate(f / 0)",
        "toDate(t, 'Mars/Olympus')",
    ] {
        assert!(parse(text).unwrap().sort_keys(&block).is_none(), "{text}");
    }
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = "d|d32|t|t3|t6|nt|s|ms|f|i8|u64|i64|\
                0|-1|18446744073709551615|1e300|toIntervalHour\\(1000000\\)";
    let call = "-|toDate|toDate32|toDateTime|toInt64|toYYYYMMDD|toMonday|toStartOfDay|\
                toStartOfHour|fromUnixTimestamp64(Second|Nano)|toUnixTimestamp64Nano";
    leaf.prop_recursive(4, 12, 2, move |inner| {
        prop_oneof![
            (call, inner.clone()).prop_map(|(name, argument)| format!("{name}({argument})")),
            (inner.clone(), "[-+*/%]", inner.clone())
                .prop_map(|(a, by, b)| format!("({a} {by} {b})")),
            inner.clone().prop_map(|argument| format!("toDateTime64({argument}, 9)")),
            (inner, "Year|Quarter|Week|Hour").prop_map(|(time, unit)| format!(
                "toStartOfInterval({time}, toInterval{unit}(65000))"
            )),
        ]
    })
}

#[test]
fn a_row_has_the_same_key_alone_as_among_others() {
    let block = samples::block("America/New_York");
    let config = ProptestConfig { cases: 5000, failure_persistence: None, ..Default::default() };
    proptest!(config, |(text in expression(), rows in [0..block.rows(), 0..block.rows()])| {
        let key = KeyExpr::parse(&text, "America/New_York").unwrap();
        let alone = key.sort_keys(&block.take(&rows[1..]));
        if let Some(together) = key.sort_keys(&block.take(&rows)) {
            prop_assert_eq!(Some(together.of(1)), alone.as_ref().map(|keys| keys.of(0)));
        }
    });
}
