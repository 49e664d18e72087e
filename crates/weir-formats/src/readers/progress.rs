//! How far a reader has come in one piece of the data, and what it must know in the next.

use super::order::Order;
use crate::builder::Builder;
use crate::unsure::UnsureCause;

#[derive(Default)]
pub(super) struct Progress {
    /// Nothing follows this piece.
    pub is_last: bool,
    /// An earlier piece gave a row, and with it all that comes before the first.
    pub has_begun: bool,
    /// The bytes of the piece that follow its last whole row.
    pub after_rows: usize,
    /// The bytes of the piece that follow the place where the reader stopped.
    pub unread: usize,
    pub order: Order,
    /// Values: after an expression, the server reads that column's literals by other rules too.
    pub has_expression: Vec<bool>,
    /// JSONEachRow: the objects stand in one array.
    pub in_array: bool,
}

impl Progress {
    pub fn whole() -> Self {
        Self { is_last: true, ..Self::default() }
    }

    /// Rows are whole only once a byte is seen after them and their separator. Until then a number
    /// may have more digits, and a line end another half.
    #[inline]
    pub fn end_rows(
        &mut self,
        count: usize,
        unread: usize,
        rows: &mut Builder<'_>,
    ) -> Result<(), UnsureCause> {
        UnsureCause::Cut.unless(self.is_last || unread > 0)?;
        self.after_rows = unread;
        rows.end_rows(count);
        Ok(())
    }
}
