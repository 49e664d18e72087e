//! Input formats. An input is three bytes that pick the format, the settings and the size of a
//! piece, then a line of columns such as `a UInt8;b String`, then the body.

use std::sync::LazyLock;

use weir_columns::dynamic::write_value;
use weir_columns::native::{Framing, write_block};
use weir_columns::{Block, Column, Field};
use weir_formats::Format::{self, *};
use weir_formats::{Fill, Layout, Pieces, Rows, Settings, Unsure, decode, decode_block};

use crate::text::is_huge;
use crate::{BYTES_MAX, bounded};

/// Each is on unless the input's bit of the same position is set.
const SWITCHES: [&str; 6] = [
    "input_format_read_datetime_number_as_raw_value",
    "input_format_skip_unknown_fields",
    "input_format_null_as_default",
    "input_format_with_names_use_header",
    "input_format_json_named_tuples_as_objects input_format_csv_empty_as_default",
    "precise_float_parsing input_format_tsv_empty_as_default",
];
const ALWAYS_ON: &str = "input_format_defaults_for_omitted_fields input_format_csv_detect_header
    input_format_tsv_detect_header input_format_values_interpret_expressions
    input_format_native_allow_types_conversion input_format_json_read_bools_as_numbers
    input_format_json_read_bools_as_strings input_format_json_read_numbers_as_strings
    input_format_json_read_objects_as_strings input_format_json_read_arrays_as_strings
    input_format_json_ignore_unknown_keys_in_named_tuple
    input_format_json_defaults_for_missing_elements_in_named_tuple";

static SETTINGS: LazyLock<Vec<Settings>> = LazyLock::new(|| (0..=255).map(settings).collect());

fn settings(bits: u8) -> Settings {
    let pick = |bit: usize, clear, set| if bits >> bit & 1 == 0 { clear } else { set };
    let mut listed: Vec<_> = ALWAYS_ON.split_whitespace().map(|name| (name, "1")).collect();
    for (bit, names) in SWITCHES.iter().enumerate() {
        listed.extend(names.split(' ').map(|name| (name, pick(bit, "1", "0"))));
    }
    listed.push(("date_time_input_format", pick(6, "best_effort", "basic")));
    listed.push(("input_format_tsv_crlf_end_of_line", pick(7, "0", "1")));
    Settings::new(listed.into_iter().map(|(name, value)| (name, value, false)))
}

pub fn native(input: &[u8]) -> bool {
    check(&[Native], input)
}

pub fn row_binary(input: &[u8]) -> bool {
    let all = [RowBinary, RowBinaryWithNames, RowBinaryWithNamesAndTypes, RowBinaryWithDefaults];
    check(&all, input)
}

pub fn json(input: &[u8]) -> bool {
    let named = [JsonCompactEachRowWithNames, JsonCompactEachRowWithNamesAndTypes];
    check(&[JsonEachRow, named[0], named[1], JsonCompactEachRow], input)
}

pub fn csv(input: &[u8]) -> bool {
    check(&[Csv, CsvWithNames, CsvWithNamesAndTypes], input)
}

pub fn tsv(input: &[u8]) -> bool {
    check(&[Tsv, TsvWithNames, TsvWithNamesAndTypes], input)
}

pub fn values(input: &[u8]) -> bool {
    check(&[Values], input)
}

/// A column whose name starts with `c` has a constant DEFAULT, and with `d` a deferred one.
fn layout(line: &[u8]) -> Option<Layout> {
    let field = |text: &str| {
        text.split_once(' ').and_then(|(name, type_name)| Field::new(name, type_name).ok())
    };
    let fields: Vec<_> = str::from_utf8(line).ok()?.split(';').map(field).collect::<Option<_>>()?;
    let repeats = |at: usize| fields[..at].iter().any(|field| field.name == fields[at].name);
    if (0..fields.len()).any(repeats) {
        return None;
    }
    let fill = |field: &Field| match field.name.bytes().next() {
        Some(b'c') if !is_huge(&field.data_type) => {
            let mut value = Column::new(&field.data_type);
            value.push_default(&field.data_type);
            Fill::Constant(value)
        }
        Some(b'd') => Fill::Deferred,
        _ => Fill::TypeDefault,
    };
    let fills = fields.iter().map(fill).collect();
    Some(Layout::new(fields.into(), fills, "UTC"))
}

