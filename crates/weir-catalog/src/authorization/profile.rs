//! The database and settings in force for a client, as the server itself reports them.
//!
//! Asking spares weir from knowing how profiles, roles, sessions, `USE` and `SET` combine.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use parking_lot::Mutex;
use weir_formats::sql::REDIRECTING_SETTINGS;
use weir_formats::{Influence, SettingClass, Settings, classify_setting, influence};
use weir_upstream::{ClientContext, quote_name, quote_text};
use weir_wire::Code;

use super::caller::{Caller, TOKEN_SETTING, lists};
use crate::refusal::Refusal;

/// One row, so that a `limit` in the client's profile cannot cut it short.
const QUESTION: &str = "SELECT [currentDatabase()], groupArray(name), groupArray(toString(value)), \
    groupArray(if(type = 'Custom', 'custom', toString(changed))), \
    (SELECT groupArray(name) FROM system.tables WHERE database = '' AND is_temporary), \
    [currentUser(), version()] FROM system.settings";

/// With either of these on, `groupArray` fails or gives no row.
pub const AGGREGATE_SHAPING: [(&str, &str); 2] = [
    ("aggregate_functions_null_for_empty", "0"),
    ("empty_result_for_aggregation_by_empty_set", "0"),
];
/// What the server then says: no array can be Nullable, and a scalar subquery has no row.
const AGGREGATE_CODES: [Code; 2] =
    [Code::ILLEGAL_TYPE_OF_ARGUMENT, Code::INCORRECT_RESULT_OF_SCALAR_SUBQUERY];

