//! A route's query string. A misspelled `table` must not come to mean every table, so any name
//! that the route does not take is refused.

use std::collections::BTreeMap;

use weir_catalog::Tables;
use weir_config::table_name;
use weir_upstream::TableName;

use crate::reply::{Outcome, bad};

pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn parse(query: &str, names: &[&str]) -> Outcome<Self> {
        let mut given = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if !names.contains(&&*name) {
                return Err(bad(format!("This route takes {}, not {name:?}.", names.join(", "))));
            } else if given.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(bad(format!("Give `{name}` once.")));
            }
        }
        Ok(Self(given))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The table that stores the rows of the one that is named.
    pub fn table(&self, tables: &Tables) -> Outcome<Option<TableName>> {
        let named = self.get("table").map(table_name).transpose().map_err(bad)?;
        Ok(named.map(|name| tables.routing.last().destination(&name).clone()))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        match self.get(name) {
            None | Some("0" | "false") => Ok(false),
            Some("" | "1" | "true") => Ok(true),
            Some(_) => Err(bad(format!("`{name}` must be 1 or 0."))),
        }
    }

    pub fn number(&self, name: &str) -> Outcome<Option<usize>> {
        let number = self.get(name).map(str::parse).transpose();
        number.map_err(|_| bad(format!("`{name}` must be a whole number.")))
    }
}