fn check(formats: &[Format], input: &[u8]) -> bool {
    let [format, settings, piece, rest @ ..] = input else { return false };
    let format = formats[usize::from(format & 3) % formats.len()];
    let settings = &SETTINGS[usize::from(*settings)];
    let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { return false };
    let (Some(layout), body) = (layout(&rest[..end]), &rest[end + 1..]) else { return false };

    let decoded = bounded(input, || decode(format, body, &layout, settings, BYTES_MAX));
    if decoded.as_ref().is_err_and(|unsure| unsure.reason.label() == "too_large") {
        return false;
    }
    let pieces = Pieces::new(format, &layout, settings);
    let joined = in_pieces(pieces, &layout, body, usize::from(*piece) + body.len() / 32 + 1);
    let content = |rows: Rows| (rows.block, rows.deferred);
    assert_eq!(joined.map(content).ok(), decoded.clone().map(content).ok());
    let Ok(rows) = decoded else { return false };
    let count = rows.block.rows();
    assert!(rows.block.byte_size() <= BYTES_MAX);
    assert!(rows.block.columns.iter().all(|column| column.len() == count));
    for omitted in &rows.deferred {
        assert!(omitted.is_sorted_by(|a, b| a < b) && omitted.iter().all(|row| *row < count));
    }
    check_binary_forms(&rows.block, &layout, settings);
    true
}

/// Decodes a body that arrives `step` bytes at a time.
fn in_pieces(
    mut pieces: Pieces<'_>,
    layout: &Layout,
    body: &[u8],
    step: usize,
) -> Result<Rows, Unsure> {
    let block = Block::new(layout.fields().clone());
    let mut all = Rows {
        deferred: vec![Vec::new(); block.columns.len()],
        block,
        skipped: Vec::new(),
        missed_keys: Vec::new(),
        lacks_key: false,
    };
    let (mut start, mut end) = (0, 0);
    loop {
        end = body.len().min(end + step);
        let (rows, taken) = pieces.next(&body[start..end], end == body.len(), BYTES_MAX)?;
        for (omitted, more) in all.deferred.iter_mut().zip(rows.deferred) {
            omitted.extend(more.iter().map(|row| all.block.rows() + row));
        }
        all.block.append(&rows.block);
        start += taken;
        if start == body.len() {
            return Ok(all);
        }
        assert!(taken > 0 || end < body.len());
    }
}

/// What was decoded is decoded alike from RowBinary and from Native.
fn check_binary_forms(block: &Block, layout: &Layout, settings: &Settings) {
    let (cells, mut native) = (row_binary_of(block), Vec::new());
    write_block(block, Framing::Plain, &mut native);
    if block.rows() > 0 && !layout.has_opaque() {
        let content = |rows: Rows| (rows.block, rows.deferred);
        assert_eq!(
            decode_block(block, layout, settings, usize::MAX).map(content),
            decode(Native, &native, layout, settings, usize::MAX).map(content)
        );
    }
    for (format, body) in [(RowBinary, &cells), (Native, &native)] {
        match decode(format, body, layout, settings, usize::MAX) {
            Ok(again) => assert_eq!(row_binary_of(&again.block), cells, "{format:?}"),
            // Some types of `JSON` are read from Native alone.
            Err(_) if layout.has_opaque() && format == RowBinary => {}
            // A default may stand where no input could: `Nothing` has no values.
            Err(unsure) => assert_eq!(unsure.reason.label(), "value", "{format:?}: {unsure}"),
        }
    }
}

fn row_binary_of(block: &Block) -> Vec<u8> {
    let mut cells = Vec::new();
    for row in 0..block.rows() {
        for (field, column) in block.fields.iter().zip(&block.columns) {
            write_value(&field.data_type, column, row, &mut cells);
        }
    }
    cells
}
