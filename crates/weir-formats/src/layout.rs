//! What the decoders know of an INSERT's columns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use weir_columns::{Column, DataType, Field};

use crate::format::Family;
use crate::key_order::KeyOrder;
use crate::scalar::Zone;
use crate::shape::Shape;

const NARROW_ROW_BYTES_MAX: usize = 512;

/// What a column gets in a row that gives it no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    /// The column has no DEFAULT.
    TypeDefault,
    /// The DEFAULT's value, as one row of the column's type.
    Constant(Column),
    /// A DEFAULT that is evaluated later. See [`crate::Rows::deferred`].
    Deferred,
}

/// The columns of an INSERT, in its order. Build it once and share it.
#[derive(Debug)]
pub struct Layout {
    fields: Arc<[Field]>,
    positions: HashMap<Box<[u8]>, usize>,
    pub(crate) key_order: KeyOrder,
    pub(crate) fills: Vec<Fill>,
    pub(crate) shapes: Vec<Shape>,
    /// The sum of the names' lengths.
    pub(crate) name_bytes: usize,
    /// The sum of the shapes' `cell_bytes`.
    pub(crate) row_bytes: usize,
    /// The columns that hold a `LowCardinality` anywhere.
    pub(crate) with_dictionaries: Vec<usize>,
    /// Groups of array columns, such as `n.a` and `n.b`, whose lengths must agree in each row.
    pub(crate) nested: Vec<Vec<usize>>,
    /// If a column has an opaque type inside, the only families that can be decoded.
    pub(crate) families: Option<&'static [Family]>,
    pub(crate) server_zone_name: String,
    pub(crate) server_zone: Zone,
    pub(crate) key: Vec<KeyColumn>,
    /// For each column, whether it may be left out where no row names it. Empty if none may.
    pub(crate) optional: Vec<bool>,
    /// For each column, whether an omitted cell is reported and not filled. Empty if none is.
    pub(crate) reported: Vec<bool>,
}

#[derive(Debug)]
pub(crate) struct KeyColumn {
    pub name: String,
    /// `None` if the INSERT does not list it.
    pub at: Option<usize>,
    pub is_version: bool,
}

impl Layout {
    /// An unknown `server_zone` makes only the cells that need it unsure.
    ///
    /// # Panics
    /// Unless there is one fill for each field, and each constant has one row.
    pub fn new(fields: Arc<[Field]>, fills: Vec<Fill>, server_zone: &str) -> Self {
        assert_eq!(fields.len(), fills.len());
        assert!(fills.iter().all(|fill| !matches!(fill, Fill::Constant(row) if row.len() != 1)));
        let shapes: Vec<_> = fields.iter().map(|field| Shape::new(&field.data_type)).collect();
        Self {
            positions: fields.iter().map(|field| field.name.as_bytes().into()).zip(0..).collect(),
            key_order: KeyOrder::new(&fields),
            fills,
            name_bytes: fields.iter().map(|field| field.name.len()).sum(),
            row_bytes: shapes.iter().map(|shape| shape.cell_bytes).sum(),
            shapes,
            with_dictionaries: (0..fields.len())
                .filter(|at| has_dictionary(&fields[*at].data_type))
                .collect(),
            nested: nested_groups(&fields),
            families: crate::opaque::families(&fields),
            server_zone_name: server_zone.to_owned(),
            server_zone: Zone::named(server_zone),
            key: Vec::new(),
            optional: Vec::new(),
            reported: Vec::new(),
            fields,
        }
    }

    /// Has the decoders report rows whose fields miss these columns.
    pub fn set_key(&mut self, columns: &[String], version: Option<&String>) {
        let column = |name: &String| KeyColumn {
            name: name.clone(),
            at: self.position(name.as_bytes()),
            is_version: !columns.contains(name),
        };
        self.key = columns.iter().chain(version).map(column).collect();
    }

    /// If the layout is wide, lets the decoders leave out columns that no row names, and that the
    /// server would fill with the same values. The first one stays, since it counts the rows.
    pub fn allow_leaving_out(&mut self, required: &[String]) {
        let is_optional = |at: usize| {
            let (name, has_default) = (&self.fields[at].name, self.fills[at] != Fill::TypeDefault);
            at > 0
                && (has_default || self.shapes[at].default_is_zero)
                && !required.contains(name)
                // A member of a Nested structure that is left out takes its siblings' lengths.
                && !(name.contains('.') && matches!(self.fields[at].data_type, DataType::Array(_)))
        };
        if self.row_bytes > NARROW_ROW_BYTES_MAX {
            self.optional = (0..self.fields.len()).map(is_optional).collect();
        }
    }

    /// Has the decoders list the omitted cells of some columns in [`crate::Rows::deferred`], and no
    /// others: a cell that asks for its DEFAULT gets it.
    pub fn report_omissions(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.reported = self.fields.iter().map(|field| is_meant(&field.name)).collect();
    }

    pub fn reports_omissions(&self, at: usize) -> bool {
        self.reported.get(at) == Some(&true)
    }

    pub fn is_optional(&self, at: usize) -> bool {
        self.optional.get(at) == Some(&true)
    }

    pub fn has_opaque(&self) -> bool {
        self.families.is_some()
    }

    pub fn server_zone(&self) -> &str {
        &self.server_zone_name
    }

    pub fn fields(&self) -> &Arc<[Field]> {
        &self.fields
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.positions.get(name).copied()
    }
}

fn has_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::LowCardinality(_))
        || data_type.children().iter().any(has_dictionary)
}

fn nested_groups(fields: &[Field]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, field) in fields.iter().enumerate() {
        if let (DataType::Array(_), Some((table, _))) =
            (&field.data_type, field.name.split_once('.'))
        {
            groups.entry(table).or_default().push(at);
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}
