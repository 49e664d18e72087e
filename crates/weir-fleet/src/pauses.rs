//! The last pause or resume of each table, and of all. No I/O.
//!
//! The later of two always wins, so instances and Redis can merge what they know in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_upstream::TableName;

use crate::view::Name;

/// Scopes and values as Redis has them: the table as JSON, and the time with a letter after it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pauses(pub(crate) BTreeMap<String, String>);

#[derive(Debug, PartialEq, Eq)]
pub struct Pause {
    pub at_ms: u64,
    /// `None` stands for all.
    pub table: Option<TableName>,
    /// Otherwise it is a resume.
    pub pauses: bool,
}

impl Pauses {
    /// It counts as later than all that are known, whatever the clock says.
    pub fn add(&mut self, table: Option<&TableName>, pauses: bool, now_ms: u64) {
        let at_ms = self.list().last().map_or(now_ms, |last| now_ms.max(last.at_ms + 1));
        let scope = serde_json::json!(table.map(Name::from)).to_string();
        self.0.insert(scope, format!("{at_ms:015}{}", if pauses { 'p' } else { 'r' }));
    }

    /// Takes up what is later in `other`. Returns what must be carried out for it, in order.
    pub fn merge(&mut self, other: &Self) -> Vec<Pause> {
        let mut new = other.clone();
        new.0.retain(|scope, value| self.0.get(scope).is_none_or(|known| known < value));
        let Some(first_ms) = new.list().first().map(|first| first.at_ms) else { return Vec::new() };
        self.0.extend(new.0);
        let mut all = self.list();
        let last_of_all = all.iter().rposition(|pause| pause.table.is_none()).unwrap_or(0);
        all.split_off(last_of_all.max(all.partition_point(|pause| pause.at_ms < first_ms)))
    }

    /// The last that concerns this table.
    pub fn last_of(&self, table: &TableName) -> Option<Pause> {
        self.list().into_iter().rfind(|pause| pause.table.as_ref().is_none_or(|own| own == table))
    }

    /// Oldest first.
    fn list(&self) -> Vec<Pause> {
        let parse = |(scope, value): (&String, &String)| {
            let table = serde_json::from_str::<Option<Name>>(scope).ok()?.map(TableName::from);
            let (time, letter) = value.split_at_checked(15)?;
            Some(Pause { at_ms: time.parse().ok()?, table, pauses: letter == "p" })
        };
        let mut all = Vec::from_iter(self.0.iter().filter_map(parse));
        all.sort_by_key(|pause| pause.at_ms);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_carries_out_what_still_stands_and_nothing_twice() {
        let (a, b) = (TableName::new("d", "a"), TableName::new("d", "b"));
        let (mut shared, mut own) = (Pauses::default(), Pauses::default());
        shared.add(Some(&a), false, 50);
        shared.add(None, true, 10);
        shared.add(Some(&b), false, 90);
        let steps = |all: Vec<Pause>| Vec::from_iter(all.into_iter().map(|p| (p.table, p.pauses)));
        assert_eq!(steps(own.merge(&shared)), [(None, true), (Some(b.clone()), false)]);
        assert_eq!(own.merge(&shared), []);
        assert!(own.last_of(&a).unwrap().pauses && !own.last_of(&b).unwrap().pauses);

        let mut late = Pauses::default();
        late.add(Some(&a), false, 70);
        assert_eq!(steps(own.merge(&late)), [(Some(a), false), (Some(b), false)]);
    }
}
