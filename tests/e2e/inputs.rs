//! Statements, files and compressed bodies that other proxies have misread.

use weir_testbed::http::lz4;

use crate::twins::{ENCODINGS, Twins, compress, encoded, insert, keyed, sql, verdict};

const SIMPLE: &str = "(id UInt64, s String) ENGINE MergeTree ORDER BY id";

/// A table `t` with a key, and a table `u` without.
fn simple() -> Twins {
    let twins = Twins::start(&keyed("t", &["id"]));
    twins.create("t", SIMPLE);
    twins.create("u", SIMPLE);
    twins
}

#[test]
fn keywords_quotes_and_comments_are_read_as_clickhouse_reads_them() {
    let twins = simple();
    for table in ["t", "u"] {
        let keywords =
            format!(r"INSERT INTO {table} VALUES (1,'x FORMAT CSV'),(2,'a''),(b'),(3,'\\')");
        assert_eq!(twins.agree(&sql(keywords)), None);
        assert_eq!((twins.same_rows(table), twins.unsure(table)), (3, 0));
        for statement in [
            "/* job */ insert into TABLE values (6,'--a'), /* it's ) */ (7,'/*b*/'); -- end",
            "insert into `TABLE`(s,id)values('reordered',8)",
            "INSERT INTO TABLE (* EXCEPT (s)) FORMAT CSV\n9",
            "INSERT INTO TABLE SETTINGS format_csv_delimiter = '|' FORMAT CSV 10|ten",
            "INSERT INTO TABLE VALUES (11,'first'); INSERT INTO TABLE VALUES (12,'second')",
            "INSERT INTO TABLE FORMAT CSV;\n13,x",
            "INSERT INTO TABLE (id, id) VALUES (14, 14)",
            "INSERT INTO TABLE VALUES",
        ] {
            twins.agree(&sql(statement.replace("TABLE", table)));
            twins.same_rows(table);
        }
        let by_parameter = sql("INSERT INTO {t:Identifier} VALUES (15, {s:String})");
        assert_eq!(
            twins.agree(&by_parameter.params(&[("param_t", table), ("param_s", "given")])),
            None
        );
        twins.same_rows(table);
    }
    let before = twins.same_rows("t");
    let again =
        sql("/* job */ insert into behind.t values (6,'--a'), /* it's ) */ (7,'/*b*/'); -- end");
    twins.weir.send(&again);
    assert_eq!(twins.same_rows("t"), before);
}

#[test]
fn files_as_people_save_them() {
    let twins = Twins::start(&keyed("t", &["id"]));
    let columns = "id UInt32, name String DEFAULT 'nobody', amount Decimal(9, 2) DEFAULT -1, day Date, at DateTime";
    let row = "ID,Ann,1.50,2026-12-24,2026-12-24 18:00:00";
    let files = [
        ("CSV", format!("\u{feff}{row}\n")),
        ("CSV", format!("{row}\r\n")),
        ("CSV", format!("id,name,amount,day,at\r\n{row}\r\n")),
        ("CSV", format!("Payments in December\n{row}\n")),
        ("CSVWithNames", format!("\u{feff}\"id\",\"name\",\"amount\",\"day\",\"at\"\r\n{row}")),
        ("CSVWithNames", "ID ,Name\n1,Ann\n".replace("1,", "ID,").replacen("ID ", "id", 1)),
        ("CSV", format!("{}\n", row.replace(',', ";"))),
        ("CSV", "\"ID\",\"Ann\",\"1.50\",\"2026-12-24\",\"2026-12-24 18:00:00\"\n".into()),
        ("CSV", "ID, Ann , 1.50 ,2026-12-24,2026-12-24T18:00:00Z\n".into()),
        ("CSV", "ID,Ann,\"1,50\",2026-12-24,2026-12-24 18:00:00\n".into()),
        ("CSV", "ID,Ann,1.5E2,2026/12/24,24.12.2026 18:00\n".into()),
        ("CSV", "ID,Ann,1.50,24.12.2026,01/02/2026\n".into()),
        ("CSV", "ID,,,,\n".into()),
        ("CSV", format!("{row},\n")),
        ("CSV", format!("\n{row}\n")),
        ("CSV", format!("{row}\n\n")),
        ("TSV", format!("{}\r\n", row.replace(',', "\t"))),
        ("TSV", format!("\u{feff}id\tname\tamount\tday\tat\n{}\n", row.replace(',', "\t"))),
        (
            "JSONEachRow",
            "\u{feff}{\"id\": \"ID\", \"amount\": \"1.50\", \"at\": 1798131600}\r\n\r\n".into(),
        ),
        (
            "JSONEachRow",
            "[\n  {\"id\": ID, \"name\": null, \"at\": \"Thu, 24 Dec 2026 18:00:00 +0100\"}\n]\n"
                .into(),
        ),
    ];
    for table in ["t", "u"] {
        twins.create(table, &format!("({columns}) ENGINE MergeTree ORDER BY id"));
        let mut refused = 0;
        for (number, (format, file)) in files.iter().enumerate() {
            for (offset, delimiter) in [(100, ","), (200, ";")] {
                let file = file.replace("ID", &(number + offset).to_string());
                let request = insert(table, format, file).param("format_csv_delimiter", delimiter);
                // Read with the wrong delimiter, this header names no column, and so not the key.
                if (table, number, delimiter) == ("t", 5, ";") {
                    let reply = twins.weir.send(&request.param("database", "behind"));
                    assert_eq!(reply.exception_code(), Some(117));
                    continue;
                }
                refused += usize::from(twins.agree(&request).is_some());
            }
        }
        assert!(twins.same_rows(table) >= 12 && refused >= 15, "{refused} refused");
    }
}

