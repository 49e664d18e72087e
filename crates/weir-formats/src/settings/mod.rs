//! The settings in force for an INSERT, as far as they change how its data is read.

mod class;
mod computed;
mod effect;

use std::collections::HashMap;

pub use self::class::{SettingClass, classify_setting};
pub use self::computed::{Influence, influence};
use crate::format::Family;

/// A server that lacks this setting behaves as if it were on.
const TIME_NUMBERS_ARE_TICKS: &str = "input_format_read_datetime_number_as_raw_value";

/// A way in which a server turns decimal text into a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatParser {
    Precise,
    Fast,
    /// As `Fast`, but a few of its powers of ten, 10^-10 among them, have only 53 bits.
    OldFast,
}

/// What the listed settings tell of the server's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Era {
    /// Up to 25.5.
    Old,
    Between,
    /// From 26.8.
    Recent,
}

impl Era {
    fn of(listed: &Listed<'_>) -> Self {
        if listed.0.contains_key(TIME_NUMBERS_ARE_TICKS) {
            Self::Recent
        } else if listed.0.contains_key("cast_string_to_date_time_mode") {
            Self::Between
        } else {
            Self::Old
        }
    }

    /// The input formats of an old server ignore `precise_float_parsing`, although it is listed.
    fn float_parsers(self, precise: bool) -> &'static [FloatParser] {
        use FloatParser::{Fast, OldFast, Precise};
        match (self, precise) {
            (Self::Old, _) => &[OldFast],
            (Self::Between, false) => &[Fast, OldFast],
            (Self::Between, true) => &[Precise, Fast, OldFast],
            (Self::Recent, false) => &[Fast],
            (Self::Recent, true) => &[Precise],
        }
    }
}

