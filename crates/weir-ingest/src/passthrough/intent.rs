//! What a statement may do, judged by its words.

use serde::{Deserialize, Serialize};
use weir_catalog::TableHandle;
use weir_formats::sql::{Insert, Kind, Outline, Scan, Source};

/// These change no rows, and may be what an operator needs to get delivery going again.
const ADMINISTRATIVE: [&str; 4] = ["SYSTEM", "KILL", "GRANT", "REVOKE"];

/// The rows that a statement must not overtake.
#[derive(Clone, Serialize, Deserialize)]
pub enum Awaits {
    All,
    /// Those that merges will combine with the rows of an unbatched INSERT.
    Combining,
    Of(String),
}

impl Awaits {
    pub fn are_in(&self, handle: &TableHandle) -> bool {
        let combines = || handle.table.last_seen().is_none_or(|table| table.combines_rows());
        match self {
            Self::All => handle.has_rows(),
            Self::Combining => handle.has_rows() && combines(),
            Self::Of(user) => handle.has_rows_of(user),
        }
    }
}

pub struct Intent<'a> {
    pub outline: &'a Outline,
    /// The first word, in capitals.
    pub verb: String,
    pub changes: bool,
    /// It makes rows on the server, as `INSERT ... SELECT` and `ATTACH PARTITION` do.
    pub adds_rows: bool,
    /// The one table that it adds them to, if that is known.
    pub target: Option<&'a str>,
    pub into_function: bool,
}

impl<'a> Intent<'a> {
    pub fn new(outline: &'a Outline, scan: &'a Scan) -> Self {
        let (target, adds_rows) = match scan {
            Scan::Insert(Insert {
                source: Source::Data { .. } | Source::File,
                input: None,
                ..
            }) => (None, false),
            Scan::Insert(insert) => (insert.table.as_ref().map(|table| &*table.name), true),
            _ => (None, outline.adds_rows),
        };
        Self {
            outline,
            verb: outline.names.first().map(|word| word.to_uppercase()).unwrap_or_default(),
            changes: outline.kind == Kind::Change,
            adds_rows,
            target,
            into_function: matches!(scan, Scan::Insert(Insert { table: None, .. })),
        }
    }

    pub fn only_reads(&self) -> bool {
        self.outline.kind == Kind::Read && !self.adds_rows
    }

    /// Whether it must rather be refused than run ahead of undelivered rows.
    pub fn is_strict(&self) -> bool {
        (self.changes || self.adds_rows) && !ADMINISTRATIVE.contains(&&*self.verb)
    }

    pub fn awaits(&self, user: &str) -> Awaits {
        match self.outline.kind {
            _ if self.changes || self.adds_rows => Awaits::All,
            Kind::Insert => Awaits::Combining,
            _ => Awaits::Of(user.to_owned()),
        }
    }

    /// Whether it can reach a table through a view. A ping such as `SELECT 1` cannot.
    pub fn may_use_views(&self) -> bool {
        match self.outline.kind {
            Kind::Read => {
                self.outline.overflow || ["FROM", "IN"].iter().any(|word| self.says(word))
            }
            _ => self.changes || self.adds_rows,
        }
    }

    /// Whether it makes the server forget which blocks this table has had.
    pub fn empties(&self, table: &str) -> bool {
        let drops_parts = self.says("DROP") && (self.says("PARTITION") || self.says("PART"));
        // A table without a UUID, or with a fixed Keeper path, cannot be told from its successor.
        let mut subject =
            self.outline.names.iter().take_while(|word| !word.eq_ignore_ascii_case("AS"));
        let drops_table = self.verb == "DROP" || (self.verb != "ALTER" && self.says("REPLACE"));
        let is_dropped = drops_table && self.says("TABLE") && subject.any(|name| name == table);
        self.changes && (self.says("TRUNCATE") || drops_parts || is_dropped)
    }

    /// Whether its success may have changed a table or a grant. Anyone may kill their own queries
    /// and keep temporary tables, and words that open no known statement may be a read.
    pub fn outdates_answers(&self) -> bool {
        let is_known = self.privileges().is_some() || self.verb == "EXECUTE";
        self.changes && (self.says("PARALLEL") || (is_known && !self.is_private()))
    }

    fn is_private(&self) -> bool {
        self.verb == "KILL" || self.is_on_temporary_table()
    }

    pub fn is_on_temporary_table(&self) -> bool {
        self.outline.names.get(1).is_some_and(|word| word.eq_ignore_ascii_case("TEMPORARY"))
    }

    /// The first words of the privileges, of which it needs at least one. `None` if unknown.
    pub fn privileges(&self) -> Option<&'static [&'static str]> {
        Some(match &*self.verb {
            _ if self.says("PARALLEL") => return None,
            "INSERT" | "WITH" => &["INSERT"],
            "ALTER" if self.says("ATTACH") => &["ALTER", "INSERT"],
            "ALTER" | "DELETE" | "UPDATE" | "MOVE" => &["ALTER"],
            "ATTACH" | "CREATE" | "REPLACE" => &["CREATE"],
            "DETACH" | "DROP" | "EXCHANGE" | "RENAME" => &["DROP"],
            "TRUNCATE" if self.outline.database_wide => &["TRUNCATE", "DROP"],
            "TRUNCATE" => &["TRUNCATE"],
            "OPTIMIZE" => &["OPTIMIZE"],
            "UNDROP" => &["UNDROP"],
            "BACKUP" => &["BACKUP"],
            "RESTORE" => &["CREATE", "INSERT"],
            "GRANT" | "REVOKE" => &["GRANT"],
            "SYSTEM" => &["SYSTEM"],
            "KILL" => &["KILL", "ALTER"],
            _ => return None,
        })
    }

    fn says(&self, word: &str) -> bool {
        self.outline.names.iter().any(|name| name.eq_ignore_ascii_case(word))
    }
}
