//! Generated tables, settings and bodies, whole and damaged, sent to ClickHouse and to weir.
//!
//! Every other table has all its columns as its key, so that what weir cannot decode goes through
//! the server's parser, and every type is looked up. `WEIR_TEST_SCALE` multiplies the tables, and
//! `WEIR_TEST_SEED` names the first.

use std::ops::Range;

use weir_columns::native::{Framing, read_block};
use weir_columns::{Cursor, Field};
use weir_testbed::Version;
use weir_testbed::http::Request;

use crate::generate::{Generator, Style};
use crate::twins::{ANY_TYPE, ENCODINGS, Twins, compress, encoded, insert, keyed, sql, verdict};

const TABLES: u64 = 42;
const CASES_PER_TABLE: usize = 24;
const TEXT_FORMATS: [&str; 9] = [
    "JSONEachRow",
    "JSONEachRow",
    "JSONCompactEachRow",
    "CSV",
    "CSVWithNames",
    "TSV",
    "TSVWithNames",
    "Values",
    "Values",
];
const BINARY_FORMATS: [&str; 4] =
    ["Native", "RowBinary", "RowBinaryWithNames", "RowBinaryWithNamesAndTypes"];
const ORDINARY: [(&str, &str); 4] = [
    ("date_time_input_format", "basic"),
    ("format_csv_delimiter", ";"),
    ("compatibility", "25.3"),
    ("max_threads", "1"),
];
const UNUSUAL: [(&str, &str); 9] = [
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_null_as_default", "0"),
    ("input_format_with_names_use_header", "0"),
    ("input_format_tsv_empty_as_default", "1"),
    ("input_format_allow_errors_num", "5"),
    ("input_format_json_read_numbers_as_strings", "0"),
    ("format_csv_allow_single_quotes", "1"),
    ("session_timezone", "Asia/Tokyo"),
    ("limit", "1"),
];

fn seeds(half: u64) -> Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let tables = TABLES * number("WEIR_TEST_SCALE", 1);
    let first = number("WEIR_TEST_SEED", 0) + half * tables;
    first..first + tables
}

const _: () = assert!(2 * TABLES as usize * CASES_PER_TABLE >= 2000);

#[test]
fn first_half() {
    run(seeds(0));
}

#[test]
fn second_half() {
    run(seeds(1));
}

fn run(seeds: Range<u64>) {
    let key = |seed| {
        let columns = Generator::new(seed).columns();
        keyed(&format!("t{seed}"), &columns.split('`').skip(1).step_by(2).collect::<Vec<_>>())
    };
    let twins =
        Twins::start(&seeds.clone().filter(|seed| seed % 2 == 1).map(key).collect::<String>());
    let (mut differences, mut refused) = (Vec::new(), 0);
    for seed in seeds.clone() {
        let mut table = Table::new(&twins, seed);
        table.run();
        refused += table.refused;
        differences.extend(
            table.differences.iter().map(|what| format!("seed {seed} ({}): {what}", table.columns)),
        );
    }
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.join("\n\n")
    );
    let cases = seeds.count() * CASES_PER_TABLE;
    assert!((cases / 10..cases / 2).contains(&refused), "{refused} of {cases} cases were refused");
}

struct Table<'a> {
    twins: &'a Twins,
    name: String,
    is_keyed: bool,
    columns: String,
    fields: Vec<Field>,
    generator: Generator,
    settings: Vec<(&'static str, &'static str)>,
    accepted: Vec<String>,
    refused: usize,
    differences: Vec<String>,
}

impl<'a> Table<'a> {
    fn new(twins: &'a Twins, seed: u64) -> Self {
        let (mut generator, name) = (Generator::new(seed), format!("t{seed}"));
        let columns = generator.columns();
        twins.create(&name, &format!("({columns}) ENGINE MergeTree ORDER BY ()"));
        let types = format!(
            "SELECT name, type FROM system.columns WHERE database = 'direct' AND table = '{name}'"
        );
        let types = twins.bed.server.query_bytes(&format!("{types} FORMAT Native"));
        let types = read_block(&mut Cursor::new(&types), Framing::Plain).unwrap();
        let text = |column: usize, row| {
            str::from_utf8(types.columns[column].scalar(row).unwrap()).unwrap()
        };
        let fields =
            (0..types.rows()).map(|row| Field::new(text(0, row), text(1, row)).unwrap()).collect();
        let settings = vec![("async_insert", "0"), generator.pick(&ORDINARY)];
        let any_type = twins.bed.server.known_settings(&ANY_TYPE);
        let settings = [any_type, settings].concat();
        let (accepted, differences) = Default::default();
        Self {
            twins,
            name,
            is_keyed: seed % 2 == 1,
            columns,
            fields,
            generator,
            settings,
            accepted,
            refused: 0,
            differences,
        }
    }

