//! The database and settings in force for a client, as the server itself reports them.
//!
//! Asking spares weir from knowing how profiles, roles, sessions, `USE` and `SET` combine.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use weir_formats::sql::REDIRECTING_SETTINGS;
use weir_formats::{SettingClass, Settings, classify_setting};
use weir_upstream::{quote_name, quote_text};
use weir_wire::Code;

use super::caller::{Caller, TOKEN_SETTING, lists};
use crate::cache::lock;
use crate::refusal::Refusal;

/// One row, so that a `limit` in the client's profile cannot cut it short.
const QUESTION: &str = "SELECT [currentDatabase()], groupArray(name), groupArray(toString(value)), \
    groupArray(toString(changed)), \
    (SELECT groupArray(name) FROM system.tables WHERE database = '' AND is_temporary) \
    FROM system.settings";

/// Settings under which a SELECT could read other rows than an INSERT, or in another order, each
/// with its harmless value.
const SELECT_SHAPING: [(&str, &str); 4] = [
    ("use_query_cache", "0"),
    ("read_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("parallelize_output_from_storages", "0"),
];

pub struct Profile {
    pub database: String,
    pub temporary_tables: Vec<String>,
    pub parsing: Settings,
    /// A setting under which weir cannot stand in for the server at all.
    pub obstacle: Option<String>,
    /// Whether `optimize_on_insert` is off, which matters only where merges combine rows.
    pub keeps_rows_apart: bool,
    /// A setting of the request whose effect weir does not know.
    pub unknown: Option<String>,
    pub wants_quorum: bool,
    pub deduplicates: bool,
    pub sends_profile_events: bool,
    /// A token that the session has set. It means nothing if the request has one.
    pub token: String,
    /// The `SETTINGS` clause under which a SELECT reads data as the INSERT would.
    pub parsing_clause: String,
}

/// ` SETTINGS a = 'b', ...`, or nothing.
pub fn clause<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs: Vec<_> = (settings.into_iter())
        .map(|(name, value)| format!("{} = {}", quote_name(name), quote_text(value)))
        .collect();
    if pairs.is_empty() { String::new() } else { format!(" SETTINGS {}", pairs.join(", ")) }
}

impl Profile {
    /// `own` is the INSERT's `SETTINGS` clause.
    pub async fn ask(caller: &mut dyn Caller, own: &[(&str, &str)]) -> Result<Self, Refusal> {
        let sql = format!("{QUESTION}{}", clause(own.iter().copied()));
        let answer = caller.select(&sql, None).await?;
        let [database, names, values, changed, temporary_tables] = lists(&answer)
            .ok_or(Refusal::new(Code::INCORRECT_DATA, "the client's settings cannot be read"))?;
        let rows = names.iter().zip(&values).zip(&changed);
        let rows: Vec<_> =
            rows.map(|((name, value), changed)| (&**name, &**value, changed == "1")).collect();
        let value: HashMap<_, _> = rows.iter().map(|(name, value, _)| (*name, *value)).collect();
        let on = |name: &str| value.get(name).is_some_and(|value| !matches!(*value, "0" | "false"));

        let requested = caller.settings().into_iter().chain(own.iter().map(|(name, _)| *name));
        let unknown = requested.filter(|name| *name != "database").find(|name| {
            value.contains_key(name) && classify_setting(name) == SettingClass::Unknown
        });
        let resets = SELECT_SHAPING
            .into_iter()
            .filter(|(name, harmless)| value.get(name).is_some_and(|value| value != harmless));
        let kept =
            own.iter().copied().filter(|(name, _)| SELECT_SHAPING.iter().all(|(n, _)| n != name));
        Ok(Self {
            database: database.concat(),
            temporary_tables,
            parsing: Settings::new(rows.iter().copied().filter(|(name, ..)| is_of_parsing(name))),
            obstacle: rows.iter().find(|row| obstructs(row)).map(|(name, ..)| (*name).to_owned()),
            keeps_rows_apart: value.get("optimize_on_insert") == Some(&"0"),
            unknown: unknown.map(str::to_owned),
            wants_quorum: on("insert_quorum") && value.get("insert_quorum") != Some(&"1"),
            deduplicates: match value.get("deduplicate_insert") {
                Some(&"enable") => true,
                Some(&"disable") => false,
                _ if on("async_insert") => on("async_insert_deduplicate"),
                _ => on("insert_deduplicate"),
            },
            sends_profile_events: value.get("send_profile_events") != Some(&"0"),
            token: value.get(TOKEN_SETTING).copied().unwrap_or_default().to_owned(),
            parsing_clause: clause(kept.chain(resets)),
        })
    }

    /// Roughly, leaving out what every profile holds.
    pub fn bytes(&self) -> usize {
        let texts = [&self.database, &self.token, &self.parsing_clause].into_iter();
        texts.chain(&self.temporary_tables).map(|text| size_of::<String>() + text.len()).sum()
    }
}

/// Remembered, since matching all of a server's settings against every pattern is most of the cost
/// of a new client.
fn is_of_parsing(name: &str) -> bool {
    const NAMES_MAX: usize = 1 << 14;
    static KNOWN: LazyLock<Mutex<HashMap<String, bool>>> = LazyLock::new(Mutex::default);
    let mut known = lock(&KNOWN);
    known.get(name).copied().unwrap_or_else(|| {
        let is_of_parsing = classify_setting(name) == SettingClass::Parsing;
        if known.len() < NAMES_MAX {
            known.insert(name.to_owned(), is_of_parsing);
        }
        is_of_parsing
    })
}

fn obstructs(&(name, value, changed): &(&str, &str, bool)) -> bool {
    let redirects = name != "database" && REDIRECTING_SETTINGS.contains(&name);
    changed
        && !matches!(value, "" | "0" | "false" | "clickhouse")
        && name != "optimize_on_insert"
        && (redirects || classify_setting(name) == SettingClass::Storing)
}
