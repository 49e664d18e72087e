//! The settings that a reload does not take up.

use std::collections::{BTreeMap, BTreeSet};

use crate::flags::Flags;

/// The settings that are read once, by their dotted names.
pub struct Fixed(BTreeMap<String, toml::Value>);

impl Fixed {
    pub fn read(flags: &Flags) -> Self {
        let text = flags.config.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        let text = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
        let mut values = BTreeMap::new();
        for (name, value) in toml::from_str::<toml::Table>(text).unwrap_or_default() {
            match value {
                _ if name == "batch" || name == "tables" => {}
                toml::Value::Table(section) if !section.is_empty() => {
                    values.extend(
                        section.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)),
                    );
                }
                value => values.extend([(name, value)]),
            }
        }
        Self(values)
    }

    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let names = self.0.keys().chain(other.0.keys());
        names.filter(|name| self.0.get(*name) != other.0.get(*name)).cloned().collect()
    }
}
