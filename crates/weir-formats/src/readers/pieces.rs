//! Decodes data that is too large to hold at once.

use super::progress::Progress;
use super::{check_settings, read};
use crate::builder::Builder;
use crate::format::Format;
use crate::layout::Layout;
use crate::rows::Rows;
use crate::settings::Settings;
use crate::unsure::{Unsure, UnsureCause};

/// No reader looks this far ahead of where it stands, unless it then reports a cut.
const LOOKAHEAD_BYTES: usize = 32;

/// Gives the rows of [`crate::decode`], a piece at a time.
pub struct Pieces<'a> {
    format: Format,
    layout: &'a Layout,
    settings: &'a Settings,
    progress: Progress,
    rows_before: usize,
}

impl<'a> Pieces<'a> {
    pub fn new(format: Format, layout: &'a Layout, settings: &'a Settings) -> Self {
        Self { format, layout, settings, progress: Progress::default(), rows_before: 0 }
    }

    /// Decodes whole rows, or whole Native blocks, from the front of `data`, and returns them with
    /// the number of bytes that they took. The next call's `data` starts after those bytes.
    ///
    /// `is_last` says that `data` reaches the end of the body, which is decoded once such a call
    /// has taken all of its `data`. Any other call may take nothing, and then needs a longer piece.
    /// The rows take at most `bytes_max` of memory, plus the bytes of their strings.
    pub fn next(
        &mut self,
        data: &[u8],
        is_last: bool,
        bytes_max: usize,
    ) -> Result<(Rows, usize), Unsure> {
        check_settings(self.format, self.settings)?;
        let progress = &mut self.progress;
        (progress.is_last, progress.after_rows, progress.unread) =
            (is_last, data.len(), data.len());
        let mut rows = Builder::new(self.layout, self.settings, bytes_max);
        let read = read(self.format, data, progress, &mut rows);
        let (unread, outcome) = match read {
            Ok(()) if is_last => (0, read),
            Err(UnsureCause::TooLarge) if rows.row() == 0 => (0, read),
            Ok(()) | Err(UnsureCause::TooLarge) => (progress.after_rows, Ok(())),
            Err(doubt)
                if !is_last && (doubt == UnsureCause::Cut || progress.unread < LOOKAHEAD_BYTES) =>
            {
                (progress.after_rows, Ok(()))
            }
            Err(_) => (0, read),
        };
        rows.drop_unfinished();
        let rows = rows.finish(outcome, self.rows_before)?;
        self.rows_before += rows.block.rows();
        progress.has_begun = self.rows_before > 0;
        Ok((rows, data.len() - unread))
    }
}
