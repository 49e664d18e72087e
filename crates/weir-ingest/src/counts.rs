//! Counts of INSERTs by table. Clients choose the names of tables and fields, so both are bounded.

use std::collections::BTreeMap;
use std::time::Duration;

use dashmap::DashMap;
use dashmap::mapref::one::RefMut;
use prometheus_client::metrics::histogram::Histogram;
use weir_catalog::authorization::FallbackReason;
use weir_upstream::TableName;

const TABLES_MAX: usize = 1024;
const FIELDS_MAX: usize = 64;
const FIELD_BYTES_MAX: usize = 128;
/// Stands for the fields beyond [`FIELDS_MAX`].
const OTHER_FIELDS: &str = "(other)";
const REPLY_SECONDS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2., 10., 30.];

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub unbatched: BTreeMap<String, u64>,
    pub server_parsed: BTreeMap<String, u64>,
    pub unknown_fields: BTreeMap<String, u64>,
    pub reply_seconds: Option<Histogram>,
}

/// `None` stands for the tables that weir has not seen to exist, and those beyond [`TABLES_MAX`].
#[derive(Default)]
pub struct IngestCounts(DashMap<Option<TableName>, Counts>);

impl IngestCounts {
    /// `table` is `None` unless weir has seen it to exist, since any client can make up names.
    pub(crate) fn unbatched(&self, table: Option<&TableName>, reason: FallbackReason) {
        add(&mut self.entry(table).unbatched, reason.label());
    }

    pub(crate) fn server_parsed(&self, table: &TableName, reason: FallbackReason) {
        add(&mut self.entry(Some(table)).server_parsed, reason.label());
    }

    /// Call once for each INSERT that weir acknowledges.
    pub(crate) fn reply(&self, table: &TableName, took: Duration) {
        let histogram = &mut self.entry(Some(table)).reply_seconds;
        histogram.get_or_insert_with(|| Histogram::new(REPLY_SECONDS)).observe(took.as_secs_f64());
    }

    /// Call once for each INSERT, with its fields that matched no column.
    pub(crate) fn unknown_fields(&self, table: &TableName, fields: &[String]) {
        if fields.is_empty() {
            return;
        }
        let known = &mut self.entry(Some(table)).unknown_fields;
        let mut others = false;
        for field in fields {
            let field = &field[..field.floor_char_boundary(FIELD_BYTES_MAX)];
            if known.len() >= FIELDS_MAX && !known.contains_key(field) {
                others = true;
            } else if add(known, field) == 1 {
                tracing::warn!(%table, ?field, "a field matches no column, and is skipped");
            }
        }
        if others {
            add(known, OTHER_FIELDS);
        }
    }

    pub fn for_table(&self, table: &TableName) -> Counts {
        self.0.get(&Some(table.clone())).map(|counts| counts.clone()).unwrap_or_default()
    }

    /// In the order of the tables' names.
    pub fn all(&self) -> Vec<(Option<TableName>, Counts)> {
        let mut all: Vec<_> =
            self.0.iter().map(|entry| (entry.key().clone(), entry.clone())).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    /// The unbatched INSERTs of all tables but the `listed` ones, by reason.
    pub fn unbatched_beside(&self, listed: impl Fn(&TableName) -> bool) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for (_, counts) in
            self.all().into_iter().filter(|entry| !entry.0.as_ref().is_some_and(&listed))
        {
            counts.unbatched.into_iter().for_each(|(why, n)| *sums.entry(why).or_default() += n);
        }
        sums
    }

    pub fn tables(&self) -> Vec<TableName> {
        self.0.iter().filter_map(|entry| entry.key().clone()).collect()
    }

    pub fn forget(&self, table: &TableName) {
        self.0.remove(&Some(table.clone()));
    }

    fn entry(&self, table: Option<&TableName>) -> RefMut<'_, Option<TableName>, Counts> {
        let table = table.cloned();
        if let Some(counts) = self.0.get_mut(&table) {
            return counts;
        }
        let table = table.filter(|_| self.0.len() < TABLES_MAX);
        self.0.entry(table).or_default()
    }
}

fn add(counts: &mut BTreeMap<String, u64>, name: &str) -> u64 {
    let count = counts.entry(name.to_owned()).or_default();
    *count += 1;
    *count
}
