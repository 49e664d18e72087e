//! Columns that the input does not name, and fields that name no column.

use super::Builder;
use crate::resemblance::resembles;
use crate::unsure::UnsureCause;

/// Columns that no row names are filled in up to this many bytes a row, so that INSERTs which
/// differ in a few fields still share a block.
const FILLED_BYTES_MAX: usize = 256;
const SKIPPED_NAMES_MAX: usize = 64;
const SKIPPED_NAME_BYTES_MAX: usize = 256;

impl Builder<'_> {
    /// Call before the first value of a column. An optional one gets its cells for the earlier rows
    /// only now.
    #[inline]
    pub fn name_column(&mut self, at: usize) -> Result<(), UnsureCause> {
        if self.is_held(at) { Ok(()) } else { self.hold(at) }
    }

    /// Whether every row has a cell in this column.
    #[inline]
    pub fn is_held(&self, at: usize) -> bool {
        self.pending.get(at) != Some(&true)
    }

    #[inline(never)]
    fn hold(&mut self, at: usize) -> Result<(), UnsureCause> {
        let cell_bytes = self.layout.shapes[at].cell_bytes;
        // One cell more covers the row that has begun.
        let spent = self.context.spend((self.row + 1).saturating_mul(cell_bytes));
        if let Err(doubt) = spent.and_then(|()| (0..self.row).try_for_each(|_| self.absent(at))) {
            self.rows.block.columns[at].truncate(0);
            self.rows.deferred[at].clear();
            return Err(doubt);
        }
        self.pending[at] = false;
        self.row_bytes += cell_bytes;
        Ok(())
    }

    /// Fills in the columns that no row has named if they take little, and else leaves them out.
    pub(super) fn fill_few_unnamed(&mut self) {
        if !self.pending.is_empty() && self.layout.row_bytes - self.row_bytes <= FILLED_BYTES_MAX {
            // A column that cannot be filled in stays out, which stores the same values.
            for at in 0..self.pending.len() {
                let _ = self.name_column(at);
            }
        }
    }

    pub(super) fn remove_unnamed(&mut self) {
        if !self.pending.contains(&true) {
            return;
        }
        let (block, deferred) =
            (std::mem::take(&mut self.rows.block), std::mem::take(&mut self.rows.deferred));
        let columns = block.fields.iter().zip(block.columns).zip(deferred).zip(&self.pending);
        let (columns, deferred): (Vec<_>, _) = (columns.filter(|(_, pending)| !**pending))
            .map(|(((field, column), deferred), _)| ((field.clone(), column), deferred))
            .unzip();
        (self.rows.block, self.rows.deferred) = (columns.into_iter().collect(), deferred);
    }

    /// Notes a field that matches no column, if the server would skip it.
    pub fn skip_field(&mut self, name: &[u8]) -> Result<(), UnsureCause> {
        self.column = None;
        UnsureCause::UnknownField.unless(self.settings.skip_unknown_fields)?;
        if !self.settings.names_match_case {
            let mut fields = self.layout.fields().iter();
            let alike = fields.any(|field| field.name.as_bytes().eq_ignore_ascii_case(name));
            UnsureCause::FieldCase.unless(!alike)?;
        }
        let skipped = &mut self.rows.skipped;
        let key = &self.layout.key;
        let is_like_key =
            || key.iter().any(|column| resembles(&String::from_utf8_lossy(name), &column.name));
        if skipped.len() < SKIPPED_NAMES_MAX
            || (skipped.len() < 2 * SKIPPED_NAMES_MAX && is_like_key())
        {
            let name = String::from_utf8_lossy(&name[..name.len().min(SKIPPED_NAME_BYTES_MAX)]);
            if !skipped.iter().any(|known| *known == name) {
                skipped.push(name.into_owned());
            }
        }
        Ok(())
    }

    /// Call for a row that has a field which matches no column.
    pub fn note_missed_keys(&mut self, is_absent: impl Fn(usize) -> bool) {
        let mut lacks_key = true;
        for key in &self.layout.key {
            let is_missed = key.at.is_none_or(&is_absent);
            lacks_key &= is_missed || key.is_version;
            if is_missed && !self.rows.missed_keys.contains(&key.name) {
                self.rows.missed_keys.push(key.name.clone());
            }
        }
        self.rows.lacks_key |= lacks_key && !self.layout.key.is_empty();
    }
}
