//! Whatever a name, a token, a query id or a value holds, it stays text.

use std::fs;
use std::path::Path;

use weir_testbed::http::Request;
use weir_testbed::{Version, Weir};

use super::wire::Login;
use crate::common::{Bed, Filter, HOLD_BATCHES, WEIR};
use crate::twins::{sql, verdict};

/// The first would end a quotation, a statement, a line, a path, a tag and a placeholder.
const ODD: [&str; 3] = [
    "'\"`\\'; DROP TABLE canary; --\r\nforged 1\n",
    "../../%2e_%{x:UInt8}{a}$$*/<b>.é漢\t\\",
    // ClickHouse allows a database and its table about 210 bytes together.
    "long______________________________________________________________________________________",
];

fn quote(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace('\\', r"\\").replace(mark, &format!("\\{mark}")))
}

fn json(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// A table whose database, name and columns all hold one odd text.
struct Table {
    odd: &'static str,
    is_keyed: bool,
}

impl Table {
    fn name(&self) -> String {
        format!("{}{}", if self.is_keyed { "t" } else { "u" }, self.odd)
    }

    fn quoted(&self, side: &str) -> String {
        format!("{}.{}", quote(&format!("{side}{}", self.odd), '`'), quote(&self.name(), '`'))
    }

    fn columns(&self) -> [String; 3] {
        ["id", "s", "n"].map(|start| format!("{start}{}", self.odd))
    }

    fn definition(&self) -> String {
        let [id, s, n] = self.columns().map(|name| quote(&name, '`'));
        let default = quote(self.odd, '\'');
        format!(
            "({id} UInt32, {s} String DEFAULT {default}, {n} UInt32) ENGINE MergeTree \
             PARTITION BY {id} % 2 ORDER BY ({id}, {s}) \
             SETTINGS non_replicated_deduplication_window = 100"
        )
    }

    fn config(&self) -> String {
        let [id, s, _] = self.columns().map(|name| json(&name));
        let name = json(&format!("`behind{}`.`{}`", self.odd, self.name()));
        format!("[tables.{name}]\nkey = [{id}, {s}]\ntime = {id}\n")
    }

    /// One that weir decodes, one that takes a DEFAULT, and one that the server has to parse.
    fn inserts(&self, side: &str) -> [Request; 3] {
        let ([id, s, n], table) = (self.columns(), self.quoted(side));
        let ([id_key, s_key], value) = ([&id, &s].map(|name| json(name)), json(self.odd));
        let list = [&n, &id, &s].map(|name| quote(name, '`')).join(", ");
        let token = quote(self.odd, '\'');
        // Older servers drop the connection if they cannot put the id in a header.
        let is_older = Version::of_single_node() < Version::V26_11;
        let query_id = self.odd.replace(|c: char| is_older && c.is_control(), "");
        [
            sql(format!("INSERT INTO {table} FORMAT JSONEachRow {{{id_key}:1,{s_key}:{value},\"forged\\n\\\"\":1}}"))
                .param("insert_deduplication_token", &format!("{} ", self.odd)),
            sql(format!(
                "INSERT INTO {table} SETTINGS insert_deduplication_token = {token} \
                 FORMAT JSONEachRow {{{id_key}:2}}"
            )),
            sql(format!("INSERT INTO {table} ({list}) VALUES (1 + 1, 3, concat({token}, '!'))")),
        ]
        .map(|request| request.param("query_id", &query_id))
    }
}

#[test]
fn odd_names_tokens_and_values_are_stored_and_deduplicated_across_a_restart() {
    let bed = Bed::forgetful(Filter::Redis);
    let (server, redis) = (&bed.server, bed.redis.as_ref().unwrap());
    let tables = ODD.map(|odd| [true, false].map(|is_keyed| Table { odd, is_keyed }));
    let tables = tables.as_flattened();
    server.query("CREATE TABLE canary (n UInt8) ENGINE Memory");
    for (table, side) in tables.iter().flat_map(|table| [(table, "direct"), (table, "behind")]) {
        let database = quote(&format!("{side}{}", table.odd), '`');
        server.query(&format!("CREATE DATABASE IF NOT EXISTS {database}"));
        server.query(&format!("CREATE TABLE {} {}", table.quoted(side), table.definition()));
    }
    let keys: String = tables.iter().filter(|table| table.is_keyed).map(Table::config).collect();
    let toml = [&server.weir_config(), &redis.weir_config(), HOLD_BATCHES, &keys].concat();
    let weir = Weir::start_with_environment(WEIR, &toml, &[("WEIR_LOG", "debug".as_ref())]);

    // The first round is delivered from the journal after a crash, and the second repeats it.
    for round in 0..2 {
        tables.iter().for_each(|table| insert_on_both_wires(&bed, &weir, table));
        if round == 0 {
            weir.restart();
        }
        weir.flush();
    }
    for table in tables {
        let [direct, behind] = ["direct", "behind"]
            .map(|side| server.query(&format!("SELECT * FROM {} ORDER BY 1", table.quoted(side))));
        assert_eq!((&behind, behind.lines().count()), (&direct, 4), "{:?}", table.name());
    }
    let batched = weir.metric("weir_inserts_total", &[]);
    assert_eq!(batched as usize, ODD.len() * (4 + 3), "all but an expression without a key");
    assert_eq!(server.query("EXISTS canary"), "1");
    assert!(redis.command(&["DBSIZE"]) != "0");
    let foreign = "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do \
        if not key:find('^{?weir') or key:find('{.*{') then n = n + 1 end end return n";
    assert_eq!(redis.command(&["EVAL", foreign, "0"]), "0", "{}", redis.command(&["KEYS", "*"]));
    assert_output_is_sound(&weir);
}

fn insert_on_both_wires(bed: &Bed, weir: &Weir, table: &Table) {
    for (direct, behind) in table.inserts("direct").iter().zip(table.inserts("behind")) {
        let (direct, behind) = (bed.server.send(direct), weir.send(&behind));
        assert_eq!(
            [&direct, &behind].map(verdict),
            [(200, None); 2],
            "{}{}",
            direct.text(),
            behind.text()
        );
        let id = "X-ClickHouse-Query-Id";
        let echoed = behind.header(id).map(|echoed| echoed.replace('\t', ""));
        assert!(echoed.is_none_or(|echoed| Some(&*echoed) == direct.header(id)));
        assert!(behind.headers.iter().all(|(name, _)| !name.contains("forged")));
    }
    let token = format!("native {}", table.odd);
    let settings = &[("insert_deduplication_token", &*token)];
    let login = Login { settings, ..Login::of("default", "") };
    for (port, side) in [(bed.server.native_port(), "direct"), (weir.native_port(), "behind")] {
        login.connect(port, "").unwrap().insert(&table.quoted(side), 4, table.odd).unwrap();
    }
}

fn assert_output_is_sound(weir: &Weir) {
    let entries = |path: &Path| fs::read_dir(path).unwrap().count();
    assert_eq!(entries(&weir.data_dir().join("tables")), 2 * ODD.len());
    let log = weir.log();
    assert!(log.contains("forged") && !log.contains("\nforged"), "{log}");

    let metrics = weir.admin(&Request::get("/metrics")).text();
    assert!(metrics.contains("forged"));
    for line in metrics.split_terminator('\n').filter(|line| !line.starts_with("# ")) {
        assert!(is_sample(line), "{line:?}");
    }
    let status = weir.admin(&Request::get("/status")).into_result().unwrap().text();
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    assert!(status.to_string().contains("forged"));
}

/// `name{label="value",...} number`, where a value escapes only `\`, `"` and line feeds.
fn is_sample(line: &str) -> bool {
    let plain = line.replace(r"\\", "").replace("\\\"", "").replace(r"\n", "");
    let outside: String = plain.split('"').step_by(2).collect();
    let is_syntax = |c: char| c.is_ascii_alphanumeric() || "_{}=,".contains(c);
    outside.split_once(' ').is_some_and(|(series, value)| {
        series.starts_with("weir_") && series.chars().all(is_syntax) && value.parse::<f64>().is_ok()
    }) && !plain.contains('\\')
}