/// The parsing settings of one client.
///
/// A flag that lets a decoder take more is off when the server does not list its setting. A
/// setting for which neither value is the safe one is an `Option`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub(crate) skip_unknown_fields: bool,
    pub(crate) names_match_case: bool,
    pub(crate) null_as_default: bool,
    pub(crate) defaults_for_omitted_fields: Option<bool>,
    pub(crate) use_names: Option<bool>,
    /// The parsers that the server may be using. A number is sure if they agree on it.
    pub(crate) floats: &'static [FloatParser],
    pub(crate) best_effort_times: bool,
    /// Whether a bare number is a count of a `DateTime64`'s ticks, and not of seconds.
    pub(crate) time_numbers_are_ticks: bool,
    /// The server is 26.8 or later, and reads some spellings that 25.3 refuses or misreads.
    pub(crate) recent: bool,
    pub(crate) session_zone: String,
    pub(crate) values_take_expressions: bool,
    /// Whether no setting is changed that concerns the values of `JSON` and `Dynamic` columns.
    pub(crate) infers_as_usual: bool,
    pub(crate) json: Json,
    pub(crate) csv: Csv,
    pub(crate) tsv: Tsv,
    pub(crate) native_converts_types: bool,
    /// Settings with a value that no decoder follows, and the formats that they may affect.
    obstacles: Vec<(String, &'static [Family])>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Json {
    pub bools_as_numbers: bool,
    pub bools_as_strings: bool,
    pub numbers_as_strings: bool,
    pub objects_as_strings: bool,
    pub arrays_as_strings: bool,
    pub tuples_as_objects: bool,
    pub tuples_skip_unknown: bool,
    pub tuples_fill_missing: bool,
    /// Whether RowBinary has each object as its text.
    pub binary_is_text: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Csv {
    pub delimiter: u8,
    pub single_quotes: bool,
    pub empty_as_default: Option<bool>,
    pub detect_header: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tsv {
    pub crlf: bool,
    pub empty_as_default: bool,
    pub detect_header: Option<bool>,
}

/// The rows of class `Parsing`. Each is taken out when it has been modelled.
struct Listed<'a>(HashMap<&'a str, (&'a str, bool)>);

impl<'a> Listed<'a> {
    /// Leaves a value that `read` does not know in place, where it becomes an obstacle.
    fn take<T>(&mut self, name: &str, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (text, changed) = self.0.get_mut(name)?;
        *changed = true;
        let value = read(text)?;
        self.0.remove(name);
        Some(value)
    }

    fn flag(&mut self, name: &str) -> Option<bool> {
        self.take(name, |text| match text {
            "1" | "true" => Some(true),
            "0" | "false" => Some(false),
            _ => None,
        })
    }

    fn on(&mut self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    /// Whether a setting has one of the values `yes`, given that it has one of `yes` and `no`.
    fn choice(&mut self, name: &str, yes: &[&str], no: &str) -> Option<bool> {
        self.take(name, |text| (yes.contains(&text) || text == no).then_some(text != no))
    }

    fn obstacles(self) -> Vec<(String, &'static [Family])> {
        let mut obstacles: Vec<_> = (self.0.into_iter())
            .map(|(name, (value, changed))| (name, effect::affected(name, value, changed)))
            .filter(|(_, families)| !families.is_empty())
            .map(|(name, families)| (name.to_owned(), families))
            .collect();
        obstacles.sort_by(|a, b| a.0.cmp(&b.0));
        obstacles
    }
}

impl Settings {
    /// Takes the `name`, `value` and `changed` of `system.settings`, as the client sees it with
    /// the request's settings applied. It needs every row of class [`SettingClass::Parsing`], and
    /// ignores the others.
    pub fn new<'a>(effective: impl IntoIterator<Item = (&'a str, &'a str, bool)>) -> Self {
        let mut listed = Listed(
            (effective.into_iter())
                .filter(|(name, ..)| classify_setting(name) == SettingClass::Parsing)
                .map(|(name, value, changed)| (name, (value, changed)))
                .collect(),
        );
        let era = Era::of(&listed);
        let infers_as_usual =
            !listed.0.iter().any(|(name, (_, changed))| *changed && effect::concerns_objects(name));
        let matching = "input_format_column_name_matching_mode";
        let best_effort = ["best_effort", "best_effort_us"];
        Self {
            skip_unknown_fields: listed.on("input_format_skip_unknown_fields"),
            names_match_case: listed.choice(matching, &["auto"], "match_case") != Some(true),
            null_as_default: listed.on("input_format_null_as_default"),
            defaults_for_omitted_fields: listed.flag("input_format_defaults_for_omitted_fields"),
            use_names: listed.flag("input_format_with_names_use_header"),
            floats: era.float_parsers(listed.on("precise_float_parsing")),
            best_effort_times: listed.choice("date_time_input_format", &best_effort, "basic")
                == Some(true),
            time_numbers_are_ticks: listed.flag(TIME_NUMBERS_ARE_TICKS).unwrap_or(true),
            recent: era == Era::Recent,
            session_zone: listed.take("session_timezone", Some).unwrap_or_default().to_owned(),
            values_take_expressions: listed.on("input_format_values_interpret_expressions"),
            infers_as_usual,
            json: Json::new(&mut listed),
            csv: Csv::new(&mut listed),
            tsv: Tsv::new(&mut listed),
            native_converts_types: listed.on("input_format_native_allow_types_conversion"),
            obstacles: listed.obstacles(),
        }
    }

    /// The name of a setting that keeps this family of formats off the fast path.
    pub(crate) fn obstacle(&self, family: Family) -> Option<&str> {
        let found = self.obstacles.iter().find(|(_, families)| families.contains(&family));
        found.map(|(name, _)| name.as_str())
    }
}

impl Json {
    fn new(listed: &mut Listed<'_>) -> Self {
        let binary_is_text = listed.on("input_format_binary_read_json_as_string");
        let mut on = |name| listed.on(&format!("input_format_json_{name}"));
        Self {
            binary_is_text,
            bools_as_numbers: on("read_bools_as_numbers"),
            bools_as_strings: on("read_bools_as_strings"),
            numbers_as_strings: on("read_numbers_as_strings"),
            objects_as_strings: on("read_objects_as_strings"),
            arrays_as_strings: on("read_arrays_as_strings"),
            tuples_as_objects: on("named_tuples_as_objects"),
            tuples_skip_unknown: on("ignore_unknown_keys_in_named_tuple"),
            tuples_fill_missing: on("defaults_for_missing_elements_in_named_tuple"),
        }
    }
}

impl Csv {
    /// The server reads a number or a time straight from the stream, so it would read on through
    /// a delimiter that can be part of one. It also takes tabs and spaces for padding.
    const DELIMITERS: &[u8] = b",;|^~!#$%&*@\x01\x1F";

    fn new(listed: &mut Listed<'_>) -> Self {
        let delimiter = listed.take("format_csv_delimiter", |text| match text.as_bytes() {
            [byte] if Self::DELIMITERS.contains(byte) => Some(*byte),
            _ => None,
        });
        Self {
            delimiter: delimiter.unwrap_or(b','),
            single_quotes: listed.flag("format_csv_allow_single_quotes") != Some(false),
            empty_as_default: listed.flag("input_format_csv_empty_as_default"),
            detect_header: listed.flag("input_format_csv_detect_header"),
        }
    }
}

impl Tsv {
    fn new(listed: &mut Listed<'_>) -> Self {
        Self {
            crlf: listed.on("input_format_tsv_crlf_end_of_line"),
            empty_as_default: listed.on("input_format_tsv_empty_as_default"),
            detect_header: listed.flag("input_format_tsv_detect_header"),
        }
    }
}
