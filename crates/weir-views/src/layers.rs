//! Turns doubtful rows into queries that a comparison can add to either side.

use weir_columns::{Block, Column, Field};
use weir_formats::sql::printed::References;
use weir_upstream::{TableName, cast_column, with_defaults};

use crate::lineage::Lineage;
use crate::pass::{Doubt, DoubtKind};
use crate::sql::{
    External, column_members, field_names, is_in_by_index, list, names, row_hash, union,
};

const NUMBER: &str = "_weir_doubt";
/// On each side, this many of the newest doubts are tried one by one, and the others together.
const SINGLE_LAYERS_MAX: usize = 3;

/// The rows of all doubts, in one external table for each set of columns.
pub(crate) struct Layers<'a> {
    lineage: &'a Lineage,
    doubts: &'a [Doubt<'a>],
    pub tables: External,
    /// For each doubt, its place in `tables`.
    places: Vec<usize>,
}

impl<'a> Layers<'a> {
    pub fn new(lineage: &'a Lineage, doubts: &'a [Doubt<'a>]) -> Self {
        let number = Field::new(NUMBER, "UInt64").expect("a plain type");
        let (mut tables, mut places) = (External::new(), Vec::new());
        for (at, Doubt { rows, .. }) in doubts.iter().enumerate() {
            let mut numbers = Column::new(&number.data_type);
            (0..rows.rows()).for_each(|_| numbers.push_scalar(&(at as u64).to_le_bytes()));
            let columns = rows.fields.iter().cloned().zip(rows.columns.iter().cloned());
            let block: Block = columns.chain([(number.clone(), numbers)]).collect();
            let known = tables.iter().position(|(_, other)| other.fields == block.fields);
            places.push(known.unwrap_or(tables.len()));
            match known {
                Some(place) => tables[place].1.append(&block),
                None => tables.push((format!("_weir_rows{}", tables.len()), block)),
            }
        }
        Self { lineage, doubts, tables, places }
    }

    pub fn of_kind(&self, kinds: &[DoubtKind]) -> Vec<usize> {
        (0..self.doubts.len()).filter(|at| kinds.contains(&self.doubts[*at].kind)).collect()
    }

    /// The rows of these doubts, in the root's read columns. `None` if there are no doubts.
    pub fn rows(&self, doubts: &[usize]) -> Option<String> {
        let table = self.lineage.root_table();
        let columns = self.columns();
        let select = |(place, (name, block)): (usize, &(String, Block))| {
            let own = Vec::from_iter(doubts.iter().filter(|at| self.places[**at] == place));
            let known = Vec::from_iter(field_names(block).filter_map(|name| table.column(name)));
            let casts = list(&known, |column| cast_column(&column.name, &column.type_name));
            let numbers = list(&own, |at| at.to_string());
            let from = format!("(SELECT {casts} FROM {name} WHERE {NUMBER} IN ({numbers}))");
            let supplied = Vec::from_iter(known.iter().map(|column| column.name.clone()));
            let completed = with_defaults(table, &supplied, &from, &References::of(&columns));
            (!own.is_empty()).then(|| format!("SELECT {columns} FROM ({completed})"))
        };
        union(self.tables.iter().enumerate().filter_map(select))
    }

    fn columns(&self) -> String {
        names(self.lineage.read_columns(&self.lineage.root))
    }

    /// Those of `rows` that have, or with `NOT` lack, an equal among `others`.
    pub fn matching(&self, rows: &str, not: &str, others: &str) -> String {
        let hash = row_hash(&self.columns());
        format!("SELECT * FROM ({rows}) WHERE {hash} {not} IN (SELECT {hash} FROM ({others}))")
    }

    /// Those of `rows` that are current. `None` if the table has no versions.
    pub fn still_current(&self, rows: &str) -> Option<String> {
        let root = &self.lineage.root;
        let members =
            column_members(self.lineage.root_table(), self.lineage.versioning(root)?.identity);
        let (current, near) =
            (self.lineage.current_rows(root), is_in_by_index(&members, &format!("({rows})")));
        Some(self.matching(rows, "", &format!("SELECT * FROM ({current}) WHERE {near}")))
    }
}

/// The doubts as they bear on one target.
pub(crate) struct TargetLayers<'a> {
    pub layers: &'a Layers<'a>,
    pub target: &'a TableName,
    /// The doubts whose rows this target's views still refuse.
    pub refused: Vec<usize>,
    /// Whether the first doubt is about to be retracted, and so is surely not missing yet.
    pub retracts: bool,
}

impl TargetLayers<'_> {
    /// Takes the rows that the views refuse out of some rows of the root.
    pub fn accepted(&self, rows: String) -> String {
        match self.layers.rows(&self.refused) {
            Some(refused) => self.layers.matching(&rows, "NOT", &refused),
            None => rows,
        }
    }

    /// What these doubts' rows make in the target.
    pub fn arriving(&self, doubts: &[usize]) -> Option<String> {
        self.arriving_as(doubts, Some)
    }

    /// `versions` picks among the superseded rows.
    fn arriving_as(
        &self,
        doubts: &[usize],
        versions: impl Fn(String) -> Option<String>,
    ) -> Option<String> {
        let Layers { lineage, doubts: all, .. } = self.layers;
        let open = doubts.iter().filter(|at| !self.refused.contains(at));
        let (superseded, sent): (Vec<_>, Vec<_>) =
            open.partition(|at| all[**at].kind == DoubtKind::Superseded);
        let superseded =
            self.layers.rows(&superseded).and_then(versions).map(|rows| self.accepted(rows));
        let sent =
            self.layers.rows(&sent).and_then(|rows| lineage.arriving(self.target, &rows, false));
        union(
            sent.into_iter()
                .chain(superseded.and_then(|rows| lineage.arriving(self.target, &rows, true))),
        )
    }

    /// The rows that the target may lack, and those that it may count needlessly. Unless `in_detail`,
    /// each side has one layer.
    pub fn sides(&self, in_detail: bool) -> (Vec<String>, Vec<String>) {
        let singles = if in_detail { SINGLE_LAYERS_MAX } else { 0 };
        let cut = |doubts: &[usize], singles: usize| {
            let (first, rest) = doubts.split_at(singles.min(doubts.len()));
            Vec::from_iter(first.chunks(1).chain([rest]).map(<[usize]>::to_vec))
        };
        // A retraction whose correction was not stored has left a current row out.
        let mut missing =
            self.layers.of_kind(&[DoubtKind::Sent, DoubtKind::Refused, DoubtKind::Superseded]);
        missing.retain(|at| *at > 0 || !self.retracts);
        let missing = cut(&missing, singles).into_iter();
        let missing = missing.filter_map(|doubts| {
            self.arriving_as(&doubts, |rows| self.layers.still_current(&rows))
        });
        let mut extra =
            cut(&self.layers.of_kind(&[DoubtKind::Superseded]), singles.saturating_sub(1));
        extra.extend(cut(&self.layers.of_kind(&[DoubtKind::Resent]), singles.min(1)));
        // The table's only copy may have been lost, and the view's have survived.
        extra.extend(
            self.layers.of_kind(&[DoubtKind::Sent]).chunks(1).take(in_detail.into()).map(Vec::from),
        );
        (missing.collect(), extra.iter().filter_map(|doubts| self.arriving(doubts)).collect())
    }
}
