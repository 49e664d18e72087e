//! Statements to try, and what must hold for any text.

mod heads;
mod outlines;
mod server;

use fastrand::Rng;

use super::head::Source;
use super::{Scan, outline, scan};

const BLANKS: &[&str] = &[
    "\n",
    "\t\r",
    "\x0B\x0C",
    "--x'\n",
    "# x\n",
    "#!x\n",
    "//x\n",
    "/**/",
    "/*/ */",
    "/* /* ` */ VALUES */",
    "\u{85}",
    "\u{A0}",
    "\u{180E}",
    "\u{2000}",
    "\u{200D}",
    "\u{2028}",
    "\u{2029}",
    "\u{202F}",
    "\u{205F}",
    "\u{2060}",
    "\u{3000}",
    "\u{FEFF}",
];
const JUNK: &[&str] = &[
    "", "#x\n", "#\n", "--x\r", "/*", "*/", "\u{1680}", "\u{200E}", "\0", ";", "(", ")", ",", ".",
    "'", "`", "\"", "\\", "$$", "$a$", "‘", "’", "“", "”", "{", "1", "1.", " TABLE ", " FORMAT ",
    " VALUES ", " SELECT ",
];

/// Each list holds the choices for one place in an INSERT. A `~` is a blank.
const PLACES: [&[&str]; 6] = [
    &[
        "",
        "",
        "",
        "",
        "",
        "",
        "",
        "~",
        "~",
        "WITH~1~AS~x~",
        "EXPLAIN~AST~",
        "SELECT~1;",
        "USE~lexer~PARALLEL~WITH~",
        "EXECUTE~AS~sink~",
    ],
    &["INSERT~INTO~", "insert~into~", "Insert~Into~Table~"],
    &[
        "t",
        "t",
        "`t`",
        "\"t\"",
        "“t”",
        r"`\x74\N`",
        "lexer.t",
        "lexer2~.~`t`",
        "{table:Identifier}",
        "{~base~:~Identifier~}.t",
        "values",
        "format",
        "select",
        "settings",
        "table",
        "`table`",
        "function",
        "1t",
        "lexer.1t",
        "$t",
        "`a``'b`",
        r"`a\`\'b`",
    ],
    &[
        "",
        "(a,b)",
        "~(b,~a)",
        "~(`a`,\"b\",)",
        "(*)",
        "~(*~EXCEPT~(c))",
        "(t.a,~b)",
        "(COLUMNS('a|b'))",
        "(a,~n.x)",
    ],
    &[
        "",
        "",
        "",
        "~SETTINGS~max_threads=1",
        "~settings~log_comment~=~'it''s \\'\\x41\\q VALUES (',max_threads=+2",
        "~SETTINGS~log_comment=$x$ FORMAT ' $x$,~async_insert=false",
        "~SETTINGS~log_comment=‘a\\n’",
        "~SETTINGS~database='lexer2'",
        "~SETTINGS~input_format='TSV'",
        "~RETURNING~(SELECT~1)",
    ],
    &[
        "~VALUES~('1','2')",
        "~values('FORMAT','x'),~('3','4');",
        "~VALUES~",
        "~VALUES~;~",
        "~FORMAT~Values ('1','2')",
        "~FORMAT~CSV 1,'2",
        "~format~`csv`\r\n1,2\n",
        "~FORMAT~TSV \t\x0C\n 1\t2",
        "~FORMAT~TSV\r\r1\t2",
        "~FORMAT~TSV/*1*/\t2",
        "\n FORMAT RowBinary\n\n123456789 \x01 ",
        " FORMAT RowBinary",
        "~FORMAT~CSV;",
        "~FORMAT~CSV\n;,2",
        "~SELECT~'own','own'",
        "~(SELECT~'own','own')",
        "~SELECT~*~FROM~input('p String, q String')~FORMAT~CSV 1,'2",
        "~FROM~`input`~('p String, format String')~SELECT~*~WHERE~format~NOT~IN~('')~FORMAT~CSV\n1,2",
    ],
];

fn parameters() -> Vec<(String, String)> {
    [("table", "a`'b"), ("base", "lexer2")].map(|(name, value)| (name.into(), value.into())).into()
}

/// An INSERT, in odd spelling and now and then damaged.
fn statement(rng: &mut Rng) -> String {
    let template = PLACES.map(|choices| *rng.choice(choices).unwrap()).concat();
    let mut text = String::new();
    for symbol in template.chars() {
        match (symbol, rng.u16(..200)) {
            (_, 0) if rng.bool() => text += rng.choice(JUNK).unwrap(),
            ('~', ..40) => text += rng.choice(BLANKS).unwrap(),
            ('~', _) => text.push(' '),
            _ => text.push(symbol),
        }
    }
    text
}

/// Scans a whole text, and checks that no prefix of it gets another answer.
#[track_caller]
fn scan_all_prefixes(text: &[u8]) -> Scan {
    let parameters = parameters();
    let whole = scan(text, true, &parameters);
    assert_ne!(whole, Scan::NeedMore);
    for length in 0..=text.len() {
        let early = scan(&text[..length], false, &parameters);
        assert!(
            early == Scan::NeedMore || early == whole,
            "{} cut at {length}: {early:?}",
            text.escape_ascii()
        );
    }
    whole
}

#[test]
fn no_prefix_of_a_statement_misleads() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..1500 {
        let text = statement(rng);
        if let Scan::Insert(insert) = scan_all_prefixes(text.as_bytes()) {
            let outline = outline(text.as_bytes(), &parameters());
            let named = insert.table.is_none_or(|table| outline.names.contains(&table.name));
            assert!(outline.adds_rows && named, "{text:?}: {outline:?}");
        }
    }
}

#[test]
fn arbitrary_bytes_get_a_consistent_answer() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..5000 {
        let mut text = rng
            .choice(["", "WITH ", "INSERT INTO ", "INSERT INTO t "])
            .unwrap()
            .as_bytes()
            .to_vec();
        for _ in 0..rng.u8(..12) {
            match rng.u8(..4) {
                0 => text.push(rng.u8(..)),
                1 => text.extend(rng.choice(BLANKS).unwrap().bytes()),
                _ => text.extend(rng.choice(JUNK).unwrap().bytes()),
            }
        }
        if let Scan::Insert(insert) = scan_all_prefixes(&text) {
            assert!(!matches!(insert.source, Source::Data { offset, .. } if offset > text.len()));
        }
        assert!(outline(&text, &[]).names.iter().all(|name| !name.is_empty()));
    }
}
