//! Compares a report's groups with their recomputation, in one query.
//!
//! A difference is *explained* if it vanishes once some rows that the report may lack are added to
//! its side, and some that it may count needlessly are added to the other.

use weir_upstream::Error;

use crate::groups::{Filter, GROUPS_MAX, Groups, Target};
use crate::measures::{Comparison, is_short, measures};
use crate::server::Server;
use crate::sql::{External, columns_of, list, names, text_at, union};

/// Queries for rows in the target's columns.
#[derive(Clone, Default)]
pub(crate) struct Sides {
    pub present: String,
    pub wanted: String,
    /// Every subset of these is tried, and of `extra`.
    pub missing: Vec<String>,
    pub extra: Vec<String>,
    pub tables: External,
}

/// Which groups a comparison returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Select {
    /// Those that surely differ.
    Different,
    /// Also those that differ only by rounding, or in what depends on the order of rows.
    Unequal,
    Unexplained,
}

#[derive(Default)]
pub(crate) struct Differences {
    /// At most [`GROUPS_MAX`].
    pub groups: Groups,
    /// For each of the groups.
    pub details: Vec<Difference>,
}

#[derive(Clone)]
pub(crate) struct Difference {
    /// The group's values, as a tuple.
    pub group: String,
    pub is_explained: bool,
    pub is_short: bool,
    /// A value for each measure. An empty one is 0, or that of a group without rows.
    pub present: Vec<String>,
    pub wanted: Vec<String>,
}

impl Differences {
    pub fn groups_where(&self, test: impl Fn(&Difference) -> bool) -> Groups {
        let rows = (0..self.details.len()).filter(|row| test(&self.details[*row]));
        self.groups.take(&Vec::from_iter(rows))
    }
}

impl Target<'_> {
    /// The report as it is, against `wanted`.
    pub fn sides(&self, wanted: String) -> Sides {
        Sides { present: self.rows_in(self.name), wanted, ..Sides::default() }
    }

    /// The rows of the target, or of a table like it.
    pub fn rows_in(&self, table: &weir_upstream::TableName) -> String {
        format!("SELECT {} FROM {}", crate::sql::stored_columns(self.table), table.quoted())
    }

    pub async fn compare(
        &self,
        server: &Server,
        sides: &Sides,
        filter: &Filter,
        select: Select,
    ) -> Result<Differences, Error> {
        let sql = self.comparison(sides, &filter.condition, select);
        let found = server.select(&sql, &filter.tables_with(&sides.tables)).await?;
        let (measures, first) = (measures(self.table), self.elements.len() + 1);
        let difference = |row| {
            let values = |start: usize| {
                Vec::from_iter((start..start + measures.len()).map(|at| text_at(&found, at, row)))
            };
            let (present, wanted) = (values(first + 2), values(first + 2 + measures.len()));
            Difference {
                group: text_at(&found, first, row),
                is_explained: text_at(&found, first + 1, row) == "1",
                is_short: is_short(&measures, &present, &wanted),
                present,
                wanted,
            }
        };
        let details = (0..found.rows()).map(difference).collect();
        Ok(Differences { groups: Groups(columns_of(&found, 0..first)), details })
    }

    /// Each row goes to the variants that include it. The report's side has the even numbers, and
    /// the recomputation's the odd ones. The other bits of a number say which layers are added.
    fn comparison(&self, sides: &Sides, condition: &str, select: Select) -> String {
        let measures = measures(self.table);
        let columns = std::collections::BTreeSet::from_iter(measures.iter().map(|m| &m.column));
        let columns =
            String::from_iter(columns.into_iter().map(|name| format!(", {}", names([name]))));
        let (values, groups) = (self.group_values(), self.group_names());
        let (mut inputs, mut variants) = (Vec::new(), Vec::new());
        let both = [(&sides.present, &sides.missing), (&sides.wanted, &sides.extra)];
        for (side, (base, layers)) in both.into_iter().enumerate() {
            let subsets = 0..1_usize << layers.len();
            for (at, rows) in [base].into_iter().chain(layers).enumerate() {
                let included =
                    subsets.clone().filter(|subset| at == 0 || subset >> (at - 1) & 1 == 1);
                let numbers = list(included, |subset| (2 * subset + side).to_string());
                inputs.push(format!(
                    "SELECT {values}{columns}, [{numbers}] AS _weir_variants FROM ({rows}) \
                     WHERE {condition}"
                ));
            }
            let variant =
                |subset| format!("anyIf(_weir_values, _weir_variant = {})", 2 * subset + side);
            variants.push(list(subsets, variant));
        }
        let agree = |a: &str, b: &str| {
            let each = measures.iter().zip(1..);
            let each =
                each.filter_map(|(m, at)| m.agrees(&format!("{a}[{at}]"), &format!("{b}[{at}]")));
            Vec::from_iter(each.chain([format!("length({a}) + length({b}) >= 0")])).join(" AND ")
        };
        let explained = format!(
            "arrayExists(a -> arrayExists(b -> {}, _weir_rights), _weir_lefts)",
            agree("a", "b")
        );
        let kept = match select {
            Select::Different => format!("NOT ({})", agree("_weir_lefts[1]", "_weir_rights[1]")),
            Select::Unequal => "_weir_lefts[1] != _weir_rights[1]".into(),
            Select::Unexplained => format!("NOT {explained}"),
        };
        let shown = ["_weir_lefts", "_weir_rights"].into_iter();
        let shown =
            shown.flat_map(|side| (1..=measures.len()).map(move |at| format!(", {side}[1][{at}]")));
        let named = String::from_iter((0..self.elements.len()).map(|at| format!("_weir_g{at}, ")));
        let texts =
            String::from_iter(measures.iter().map(|measure| format!("{}, ", measure.text())));
        format!(
            "SELECT {groups}, toString(tuple({named})), toString({explained}){shown} FROM (\
             SELECT {groups}, [{lefts}] AS _weir_lefts, [{rights}] AS _weir_rights FROM (\
             SELECT {groups}, _weir_variant, _CAST([{texts}''], 'Array(String)') AS _weir_values \
             FROM ({inputs}) ARRAY JOIN _weir_variants AS _weir_variant \
             GROUP BY {groups}, _weir_variant) GROUP BY {groups}) \
             WHERE {kept} ORDER BY {groups} LIMIT {GROUPS_MAX}",
            named = named.strip_suffix(", ").unwrap_or("_weir_g0"),
            shown = String::from_iter(shown),
            lefts = variants[0],
            rights = variants[1],
            inputs = union(inputs).unwrap_or_default(),
        )
    }

    /// The columns whose values a [`Difference`] has and that can be relied on, by their place.
    pub fn compared_columns(&self) -> Vec<(usize, String)> {
        let measures = measures(self.table).into_iter().enumerate();
        let reliable = measures.filter(|(_, measure)| measure.comparison != Comparison::Unreliable);
        reliable.map(|(at, measure)| (at, measure.column)).collect()
    }
}
