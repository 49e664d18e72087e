//! A column's type, prepared for decoding: zones are resolved and enum names indexed.

use weir_columns::{Column, DataType};

use crate::scalar::{Plain, Scalar};

#[derive(Debug)]
pub(crate) struct Shape {
    pub data_type: DataType,
    pub kind: Kind,
    pub plain: Plain,
    /// A scalar that is not `Nullable`, and of which any bytes are a value.
    pub is_raw: bool,
    /// Whether there is a `Variant`, `Dynamic`, `JSON` or state inside, which `kind` does not show.
    pub has_opaque: bool,
    /// The memory that a cell takes, apart from its string bytes and array items.
    pub cell_bytes: usize,
    /// Whether the type's default is all zero bytes. In most places where the server makes up a
    /// value it writes zeros, even into an enum that has no such member.
    pub default_is_zero: bool,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Scalar(Scalar),
    Nullable(Box<Shape>),
    Array(Box<Shape>),
    /// Holds the entry, a tuple of key and value.
    Map(Box<Shape>),
    Tuple {
        names: Vec<String>,
        items: Vec<Shape>,
    },
}

impl Shape {
    pub fn new(data_type: &DataType) -> Self {
        let data_type = data_type.plain();
        let boxed = |inner| Box::new(Self::new(inner));
        let kind = match data_type {
            DataType::Nullable(inner) => Kind::Nullable(boxed(inner)),
            DataType::Array(item) => Kind::Array(boxed(item)),
            DataType::Map(entry) => Kind::Map(boxed(entry)),
            DataType::Tuple { names, items } => {
                Kind::Tuple { names: names.clone(), items: items.iter().map(Self::new).collect() }
            }
            scalar => Kind::Scalar(Scalar::new(scalar)),
        };
        let cell_bytes = match &kind {
            Kind::Nullable(inner) => 1 + inner.cell_bytes,
            Kind::Tuple { items, .. } => items.iter().map(|item| item.cell_bytes).sum(),
            _ => data_type.width().unwrap_or(size_of::<usize>()),
        };
        let default_is_zero = match (&kind, data_type) {
            (Kind::Tuple { items, .. }, _) => items.iter().all(|item| item.default_is_zero),
            (_, DataType::Enum { values, .. }) => matches!(values[..], [(_, 0), ..]),
            (_, other) => !other.has_state(),
        };
        let is_raw = matches!(&kind, Kind::Scalar(scalar) if scalar.admits_all());
        let plain = match &kind {
            Kind::Scalar(scalar) => Plain::of(scalar),
            Kind::Nullable(inner) => inner.plain,
            _ => Plain::Other,
        };
        let (has_opaque, data_type) = (data_type.has_opaque(), data_type.clone());
        Self { data_type, kind, plain, is_raw, has_opaque, cell_bytes, default_is_zero }
    }

    pub fn is_nullable(&self) -> bool {
        matches!(self.kind, Kind::Nullable(_))
    }

    pub fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::Tuple { items, .. } => items,
            _ => &[],
        }
    }

    /// The scalar that this is, under any `Nullable`.
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Scalar(scalar) => Some(scalar),
            Kind::Nullable(inner) => inner.scalar(),
            _ => None,
        }
    }

    /// Begins a cell that is not NULL, and returns the place for its value.
    #[inline]
    pub fn begin<'a>(&'a self, column: &'a mut Column) -> Place<'a> {
        match (&self.kind, column) {
            (Kind::Scalar(scalar), column) => Place::Scalar(scalar, column),
            (Kind::Nullable(inner), Column::Nullable { nulls, values }) => {
                nulls.push(0);
                inner.begin(values)
            }
            (Kind::Array(item), Column::Array { ends, items }) => {
                Place::Array(List { item, items, ends })
            }
            (Kind::Map(item), Column::Array { ends, items }) => {
                Place::Map(List { item, items, ends })
            }
            (Kind::Tuple { names, items }, Column::Tuple(columns)) => {
                Place::Tuple { names, items, columns }
            }
            _ => unreachable!("a column is made from the type of its shape"),
        }
    }
}

/// A shape paired with its column, ready for one value.
pub(crate) enum Place<'a> {
    Scalar(&'a Scalar, &'a mut Column),
    Array(List<'a>),
    Map(List<'a>),
    Tuple { names: &'a [String], items: &'a [Shape], columns: &'a mut [Column] },
}

/// An array or map that is being filled.
pub(crate) struct List<'a> {
    pub item: &'a Shape,
    pub items: &'a mut Column,
    ends: &'a mut Vec<usize>,
}

impl List<'_> {
    /// The places for the key and the value of a map's next entry.
    pub fn entry(&mut self) -> [(&Shape, &mut Column); 2] {
        match (self.item.items(), &mut *self.items) {
            ([key, value], Column::Tuple(columns)) => {
                let (keys, values) = columns.split_at_mut(1);
                [(key, &mut keys[0]), (value, &mut values[0])]
            }
            _ => unreachable!("a map's entry is a pair"),
        }
    }

    pub fn end(self) {
        self.ends.push(self.items.len());
    }
}
