//! The formats that weir decodes itself.

/// An input format with a decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Native,
    RowBinary,
    RowBinaryWithDefaults,
    RowBinaryWithNames,
    RowBinaryWithNamesAndTypes,
    JsonEachRow,
    JsonCompactEachRow,
    JsonCompactEachRowWithNames,
    JsonCompactEachRowWithNamesAndTypes,
    Csv,
    CsvWithNames,
    CsvWithNamesAndTypes,
    Tsv,
    TsvWithNames,
    TsvWithNamesAndTypes,
    Values,
}

/// Formats that spell their cells alike, and that the same settings affect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Native,
    RowBinary,
    Json,
    Csv,
    Tsv,
    Values,
}

/// The rows that come before the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Header {
    None,
    Names,
    NamesAndTypes,
}

const NAMES: &[(&str, Format)] = &[
    ("JSONEachRow", Format::JsonEachRow),
    ("JSONLines", Format::JsonEachRow),
    ("NDJSON", Format::JsonEachRow),
    ("Native", Format::Native),
    ("RowBinary", Format::RowBinary),
    ("RowBinaryWithDefaults", Format::RowBinaryWithDefaults),
    ("RowBinaryWithNames", Format::RowBinaryWithNames),
    ("RowBinaryWithNamesAndTypes", Format::RowBinaryWithNamesAndTypes),
    ("JSONCompactEachRow", Format::JsonCompactEachRow),
    ("JSONCompactEachRowWithNames", Format::JsonCompactEachRowWithNames),
    ("JSONCompactEachRowWithNamesAndTypes", Format::JsonCompactEachRowWithNamesAndTypes),
    ("CSV", Format::Csv),
    ("CSVWithNames", Format::CsvWithNames),
    ("CSVWithNamesAndTypes", Format::CsvWithNamesAndTypes),
    ("TSV", Format::Tsv),
    ("TSVWithNames", Format::TsvWithNames),
    ("TSVWithNamesAndTypes", Format::TsvWithNamesAndTypes),
    ("TabSeparated", Format::Tsv),
    ("TabSeparatedWithNames", Format::TsvWithNames),
    ("TabSeparatedWithNamesAndTypes", Format::TsvWithNamesAndTypes),
    ("Values", Format::Values),
];

impl Format {
    /// The format of this name or alias, in any case. An alias that only some servers know, such
    /// as `JSONL`, gives `None`.
    pub fn from_name(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, format)| *format)
    }

    pub(crate) fn parts(self) -> (Family, Header) {
        match self {
            Self::Native => (Family::Native, Header::None),
            Self::RowBinary | Self::RowBinaryWithDefaults => (Family::RowBinary, Header::None),
            Self::RowBinaryWithNames => (Family::RowBinary, Header::Names),
            Self::RowBinaryWithNamesAndTypes => (Family::RowBinary, Header::NamesAndTypes),
            Self::JsonEachRow | Self::JsonCompactEachRow => (Family::Json, Header::None),
            Self::JsonCompactEachRowWithNames => (Family::Json, Header::Names),
            Self::JsonCompactEachRowWithNamesAndTypes => (Family::Json, Header::NamesAndTypes),
            Self::Csv => (Family::Csv, Header::None),
            Self::CsvWithNames => (Family::Csv, Header::Names),
            Self::CsvWithNamesAndTypes => (Family::Csv, Header::NamesAndTypes),
            Self::Tsv => (Family::Tsv, Header::None),
            Self::TsvWithNames => (Family::Tsv, Header::Names),
            Self::TsvWithNamesAndTypes => (Family::Tsv, Header::NamesAndTypes),
            Self::Values => (Family::Values, Header::None),
        }
    }
}
