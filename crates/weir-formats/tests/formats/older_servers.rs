//! Where older servers differ from the newest, whatever its `compatibility`.
//!
//! The expected values are those that ClickHouse 24.8 and 25.5 both store.

use std::sync::Arc;

use weir_columns::Field;
use weir_formats::{Fill, Format, Layout, Settings, decode};

use crate::oracle::BYTES_MAX;

type Listed<'a> = &'a [(&'a str, &'a str, bool)];

const PRECISE: (&str, &str, bool) = ("precise_float_parsing", "1", true);
const BEST_EFFORT: (&str, &str, bool) = ("date_time_input_format", "best_effort", true);
/// Listed from 25.6 on.
const NEWER: (&str, &str, bool) = ("cast_string_to_date_time_mode", "basic", false);

/// The first eight bytes of the cell, if the decoder is sure.
fn stored(type_name: &str, literal: &str, listed: Listed<'_>) -> Option<u64> {
    let fields = Arc::from([Field::new("a", type_name).unwrap()]);
    let layout = Layout::new(fields, vec![Fill::TypeDefault], "UTC");
    let (body, settings) = (format!("({literal})"), Settings::new(listed.iter().copied()));
    let rows = decode(Format::Values, body.as_bytes(), &layout, &settings, BYTES_MAX).ok()?;
    let mut cell = Vec::new();
    rows.block.columns[0].write_cell(0, &mut cell);
    cell.resize(8, 0);
    Some(u64::from_le_bytes(cell.try_into().unwrap()))
}

#[test]
fn ten_decimals_are_read_with_a_coarser_power_of_ten() {
    let one_above_nearest = 0.2018727024_f64.to_bits() + 1;
    assert_eq!(stored("Float64", "0.2018727024", &[]), Some(one_above_nearest));
    assert_eq!(stored("Float64", "0.2018727024", &[PRECISE]), Some(one_above_nearest));
}

#[test]
fn between_the_known_versions_only_undisputed_floats_are_sure() {
    assert_eq!(stored("Float64", "0.2018727024", &[NEWER]), None);
    assert_eq!(stored("Float64", "1.1e-300", &[NEWER, PRECISE]), None);
    assert_eq!(stored("Float64", "0.25", &[NEWER, PRECISE]), Some(0.25_f64.to_bits()));
}

#[test]
fn a_local_time_under_revised_rules_is_unsure() {
    let vancouver = "DateTime('America/Vancouver')";
    assert_eq!(stored(vancouver, "'2024-12-01 00:00:00'", &[]), Some(1_733_040_000));
    assert_eq!(stored(vancouver, "'2026-12-01 00:00:00'", &[]), None);
}

#[test]
fn a_time_of_day_is_unsure_where_the_hours_may_need_three_digits() {
    assert_eq!(stored("Time", "'01:00:00'", &[NEWER]), None);
    let recent = ("input_format_read_datetime_number_as_raw_value", "0", false);
    assert_eq!(stored("Time", "'01:00:00'", &[recent]), Some(3600));
}

#[test]
fn a_bare_number_counts_ticks() {
    assert_eq!(stored("DateTime64(3)", "1700000000", &[]), Some(1_700_000_000));
}

#[test]
fn spellings_that_only_recent_servers_read_are_unsure() {
    for (type_name, literal) in [
        ("Array(Bool)", "[1]"),
        ("DateTime64(3)", "'1960-01-01 00:00:00.5'"),
        ("DateTime64(3)", "'1700000000.5'"),
        ("DateTime64(6)", "'1700000000123456'"),
    ] {
        assert_eq!(stored(type_name, literal, &[BEST_EFFORT]), None, "{literal}");
    }
}