#[test]
fn every_compression_is_batched_and_a_damaged_one_stores_nothing() {
    let twins = simple();
    for table in ["t", "u"] {
        for (number, encoding) in ENCODINGS.into_iter().enumerate() {
            let statement = format!("INSERT INTO {table} FORMAT CSV\n{number},{encoding}\n");
            let body = compress(encoding, statement.as_bytes());
            assert_eq!(twins.agree(&encoded(sql(body), encoding).chunked(7)), None);

            let rows: String = (100..20_000).map(|id| format!("{id},lost\n")).collect();
            let whole = compress(encoding, rows.as_bytes());
            let cut = encoded(insert(table, "CSV", &whole[..whole.len() - 5]), encoding);
            assert_ne!(twins.weir.send(&cut.param("database", "behind")).status, 200, "{encoding}");
            let junk = encoded(insert(table, "CSV", [b'x'; 40]), encoding);
            assert!(twins.agree(&junk).is_some());
        }
        assert_eq!(twins.same_rows(table), ENCODINGS.len());
        assert_eq!(twins.count("weir_inserts_total", table), ENCODINGS.len() as u64);
    }
}

#[test]
fn errors_stay_errors_under_compress_and_decompress() {
    let twins = simple();
    let framed = |table: &str, damage: u8| {
        let mut body = lz4::encode(format!("INSERT INTO {table} VALUES (1, 'a')").as_bytes());
        body[0] ^= damage;
        sql(body).params(&[("compress", "1"), ("decompress", "1")])
    };
    for (request, code) in [
        (framed("t", 0), None),
        (framed("u", 0), None),
        (framed("t", 1), Some(271)),
        (framed("missing", 0), Some(60)),
    ] {
        let [direct, behind] = twins.send(&request);
        // 24.8 gives a wrong checksum the code 40, and later versions the one that weir gives.
        let direct_code = direct.exception_code().map(|code| if code == 40 { 271 } else { code });
        assert_eq!((verdict(&behind), direct_code), ((direct.status, code), code));
        let text = String::from_utf8(lz4::decode(&behind.body).unwrap()).unwrap();
        assert!(
            code.map_or(text.is_empty(), |code| text.starts_with(&format!("Code: {code}. "))),
            "{text}"
        );
    }
    assert_eq!([twins.same_rows("t"), twins.same_rows("u")], [1, 1]);
}

#[test]
fn omitted_cells_get_their_defaults() {
    let twins = Twins::start(&keyed("t", &["id", "shop"]));
    let columns = "id UInt8, shop LowCardinality(String) DEFAULT 'main', list Array(Int8) DEFAULT [1, -2], \
        twice UInt16 DEFAULT id * 2 + hidden, hidden UInt8 EPHEMERAL 1, next UInt16 MATERIALIZED id + 1, \
        day Date DEFAULT today(), n Nested(a UInt8, b String)";
    for table in ["t", "u"] {
        twins.create(table, &format!("({columns}) ENGINE MergeTree PARTITION BY day ORDER BY id"));
        for statement in [
            r#"FORMAT JSONEachRow {"id":1}{"id":2,"twice":0,"day":"2020-01-01"}{"id":3,"list":[],"next":9}"#,
            "(id) VALUES (4)",
            "(id, hidden) VALUES (5, 100)",
            "(id, n.a) VALUES (6, [1, 2])",
            "(id, twice, shop) FORMAT CSV\n7,,\n8,8,other\n",
        ] {
            assert_eq!(twins.agree(&sql(format!("INSERT INTO {table} {statement}"))), None);
        }
        assert_eq!((twins.same_rows(table), twins.unsure(table)), (8, 0));
        let uneven = sql(format!("INSERT INTO {table} (id, n.a, n.b) VALUES (9, [1], [])"));
        assert_eq!(twins.agree(&uneven), Some(190));
    }
}

#[test]
fn a_column_added_behind_weirs_back_is_filled_at_once() {
    let twins = simple();
    for table in ["t", "u"] {
        twins.agree(&insert(table, "JSONEachRow", r#"{"id":1,"s":"a","extra":5}"#));
        for database in ["direct", "behind"] {
            twins
                .bed
                .server
                .query(&format!("ALTER TABLE {database}.{table} ADD COLUMN extra UInt8 AFTER id"));
        }
        twins.agree(&insert(table, "JSONEachRow", r#"{"id":2,"s":"b","extra":6}"#));
        assert_eq!(twins.agree(&insert(table, "CSV", "3,7,c")), None);
        assert_eq!((twins.same_rows(table), twins.unsure(table)), (3, 0));
    }
}

#[test]
fn a_table_recreated_behind_weirs_back_is_read_by_its_new_columns() {
    let twins = Twins::start("");
    for columns in ["a UInt8, b UInt8", "b UInt8, a UInt8", "c String, d UInt16"] {
        for database in ["direct", "behind"] {
            twins.bed.server.query(&format!("DROP TABLE IF EXISTS {database}.u"));
        }
        twins.create("u", &format!("({columns}) ENGINE MergeTree ORDER BY ()"));
        assert_eq!(twins.agree(&insert("u", "CSV", "1,2")), None);
        assert_eq!(twins.same_rows("u"), 1);
    }
}
