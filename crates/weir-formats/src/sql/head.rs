//! What an INSERT's head says.

/// Settings that override what an INSERT's text says of its table, format or data. One in the
/// `SETTINGS` clause makes the statement [`Scan::Unreadable`].
pub const REDIRECTING_SETTINGS: [&str; 5] =
    ["allow_settings_after_format_in_insert", "database", "dialect", "format", "input_format"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Insert {
    /// `None` for `INTO FUNCTION`.
    pub table: Option<TableName>,
    pub columns: Columns,
    /// The `SETTINGS` clause ahead of the source, with values as they would stand in a URL.
    pub settings: Vec<(String, String)>,
    /// For each of the settings, its value as written, if that is a number or a Boolean. A custom
    /// setting takes its type from it.
    pub unquoted: Vec<Option<String>>,
    pub source: Source,
    /// The query that makes the rows out of the data, if the INSERT has one.
    pub input: Option<Box<Input>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Data {
        /// As written, and `Values` for `VALUES`. The server ignores its case.
        format: String,
        /// Where the data starts. The length of the text if there is none.
        offset: usize,
    },
    /// `FROM INFILE`: a native client reads the file, and sends blocks.
    File,
    Select {
        /// The query reads `input(...)` in a way that [`Input`] cannot describe, so data from the
        /// client follows.
        takes_data: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Columns {
    All,
    Named(Vec<String>),
    /// `(* EXCEPT (a, b))`
    Except(Vec<String>),
    /// Other matchers, or names that may be qualified by the table's.
    Matched {
        /// As written, with its parentheses.
        text: String,
        items: Vec<Item>,
    },
    /// Only the server can tell which columns are meant, and whether the list is well formed.
    Pattern,
}

/// One element of a column list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// The parts between its dots.
    Name(Vec<String>),
    /// The ordinary columns that `include` takes, but for those that one of `except` takes.
    Matcher { include: Selection, except: Vec<Selection> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    All,
    Names(Vec<String>),
    Regex(String),
}

/// The query is `before`, the one call of `input`, and `after`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub before: String,
    /// `None` if the data has the columns that the INSERT fills.
    pub structure: Option<String>,
    pub after: String,
}
