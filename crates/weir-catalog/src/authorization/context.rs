//! What the server must be told of a client, to compute from its rows what it would for the client.

use std::collections::{BTreeMap, HashMap};

use weir_formats::sql::{Call, calls};
use weir_formats::{Influence, influence};
use weir_upstream::{ClientContext, ColumnDefault, ColumnInfo, Error, Session, TableInfo, texts};

use super::defaults::is_literal;
use super::fallback::{Fallback, FallbackReason};
use super::profile::Profile;
use super::view_graph::ViewGraph;

// The names of functions are in lower case and without underscores, which covers their aliases.
const READS_USER: &str = "currentuser user sessionuser";
const READS_DATABASE: &str = "currentdatabase database schema currentschema currentschemas";
const READS_SETTING: &str = "getsetting getsettingordefault currentsetting";
const USES_FORMAT: &str = "formatrow formatrownonewline format file url";
/// They tell of the client's own query, login or block, none of which a batch has.
const UNREPEATABLE: &str = "currentroles enabledroles defaultroles currentprofiles enabledprofiles \
    defaultprofiles authenticateduser authuser queryid currentqueryid initialqueryid \
    initialquerystarttime connectionid getclienthttpheader currenthandler currentrequesturl \
    transactionid rownumberinblock rownumberinallblocks blocknumber blocksize";

/// The database and settings of weir's own account.
pub struct AccountSettings {
    database: String,
    /// Each setting's default.
    defaults: HashMap<String, String>,
    changed: BTreeMap<String, String>,
}

impl AccountSettings {
    pub async fn read(session: &mut dyn Session) -> Result<Self, Error> {
        let sql = "SELECT currentDatabase(), name, toString(value), toString(`default`), \
                   toString(changed), toString(type) FROM system.settings";
        let (database, defaults, changed) = Default::default();
        let mut own = Self { database, defaults, changed };
        for [database, name, value, default, changed, kind] in texts(&session.select(sql).await?)? {
            own.database = database;
            if kind == "Custom" {
                own.changed.insert(format!("{}{name}", ClientContext::CUSTOM), value);
            } else if changed == "1" {
                own.changed.insert(name.clone(), value);
                own.defaults.insert(name, default);
            } else {
                own.defaults.insert(name, value);
            }
        }
        // Delivery turns it off, whatever the account's profile says.
        own.changed.remove("materialized_views_ignore_errors");
        Ok(own)
    }

    /// The client's value of each setting in which the two differ. A view with a definer takes over
    /// only settings that were changed, so for it a change to the same value is a difference too.
    fn differences(&self, client: &Profile, has_definer: bool) -> BTreeMap<String, String> {
        let differs = |name: &String, value: &String| match self.changed.get(name) {
            Some(own) => own != value,
            None => has_definer || self.defaults.get(name) != Some(value),
        };
        let reset = self.changed.keys().filter(|name| !client.changed.contains_key(*name));
        let reset = reset.filter_map(|name| Some((name, self.defaults.get(name)?)));
        let settings = client.changed.iter().chain(reset).filter(|(name, to)| differs(name, to));
        settings.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

/// What the server computes from the rows of one client's INSERTs into one table.
pub struct Computation<'a> {
    pub table: &'a TableInfo,
    pub view_graph: &'a ViewGraph,
    pub client: &'a Profile,
    pub account: &'a AccountSettings,
}

impl Computation<'_> {
    pub fn context(&self) -> Result<ClientContext, Fallback> {
        let calls = Vec::from_iter(self.texts().flat_map(calls).flatten());
        let may_call =
            |names| self.view_graph.is_partial || calls.iter().any(|call| is_any(call, names));
        let (computes, uses_format) = (self.computes(), may_call(USES_FORMAT));
        let has_definer = self.view_graph.members.iter().any(|member| member.has_definer());
        let mut settings = Vec::new();
        for (name, value) in self.account.differences(self.client, has_definer) {
            let is_needed = match influence(&name) {
                _ if name == "optimize_on_insert" => computes || self.table.combines_rows(),
                Influence::Code
                    if self.view_graph.is_partial || self.view_graph.members.len() > 1 =>
                {
                    return Err(Fallback::new(
                        FallbackReason::Setting,
                        format!("the setting {name} is changed"),
                    ));
                }
                Influence::None | Influence::Code => false,
                Influence::Formats => computes && uses_format,
                Influence::Values => computes,
            };
            settings.extend(is_needed.then_some((name, value)));
        }
        let initial_user = may_call(READS_USER).then(|| self.client.user.clone());
        Ok(ClientContext { initial_user, settings })
    }

    /// The listed columns whose DEFAULT weir cannot have computed as for the client, each with the
    /// reason. An error if such a call is elsewhere, where the client's data cannot avoid it.
    pub fn unrepeatable(
        &self,
        listed: &[&ColumnInfo],
    ) -> Result<Vec<(String, Fallback)>, Fallback> {
        let in_column = |column: &ColumnInfo| {
            self.unrepeatable_in(column.default.expression().unwrap_or_default())
        };
        let mut unavoidable =
            Vec::from_iter(self.texts().flat_map(|text| self.unrepeatable_in(text)));
        let mut avoidable = Vec::new();
        for column in listed {
            for function in in_column(column) {
                if let Some(at) = unavoidable.iter().position(|other| *other == function) {
                    unavoidable.swap_remove(at);
                }
                avoidable.push((column.name.clone(), cannot_repeat(&function)));
            }
        }
        unavoidable.first().map_or(Ok(avoidable), |function| Err(cannot_repeat(function)))
    }

    fn unrepeatable_in(&self, text: &str) -> Vec<String> {
        let is_unrepeatable = |call: &Call| {
            let is_forwarded = |name: &String| influence(name) == Influence::Values;
            is_any(call, UNREPEATABLE)
                || (is_any(call, READS_DATABASE) && self.client.database != self.account.database)
                || (is_any(call, READS_SETTING) && !call.literal.as_ref().is_some_and(is_forwarded))
        };
        calls(text)
            .into_iter()
            .flatten()
            .filter(is_unrepeatable)
            .map(|call| call.function)
            .collect()
    }

    /// The definitions, or in place of the table's own, if that is hidden, its columns'
    /// expressions.
    fn texts(&self) -> impl Iterator<Item = &str> {
        let is_hidden =
            self.view_graph.members.first().is_none_or(|table| table.definition.is_empty());
        let columns = self.table.columns.iter().filter(move |_| is_hidden);
        let definitions = self.view_graph.members.iter().map(|member| member.definition.as_str());
        definitions.chain(columns.filter_map(|column| column.default.expression()))
    }

    /// Whether any setting can reach a value, or decide whether a row is taken.
    fn computes(&self) -> bool {
        let computes = |column: &ColumnInfo| match &column.default {
            ColumnDefault::None => false,
            // A literal is cast to its column's type, and a time in the session's zone.
            default => {
                !default.expression().is_some_and(is_literal) || column.type_name.contains("Date")
            }
        };
        self.view_graph.is_partial
            || self.view_graph.members.len() > 1
            || self.view_graph.members.iter().any(|table| table.definition.contains(" CONSTRAINT "))
            || self.table.columns.iter().any(computes)
    }
}

fn is_any(call: &Call, names: &str) -> bool {
    let function = call.function.replace('_', "").to_lowercase();
    names.split_ascii_whitespace().any(|name| name == function)
}

fn cannot_repeat(function: &str) -> Fallback {
    let detail = format!(
        "the table or one of its views calls {function}(), whose value for this client a batch \
         cannot reproduce"
    );
    Fallback::new(FallbackReason::Function, detail)
}