/// Settings under which a SELECT could read other rows than an INSERT, or in another order, each
/// with its harmless value.
const SELECT_SHAPING: [(&str, &str); 7] = [
    ("output_format_native_write_json_as_string", "0"),
    ("output_format_native_encode_types_in_binary_format", "0"),
    ("output_format_native_use_flattened_dynamic_and_json_serialization", "0"),
    ("use_query_cache", "0"),
    ("read_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("parallelize_output_from_storages", "0"),
];

/// As [`SELECT_SHAPING`], for a result of many rows.
const RESULT_SHAPING: [(&str, &str); 8] = [
    ("limit", "0"),
    ("offset", "0"),
    ("page", "0"),
    ("filter", ""),
    ("order", ""),
    ("sort", ""),
    ("result_overflow_mode", "throw"),
    ("extremes", "0"),
];

/// Recent servers apply such a setting of the request, whatever the statement sets it to.
pub fn shapes_results(setting: &str) -> bool {
    RESULT_SHAPING.iter().any(|(name, _)| *name == setting)
}

/// In a request with external data, servers up to 25.5 take a URL parameter with one of these
/// endings for a description of that data, and ignore the setting of that name.
const EXTERNAL_DATA_SUFFIXES: [&str; 3] = ["_format", "_types", "_structure"];

/// A table can have types that `format()` takes only under one of these.
const TYPE_SWITCHES: [&str; 9] = [
    "allow_experimental_json_type",
    "allow_experimental_variant_type",
    "allow_experimental_dynamic_type",
    "allow_suspicious_variant_types",
    "allow_suspicious_low_cardinality_types",
    "allow_suspicious_fixed_string_types",
    "allow_experimental_bfloat16_type",
    "allow_experimental_time_time64_type",
    "allow_experimental_nullable_tuple_type",
];

/// Settings, each with its value as SQL.
pub type Literals = Vec<(String, String)>;

pub struct Profile {
    pub database: String,
    /// What `currentUser()` returns.
    pub user: String,
    pub server_version: Vec<u64>,
    pub temporary_tables: Vec<String>,
    pub parsing: Settings,
    /// The changed settings that may reach a computed value, named as in a [`ClientContext`].
    pub changed: BTreeMap<String, String>,
    /// A setting under which weir cannot stand in for the server at all.
    pub fallback: Option<String>,
    /// A setting of the request whose effect weir does not know.
    pub unknown: Option<String>,
    pub wants_quorum: bool,
    pub deduplicates: bool,
    /// Whether the targets of views drop a repeated INSERT too.
    pub deduplicates_in_views: bool,
    /// Whether it names the shard that a `Distributed` table is to use.
    pub picks_shard: bool,
    /// False if its queries use the old analyzer.
    pub has_analyzer: bool,
    /// What it takes for a result to have all its rows, and no others.
    pub result_resets: Vec<(&'static str, &'static str)>,
    pub sends_profile_events: bool,
    /// Whether a NULL that a query selects for a column without NULLs stands for its DEFAULT.
    pub selects_null_as_default: bool,
    /// A token that the session has set. It means nothing if the request has one.
    pub token: String,
    /// The settings that this server has for unusual types, and that are off.
    pub type_switches: Vec<&'static str>,
    /// Those under which a SELECT reads data as the INSERT would.
    select_settings: Literals,
}

/// ` SETTINGS a = 'b', ...`, or nothing.
pub fn clause(settings: &[(String, String)]) -> String {
    let pair = |(name, literal): &(String, String)| format!("{} = {literal}", quote_name(name));
    let pairs = Vec::from_iter(settings.iter().map(pair));
    if pairs.is_empty() { String::new() } else { format!(" SETTINGS {}", pairs.join(", ")) }
}

fn overridden(settings: &[(String, String)], overrides: &[(&str, &str)]) -> Literals {
    let kept = settings.iter().filter(|(name, _)| overrides.iter().all(|(other, _)| other != name));
    let overrides = overrides.iter().map(|(name, value)| (name.to_string(), quote_text(value)));
    kept.cloned().chain(overrides).collect()
}

/// The lists that [`QUESTION`] selects.
async fn answer(caller: &mut dyn Caller, own: &Literals) -> Result<[Vec<String>; 6], Refusal> {
    let unreadable = || Refusal::new(Code::INCORRECT_DATA, "the client's settings cannot be read");
    match caller.select(&format!("{QUESTION}{}", clause(own)), None).await {
        Err(refusal) if AGGREGATE_CODES.contains(&refusal.code()) => {}
        answer => return lists(&answer?).ok_or_else(unreadable),
    }
    let sql = format!("{QUESTION}{}", clause(&overridden(own, &AGGREGATE_SHAPING)));
    let mut answer: [_; 6] = lists(&caller.select(&sql, None).await?).ok_or_else(unreadable)?;
    let hidden = AGGREGATE_SHAPING.map(|(name, _)| format!("if(getSetting('{name}'), '1', '0')"));
    let sql = format!("SELECT [{}]{}", hidden.join(", "), clause(own));
    let [hidden] = lists(&caller.select(&sql, None).await?).ok_or_else(unreadable)?;
    let [_, names, values, ..] = &mut answer;
    for (name, value) in names.iter().zip(values) {
        let at = AGGREGATE_SHAPING.iter().position(|(hidden, _)| hidden == name);
        at.and_then(|at| hidden.get(at)).into_iter().for_each(|hidden| value.clone_from(hidden));
    }
    Ok(answer)
}

impl Profile {
    /// `own` is the INSERT's `SETTINGS` clause.
    pub async fn ask(caller: &mut dyn Caller, own: &Literals) -> Result<Self, Refusal> {
        let [database, names, values, states, temporary_tables, texts] =
            answer(caller, own).await?;
        let all = names.iter().zip(&values).zip(&states);
        let rows = all.clone().filter(|(_, state)| *state != "custom");
        let rows: Vec<_> =
            rows.map(|((name, value), state)| (&**name, &**value, state == "1")).collect();
        let value: HashMap<_, _> = rows.iter().map(|(name, value, _)| (*name, *value)).collect();
        let on = |name: &str| value.get(name).is_some_and(|value| !matches!(*value, "0" | "false"));

        let requested = caller.settings().into_iter().chain(own.iter().map(|(name, _)| &**name));
        let unknown = requested.filter(|name| *name != "database").find(|name| {
            value.contains_key(name) && classify_setting(name) == SettingClass::Unknown
        });
        let is_changed = |(name, harmless): &(&str, &str)| {
            value.get(name).is_some_and(|value| value != harmless)
        };
        let resets = SELECT_SHAPING.into_iter().filter(is_changed);
        let repeated = caller
            .settings()
            .into_iter()
            .filter(|name| EXTERNAL_DATA_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)));
        let repeated = repeated.filter_map(|name| Some((name, *value.get(name)?)));
        let select_settings = overridden(own, &Vec::from_iter(resets.chain(repeated)));
        let [user, version] = texts.try_into().unwrap_or_default();
        Ok(Self {
            database: database.concat(),
            server_version: version.split('.').map_while(|part| part.parse().ok()).collect(),
            user,
            temporary_tables,
            parsing: Settings::new(rows.iter().copied().filter(|(name, ..)| is_of_parsing(name))),
            changed: all
                .filter_map(|((name, value), state)| forwardable(name, value, state))
                .collect(),
            fallback: rows.iter().find(|row| obstructs(row)).map(|(name, ..)| (*name).to_owned()),
            unknown: unknown.map(str::to_owned),
            wants_quorum: on("insert_quorum") && value.get("insert_quorum") != Some(&"1"),
            deduplicates: match value.get("deduplicate_insert") {
                Some(&"enable") => true,
                Some(&"disable") => false,
                _ if on("async_insert") => on("async_insert_deduplicate"),
                _ => on("insert_deduplicate"),
            },
            deduplicates_in_views: on("deduplicate_blocks_in_dependent_materialized_views"),
            picks_shard: on("insert_shard_id"),
            has_analyzer: value.get("allow_experimental_analyzer") != Some(&"0"),
            result_resets: RESULT_SHAPING.into_iter().filter(is_changed).collect(),
            sends_profile_events: value.get("send_profile_events") != Some(&"0"),
            selects_null_as_default: on("insert_null_as_default"),
            token: value.get(TOKEN_SETTING).copied().unwrap_or_default().to_owned(),
            type_switches: TYPE_SWITCHES
                .into_iter()
                .filter(|name| value.get(name) == Some(&"0"))
                .collect(),
            select_settings,
        })
    }

    /// The `SETTINGS` clause under which a SELECT reads data as the INSERT would.
    pub fn select_clause(&self, overrides: &[(&str, &str)]) -> String {
        clause(&overridden(&self.select_settings, overrides))
    }

    /// Roughly, leaving out what every profile holds.
    pub fn bytes(&self) -> usize {
        let settings = self.select_settings.iter().map(|(name, value)| (name, value));
        let settings = settings.chain(&self.changed).flat_map(|(name, value)| [name, value]);
        let texts = [&self.database, &self.user, &self.token].into_iter().chain(settings);
        texts.chain(&self.temporary_tables).map(|text| size_of::<String>() + text.len()).sum()
    }
}

fn forwardable(name: &str, value: &str, state: &str) -> Option<(String, String)> {
    match state {
        "custom" => Some((format!("{}{name}", ClientContext::CUSTOM), value.to_owned())),
        "1" if influence(name) != Influence::None => Some((name.to_owned(), value.to_owned())),
        _ => None,
    }
}

/// Remembered, since matching all of a server's settings against every pattern is most of the cost
/// of a new client.
fn is_of_parsing(name: &str) -> bool {
    const NAMES_MAX: usize = 1 << 14;
    static KNOWN: LazyLock<Mutex<HashMap<String, bool>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock();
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
    // A batch's rows are written apart from any transaction of the client's.
    changed
        && !matches!(value, "" | "0" | "false" | "clickhouse")
        && (redirects || name == "implicit_transaction")
}

/// The context's settings but for the custom ones, as a `SETTINGS` clause.
pub fn context_clause(client: &ClientContext) -> String {
    let builtin =
        client.settings.iter().filter(|(name, _)| !name.starts_with(ClientContext::CUSTOM));
    clause(&Vec::from_iter(builtin.map(|(name, value)| (name.clone(), quote_text(value)))))
}
