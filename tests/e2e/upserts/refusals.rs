//! What cannot work is refused before any reply, and `weir check` says so too.

use weir_testbed::http::Request;

use super::{DELETED, MERGE, PROFILES, REPLACE, Rig, VERSION, section};
use crate::commands::{beside, configured};

#[test]
fn an_insert_that_would_change_the_wrong_key_or_none_is_refused_with_the_reason() {
    let flagged = "(id UInt64, gone String EPHEMERAL) ENGINE = MergeTree ORDER BY id";
    let sections = section("t", &[MERGE])
        + &section("u", &[REPLACE, VERSION])
        + &section("e", &[REPLACE, DELETED]);
    let rig = Rig::new(&[("t", PROFILES), ("u", PROFILES), ("e", flagged)], &sections);
    for (sql, reason) in [
        (r#"t FORMAT JSONEachRow {"id":1} {"name":"x"}"#, r#"row 2 lacks the key column "id""#),
        (
            r#"t FORMAT JSONStringsEachRow {"id":"0"} {"name":"x"}"#,
            r#"row 2 lacks the key column "id""#,
        ),
        ("t (name) VALUES ('x')", r#"lacks the key column "id""#),
        ("t (name) VALUES (lower('X'))", r#"lacks the key column "id""#),
        ("u FORMAT CSVWithNames\nrev,name\n1,x", r#"lacks the key column "id""#),
        (r#"u FORMAT JSONEachRow {"id":1}"#, r#"lacks the version column "rev""#),
        ("t (id, nope) VALUES (1, 1)", "No such column nope"),
        (r#"t FORMAT JSONEachRow {"id":1,"nope":1}"#, r#"the field "nope" matches none"#),
        (r#"t FORMAT JSONEachRow {"id":1,"rev":1,"scroe":1}"#, r#"Is it meant for "score"?"#),
        (
            r#"e FORMAT JSONEachRow {"id":1,"gone":"true"}"#,
            "only if the INSERT's column list names it",
        ),
        ("e (id, gone) VALUES (1, 'no')", "neither true nor false"),
    ] {
        let reply = rig.weir.send(&Request::post("/").body(format!("INSERT INTO {sql}")));
        assert!(reply.status != 200 && reply.text().contains(reason), "{sql}: {}", reply.text());
    }
    assert_eq!(rig.weir.metric("weir_inserts_total", &[]), 0);
    rig.deliver(&["INSERT INTO e (id, gone) VALUES (1, ''), (2, '0')"]);
    rig.deliver(&["INSERT INTO e (id, gone) VALUES (1, 'TRUE')"]);
    assert_eq!(rig.query("SELECT id FROM e"), "2");

    let index =
        "ALTER TABLE `default`.`t` ADD INDEX weir_key `id` TYPE bloom_filter(0.001) GRANULARITY 1";
    beside(&rig.weir, &["check", "default.t"])
        .says("a lookup may scan the whole table")
        .says(index);
    rig.query(index);
    beside(&rig.weir, &["check", "default.t"]).says("can use the skipping index on id");

    for (definition, lines, reason) in [
        (
            "(id UInt8, v UInt8) ENGINE = SummingMergeTree ORDER BY id",
            [REPLACE, ""],
            "SummingMergeTree combines rows",
        ),
        (
            "(id UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY v",
            [MERGE, ""],
            r#"ORDER BY lacks "id""#,
        ),
        ("(id UInt8) ENGINE = MergeTree ORDER BY id", [MERGE, DELETED], r#"no column "gone""#),
        (
            "(id UInt8, gone UInt8 DEFAULT 1) ENGINE = MergeTree ORDER BY id",
            [MERGE, DELETED],
            "DEFAULT other than 0",
        ),
        (
            "(id UInt8) ENGINE = MergeTree ORDER BY id",
            [DELETED, ""],
            "`deleted` needs `on_conflict",
        ),
        (
            "(id UInt8) ENGINE = MergeTree ORDER BY id",
            [MERGE, "dedup = 'shadow'"],
            "changes stored rows",
        ),
    ] {
        rig.query("DROP TABLE IF EXISTS bad");
        rig.query(&format!("CREATE TABLE bad {definition}"));
        configured(&(rig.bed.server.weir_config() + &section("bad", &lines)), &["check"])
            .says(reason);
    }
    rig.query("DROP TABLE u");
    rig.query("CREATE TABLE u (id UInt8, rev UInt8) ENGINE = SummingMergeTree ORDER BY id");
    let reply = rig.weir.send(&Request::post("/").body("INSERT INTO u VALUES (1, 1)"));
    assert!(reply.text().contains("SummingMergeTree combines rows"), "{}", reply.text());
}
