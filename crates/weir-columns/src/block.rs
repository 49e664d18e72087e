//! Named columns of equal length.

use std::sync::Arc;

use crate::column::Column;
use crate::type_name::TypeError;
use crate::types::DataType;

/// A column's name and type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// The type as the server spells it.
    pub type_name: String,
    pub data_type: DataType,
}

impl Field {
    pub fn new(name: &str, type_name: &str) -> Result<Self, TypeError> {
        let data_type = type_name.parse()?;
        Ok(Self { name: name.to_owned(), type_name: type_name.to_owned(), data_type })
    }
}

/// One column for each field, all of one length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub fields: Arc<[Field]>,
    pub columns: Vec<Column>,
}

impl Block {
    /// A block with no rows.
    pub fn new(fields: impl Into<Arc<[Field]>>) -> Self {
        let fields = fields.into();
        let columns = fields.iter().map(|field| Column::new(&field.data_type)).collect();
        Self { fields, columns }
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    pub fn byte_size(&self) -> usize {
        self.columns.iter().map(Column::byte_size).sum()
    }

    /// The bytes of the longest `String` in any column, at any depth.
    pub fn longest_string(&self) -> usize {
        self.columns.iter().map(Column::longest_string).max().unwrap_or(0)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub fn column(&self, name: &str) -> Option<(&Field, &Column)> {
        self.position(name).map(|at| (&self.fields[at], &self.columns[at]))
    }

    /// A block of these rows, in this order.
    pub fn take(&self, rows: &[usize]) -> Self {
        let mut taken = Self::new(self.fields.clone());
        taken.extend_from(self, rows);
        taken
    }

    /// Adds all rows of a block with the same fields.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.columns.len(), other.columns.len());
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, from)| column.append(from));
    }

    /// Adds `rows` of a block with the same fields.
    pub fn extend_from(&mut self, other: &Self, rows: &[usize]) {
        assert_eq!(self.columns.len(), other.columns.len());
        for (column, from) in self.columns.iter_mut().zip(&other.columns) {
            column.extend_from(from, rows);
        }
    }
}

impl FromIterator<(Field, Column)> for Block {
    fn from_iter<I: IntoIterator<Item = (Field, Column)>>(columns: I) -> Self {
        let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
        Self { fields: fields.into(), columns }
    }
}
