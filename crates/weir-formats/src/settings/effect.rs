//! Which formats a parsing setting may affect, for the settings that are not modelled by value.

use super::class::Patterns;
use crate::format::Family;
use crate::format::Family::{Csv, Json, Native, RowBinary, Tsv, Values};

const ALL: &[Family] = &[Native, RowBinary, Json, Csv, Tsv, Values];
const TEXT: &[Family] = &[Json, Csv, Tsv, Values];

/// The values that the decoders are written for. Any other is an obstacle, even as a default,
/// except that a limit may be higher.
const RELIED_ON: &[(&str, &str)] = &[
    ("allow_settings_after_format_in_insert", "0"),
    ("bool_false_representation", "false"),
    ("bool_true_representation", "true"),
    ("dialect", "clickhouse"),
    ("format", ""),
    ("format_binary_max_array_size", "1073741824"),
    ("format_binary_max_string_size", "1073741824"),
    ("format_csv_allow_double_quotes", "1"),
    ("format_csv_null_representation", "\\N"),
    ("format_tsv_null_representation", "\\N"),
    ("input_format", ""),
    ("input_format_binary_decode_types_in_binary_format", "0"),
    ("input_format_csv_allow_cr_end_of_line", "0"),
    ("input_format_csv_allow_variable_number_of_columns", "0"),
    ("input_format_csv_allow_whitespace_or_tab_as_delimiter", "0"),
    ("input_format_csv_arrays_as_nested_csv", "0"),
    ("input_format_csv_deserialize_separate_columns_into_tuple", "1"),
    ("input_format_csv_enum_as_number", "0"),
    ("input_format_csv_missing_nullable_as_empty_string", "0"),
    ("input_format_csv_skip_first_lines", "0"),
    ("input_format_csv_skip_trailing_empty_lines", "0"),
    ("input_format_csv_trim_whitespaces", "1"),
    ("input_format_csv_use_default_on_bad_values", "0"),
    ("input_format_force_null_for_omitted_fields", "0"),
    ("input_format_import_nested_json", "0"),
    ("input_format_json_compact_allow_variable_number_of_columns", "0"),
    ("input_format_json_empty_as_default", "0"),
    ("input_format_json_map_as_array_of_tuples", "0"),
    ("input_format_json_max_depth", "1000"),
    ("input_format_json_max_object_size", "536870912"),
    ("input_format_native_decode_types_in_binary_format", "0"),
    ("input_format_tsv_allow_variable_number_of_columns", "0"),
    ("input_format_tsv_enum_as_number", "0"),
    ("input_format_tsv_skip_first_lines", "0"),
    ("input_format_tsv_skip_trailing_empty_lines", "0"),
];

/// They concern data without a table, or the values of `JSON` and `Dynamic` columns. Where one is
/// changed, only such values are unsure.
const OF_OBJECTS: &str =
    "*_infer_* *_inference *_inference_* schema_inference_* type_json_* json_type_*
     max_dynamic_subcolumns_in_json_type_parsing format_binary_max_object_size
     input_format_binary_max_type_complexity";

pub(super) fn concerns_objects(name: &str) -> bool {
    Patterns::new(&[OF_OBJECTS]).contain(name)
}

/// Settings that cannot change the result for input that a decoder is sure of.
const HARMLESS: &[&str] = &[
    // The settings that it changes are listed as changed themselves.
    "compatibility",
    // They decide what becomes of bad input, or of expressions.
    "cast_* date_time_overflow_behavior input_format_allow_errors_* input_format_values_*
     input_format_record_errors_file_path *_default_on_conversion_error
     input_format_json_throw_on_bad_escape_sequence input_format_json_ignore_unnecessary_fields
     input_format_with_types_use_header",
    "input_format_json_validate_types_from_metadata",
    OF_OBJECTS,
    // They concern other formats.
    "*_arrow_* *_avro_* *_bson_* *_capn_* *_custom_* *_freeform_* *_geojson_* *_hive_* *_msgpack_*
     *_mysql_* *_npy_* *_orc_* *_parquet_* *_protobuf_* *_sqlite_* *_vortex_* format_regexp*
     format_schema* format_template_* format_json_object_each_row_*",
];

/// The families in which this value may give other rows than the decoders do.
pub(super) fn affected(name: &str, value: &str, changed: bool) -> &'static [Family] {
    let harmless = match RELIED_ON.iter().find(|(known, _)| *known == name) {
        Some((_, relied_on)) if name.contains("_max_") => {
            value.parse::<u64>().ok() >= relied_on.parse().ok()
        }
        Some((_, relied_on)) => value == *relied_on,
        None => !changed || Patterns::new(HARMLESS).contain(name),
    };
    if harmless {
        return &[];
    }
    let scope = name.split('_').find_map(|word| match word {
        "csv" => Some(&[Csv][..]),
        "tsv" => Some(&[Tsv]),
        "json" => Some(&[Json]),
        "native" => Some(&[Native]),
        "binary" => Some(&[Native, RowBinary]),
        "bool" => Some(TEXT),
        _ => None,
    });
    scope.unwrap_or(ALL)
}
