//! Generated tables, settings and bodies: whenever a decoder is sure, the server agrees.
//!
//! `WEIR_TEST_SCALE=100` runs a hundred times as many tables, and `WEIR_TEST_SEED` names the first.

use std::panic::catch_unwind;

use weir_columns::DataType;
use weir_columns::native::{Framing, write_block};
use weir_formats::Rows;

use crate::generate::{Generator, Style};
use crate::oracle::{OLD, Params, SERVER, Table, has_new_defaults, scale};

const TABLES: usize = 60;
/// A body on which the decoder is unsure costs no request, so many are tried for each that is sent.
const TRIES: usize = 40;

const TEXT_FORMATS: &[&str] = &[
    "JSONEachRow",
    "JSONEachRow",
    "JSONEachRow",
    "JSONCompactEachRow",
    "JSONCompactEachRowWithNames",
    "JSONCompactEachRowWithNamesAndTypes",
    "CSV",
    "CSV",
    "CSVWithNames",
    "CSVWithNamesAndTypes",
    "TSV",
    "TSV",
    "TSVWithNames",
    "TSVWithNamesAndTypes",
    "Values",
    "Values",
];
const BINARY_FORMATS: &[&str] =
    &["Native", "RowBinary", "RowBinaryWithNames", "RowBinaryWithNamesAndTypes"];

/// Under these, ordinary input stays sure.
const ORDINARY: Params<'_> = &[
    ("date_time_input_format", "basic"),
    ("date_time_input_format", "best_effort"),
    ("date_time_input_format", "best_effort_us"),
    ("format_csv_delimiter", ";"),
    ("format_csv_delimiter", "|"),
    ("input_format_defaults_for_omitted_fields", "0"),
    ("input_format_values_interpret_expressions", "0"),
    ("input_format_parallel_parsing", "0"),
    ("input_format_csv_detect_header", "0"),
    ("input_format_with_types_use_header", "0"),
    ("date_time_overflow_behavior", "throw"),
    ("cast_string_to_dynamic_use_inference", "1"),
];

const UNUSUAL: Params<'_> = &[
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_null_as_default", "0"),
    ("input_format_with_names_use_header", "0"),
    ("input_format_csv_empty_as_default", "0"),
    ("input_format_tsv_empty_as_default", "1"),
    ("input_format_tsv_detect_header", "0"),
    ("input_format_tsv_crlf_end_of_line", "1"),
    ("input_format_allow_errors_num", "5"),
    ("input_format_json_read_numbers_as_strings", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("input_format_json_named_tuples_as_objects", "0"),
    ("input_format_json_defaults_for_missing_elements_in_named_tuple", "0"),
    ("input_format_native_allow_types_conversion", "0"),
    ("format_csv_allow_single_quotes", "1"),
    ("format_csv_delimiter", "#"),
    ("precise_float_parsing", "0"),
    ("precise_float_parsing", "1"),
    ("session_timezone", "Asia/Tokyo"),
];

#[test]
fn whenever_a_decoder_is_sure_the_server_stores_the_same() {
    let first = std::env::var("WEIR_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let failed = |seed: &u64| {
        let failure = catch_unwind(|| Case::new(*seed).run());
        failure.inspect_err(|_| eprintln!("replay with WEIR_TEST_SEED={seed}")).is_err()
    };
    let seeds: Vec<u64> = (first..).take(TABLES * scale()).filter(failed).take(10).collect();
    assert!(seeds.is_empty(), "these seeds fail: {seeds:?}");
}

/// In CSV, a NULL that opens a tuple can stand for all of it, and so is unsure.
fn may_open_with_null(data_type: &DataType) -> bool {
    let DataType::Tuple { items, .. } = data_type else {
        return false;
    };
    matches!(items[0].plain(), DataType::Nullable(_)) || items.iter().any(may_open_with_null)
}

