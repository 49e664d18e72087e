//! Classes of settings, format names, and what happens when a setting is changed or missing.

use std::sync::Arc;

use weir_columns::Field;
use weir_formats::{Fill, Format, Layout, SettingClass, Settings, classify_setting, decode};

use crate::oracle::{BYTES_MAX, OLD, Table, settings, strings};

#[test]
fn settings_fall_into_their_classes() {
    let neutral = "async_insert wait_for_async_insert wait_end_of_query insert_quorum extremes
        insert_quorum_timeout insert_deduplicate insert_deduplication_token log_comment max_threads
        deduplicate_blocks_in_dependent_materialized_views send_progress_in_http_headers
        http_headers_progress_interval_ms cancel_http_readonly_queries_on_client_close
        cast_string_to_dynamic_use_inference enable_http_compression network_compression_method
        max_insert_block_size output_format_json_quote_decimals input_format_parallel_parsing";
    let parsing = "date_time_input_format session_timezone input_format_skip_unknown_fields
        format_csv_delimiter precise_float_parsing input_format_from_the_future compatibility";
    for (names, class) in [
        (neutral, SettingClass::Neutral),
        (parsing, SettingClass::Parsing),
        ("optimize_on_insert materialized_views_ignore_errors", SettingClass::Storing),
        ("no_such_setting Async_Insert", SettingClass::Unknown),
    ] {
        for name in names.split_whitespace() {
            assert_eq!(classify_setting(name), class, "{name}");
        }
    }
}

#[test]
fn format_names_are_the_servers_in_any_case() {
    let table = Table::new("a UInt8");
    table.load("Values", &[], b"(1)").unwrap();
    let names = strings("SELECT name FROM system.formats WHERE is_input", &[]);
    let known: Vec<_> = names.iter().filter(|[name]| Format::from_name(name).is_some()).collect();
    assert_eq!(known.len(), 21);
    for [name] in known {
        let body = match name.as_str() {
            "RowBinaryWithDefaults" => b"\x00\x01".to_vec(),
            name => table.dump(name, &[]),
        };
        assert_eq!(table.check_sure(&name.to_uppercase(), &[], &body).block.rows(), 1);
    }
}

#[test]
fn a_setting_that_is_not_followed_stops_only_its_formats() {
    let table = Table::new("a UInt8");
    let bodies = [("CSV", "1\n"), ("TSV", "1\n"), ("JSONEachRow", "{}"), ("RowBinary", "1")];
    for (setting, stopped) in [
        (("input_format_csv_skip_first_lines", "1"), "CSV"),
        (("input_format_csv_skip_first_lines", "0"), ""),
        (("format_csv_delimiter", "."), "CSV"),
        (("format_tsv_null_representation", "1"), "TSV"),
        (("bool_true_representation", "0"), "CSV TSV JSONEachRow"),
        (("input_format_force_null_for_omitted_fields", "1"), "CSV TSV JSONEachRow RowBinary"),
        (("input_format_parquet_import_nested", "1"), ""),
        (("compatibility", "23.8"), ""),
        (OLD, ""),
    ] {
        for (format, body) in bodies {
            let reason =
                table.check(format, &[setting], body.as_bytes()).err().map(|e| e.reason.label());
            let expected = stopped.split(' ').any(|name| name == format).then_some("setting");
            assert_eq!(reason, expected, "{format} with {setting:?}");
        }
    }
}

fn outcome(format: Format, body: &str, zone: &str, settings: &Settings) -> Option<&'static str> {
    let fields = [("a", "UInt8"), ("t", "DateTime")]
        .map(|(name, type_name)| Field::new(name, type_name).unwrap());
    let layout = Layout::new(Arc::from(fields), vec![Fill::Deferred, Fill::TypeDefault], zone);
    decode(format, body.as_bytes(), &layout, settings, BYTES_MAX)
        .err()
        .map(|unsure| unsure.reason.label())
}

#[test]
fn an_unknown_parsing_setting_matters_once_it_is_changed() {
    for (changed, expected) in [(false, None), (true, Some("setting"))] {
        let settings = Settings::new([("input_format_from_the_future", "1", changed)]);
        assert_eq!(outcome(Format::JsonEachRow, r#"{"a":1}"#, "UTC", &settings), expected);
    }
}

#[test]
fn what_depends_on_a_missing_setting_is_unsure() {
    for (format, body, expected) in [
        (Format::JsonEachRow, r#"{"a":1}"#, None),
        (Format::JsonEachRow, "{}", Some("default")),
        (Format::JsonEachRow, r#"{"a":1,"t":null}"#, Some("default")),
        (Format::JsonEachRow, r#"{"a":1,"z":1}"#, Some("field")),
        (Format::Csv, "1,2024-01-02 03:04:05\n", None),
        (Format::Csv, "1,\n", Some("default")),
        (Format::Csv, "a,t\n", Some("syntax")),
        (Format::CsvWithNames, "a,t\n", Some("syntax")),
    ] {
        assert_eq!(outcome(format, body, "UTC", &Settings::new([])), expected, "{body}");
    }
}

#[test]
fn an_unknown_zone_stops_only_local_times() {
    for (body, expected) in [
        (r#"{"t":1700000000}{"t":"2024-01-02T03:04:05Z"}"#, None),
        (r#"{"t":"2024-01-02 03:04:05"}"#, Some("time_zone")),
    ] {
        let settings = settings(&[("date_time_input_format", "best_effort")]);
        assert_eq!(outcome(Format::JsonEachRow, body, "Mars/Olympus", &settings), expected);
    }
}