    fn run(&mut self) {
        let mut bodies: Vec<_> = (0..4).map(|_| self.spelled()).collect();
        bodies.iter().for_each(|body| self.send(body));
        let dumps: Vec<_> = (0..2).map(|_| self.dumped()).collect();
        dumps.iter().for_each(|body| self.send(body));
        bodies.extend(dumps);
        // The server must work out a key's DEFAULT, and a row that is nothing but DEFAULTs.
        let defaults = self.columns.matches("DEFAULT").count();
        let may_be_unsure = defaults == self.fields.len() || (self.is_keyed && defaults > 0);
        if self.refused > 0 || (self.twins.unsure(&self.name) > 0 && !may_be_unsure) {
            self.differences
                .push(format!("ordinary input left the fast path:\n{}", self.accepted.join("\n")));
        }
        self.compare_rows();

        self.generator.odd = true;
        for case in bodies.len()..CASES_PER_TABLE {
            if case == CASES_PER_TABLE * 2 / 3 {
                self.settings.push(self.generator.pick(&UNUSUAL));
            }
            let (format, body) = &bodies[case / 2 % bodies.len()];
            let case =
                if case % 2 == 0 { self.spelled() } else { (*format, self.generator.damage(body)) };
            self.send(&case);
        }
        self.compare_rows();
    }

    fn spelled(&mut self) -> (&'static str, Vec<u8>) {
        let format = self.generator.pick(&TEXT_FORMATS);
        let delimiter = self.settings.iter().find(|(name, _)| *name == "format_csv_delimiter");
        let style = Style { format, delimiter: delimiter.map_or(",", |(_, value)| value) };
        (format, self.generator.body(style, &self.fields))
    }

    fn dumped(&mut self) -> (&'static str, Vec<u8>) {
        let format = self.generator.pick(&BINARY_FORMATS);
        let dump = format!(
            "SELECT * FROM (SELECT * FROM direct.{0} ORDER BY formatRow('RowBinary', *) LIMIT 3) FORMAT {format}",
            self.name
        );
        (format, self.twins.bed.server.query_bytes(&dump))
    }

    fn request(&mut self, format: &str, data: &[u8]) -> Request {
        let (request, body) = if self.generator.one_in(3) {
            (
                sql(""),
                [format!("INSERT INTO {} FORMAT {format}\n", self.name).as_bytes(), data].concat(),
            )
        } else {
            (insert(&self.name, format, ""), data.to_vec())
        };
        let request = request.params(&self.settings);
        if self.generator.one_in(3) {
            let encoding = self.generator.pick(&ENCODINGS);
            return encoded(request, encoding).body(compress(encoding, &body));
        }
        request.body(body)
    }

    fn send(&mut self, (format, data): &(&str, Vec<u8>)) {
        let request = self.request(format, data);
        let behind = self.twins.weir.send(&request.clone().param("database", "behind"));
        // ClickHouse skips a field whose name is damaged, and takes a row that has an unknown field
        // and no key. A table with a key must refuse both.
        let is_expected = self.generator.odd || behind.text().contains(r#"["unknown"] match no"#);
        if self.is_keyed && is_expected && behind.text().contains("reaches the key column") {
            self.refused += usize::from(self.generator.odd);
            return;
        }
        let direct = self.twins.bed.server.send(&request.param("database", "direct"));
        let case = format!("{format} {:?} {:.600}", self.settings, data.escape_ascii().to_string());
        if verdict(&direct) != verdict(&behind) {
            self.differences.push(format!(
                "{case}\nClickHouse: {:.300}\nweir: {:.300}",
                direct.text(),
                behind.text()
            ));
        }
        match direct.status {
            200 => self.accepted.push(case),
            _ => self.refused += 1,
        }
    }

    fn compare_rows(&mut self) {
        let read = format!("SELECT formatRow('RowBinary', *) FROM direct.{}", self.name);
        if let Err(error) = self.twins.bed.server.try_query(&read) {
            // Older servers store some damaged Native blocks unchecked, and cannot read them back.
            let took_native = self.accepted.iter().any(|case| case.starts_with("Native"));
            if self.generator.odd
                && took_native
                && self.twins.bed.server.version() < Version::V26_11
            {
                return;
            }
            panic!("{}: {error}\n{}", self.columns, self.accepted.join("\n"));
        }
        let [mut direct, behind] = self.twins.rows(&self.name);
        if self.is_keyed {
            direct.dedup();
        }
        if direct != behind && self.differences.is_empty() {
            let only = |these: &[String], those: &[String]| -> Vec<_> {
                these.iter().filter(|row| !those.contains(row)).cloned().collect()
            };
            self.differences.push(format!(
                "{} rows, not {}\nonly direct: {:?}\nonly behind weir: {:?}\n{}",
                behind.len(),
                direct.len(),
                only(&direct, &behind),
                only(&behind, &direct),
                self.accepted.join("\n")
            ));
        }
        self.accepted.clear();
    }
}