struct Case {
    generator: Generator,
    table: Table,
    params: Vec<(&'static str, &'static str)>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut generator = Generator::new(seed);
        let table = Table::new(&generator.columns());
        let mut params = vec![generator.pick(ORDINARY)];
        if generator.rng.bool() {
            params.insert(0, OLD);
        }
        let mut case = Self { generator, table, params };
        case.generator.best_effort = match case.param("date_time_input_format") {
            Some(mode) => mode != "basic",
            None => has_new_defaults() && !case.params.contains(&OLD),
        };
        case
    }

    fn run(mut self) {
        let (format, body) = self.spelled();
        let rows = self.table.check_sure(format, &self.params, &body);
        let mut bodies = self.server_output();
        bodies.extend([self.spelled(), self.spelled(), self.with_defaults(&rows)]);
        for (format, body) in &bodies {
            self.table.check_sure(format, &self.params, body);
        }
        bodies.push(self.rearranged_block(&rows));

        if self.generator.rng.bool() {
            let unusual = self.generator.pick(UNUSUAL);
            self.params.retain(|(name, _)| *name != unusual.0);
            self.params.push(unusual);
        }
        self.generator.odd = true;
        self.first_sure(|_| bodies[bodies.len() - 1].clone());
        for (format, body) in bodies {
            self.first_sure(Self::spelled);
            self.first_sure(|case| (format, case.generator.damage(&body)));
        }
    }

    fn param(&self, name: &str) -> Option<&'static str> {
        self.params.iter().find(|param| param.0 == name).map(|param| param.1)
    }

    fn first_sure(&mut self, mut next: impl FnMut(&mut Self) -> (&'static str, Vec<u8>)) {
        for _ in 0..TRIES {
            let (format, body) = next(self);
            if self.table.check(format, &self.params, &body).is_ok() {
                return;
            }
        }
    }

    fn spelled(&mut self) -> (&'static str, Vec<u8>) {
        let format = self.generator.pick(TEXT_FORMATS);
        let style = Style { format, delimiter: self.param("format_csv_delimiter").unwrap_or(",") };
        (format, self.generator.body(style, self.table.layout.fields()))
    }

    /// The table's rows as the server writes them.
    fn server_output(&mut self) -> Vec<(&'static str, Vec<u8>)> {
        let quoted = self.generator.pick(&["0", "1"]);
        let mut params = self.params.clone();
        params.extend([
            ("output_format_json_quote_64bit_integers", quoted),
            ("output_format_json_quote_decimals", quoted),
            ("output_format_json_quote_denormals", "1"),
        ]);
        // The server cannot read the header that it writes with this on.
        let split_header = "output_format_csv_header_serialize_tuple_into_separate_columns";
        params.extend(SERVER.known_settings(&[(split_header, "0")]));
        let formats = [TEXT_FORMATS, TEXT_FORMATS, BINARY_FORMATS]
            .map(|formats| self.generator.pick(formats));
        let fields = self.table.layout.fields();
        let suits_csv = !fields.iter().any(|field| may_open_with_null(&field.data_type));
        let formats = formats.map(|f| if suits_csv || !f.starts_with("CSV") { f } else { "TSV" });
        formats.map(|format| (format, self.table.dump(format, &params))).into()
    }

    fn with_defaults(&mut self, rows: &Rows) -> (&'static str, Vec<u8>) {
        let mut body = Vec::new();
        for row in 0..rows.block.rows() {
            for (field, column) in rows.block.fields.iter().zip(&rows.block.columns) {
                let plain =
                    !matches!(field.data_type, DataType::Enum { .. } | DataType::Tuple { .. });
                let default = plain && self.generator.one_in(3);
                body.push(default.into());
                if !default {
                    column.write_cell(row, &mut body);
                }
            }
        }
        ("RowBinaryWithDefaults", body)
    }

    /// Two Native blocks, each with the columns in another order and perhaps one short.
    fn rearranged_block(&mut self, rows: &Rows) -> (&'static str, Vec<u8>) {
        let mut body = Vec::new();
        for _ in 0..2 {
            let columns = rows.block.fields.iter().cloned().zip(rows.block.columns.clone());
            let mut columns: Vec<_> = columns.collect();
            self.generator.rng.shuffle(&mut columns);
            columns.truncate(self.generator.rng.usize(1..=columns.len()));
            write_block(&columns.into_iter().collect(), Framing::Plain, &mut body);
        }
        ("Native", body)
    }
}
