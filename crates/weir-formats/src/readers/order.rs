//! Which column each cell of a row fills.

use crate::builder::Builder;
use crate::layout::Layout;
use crate::unsure::UnsureCause;

/// Which column each cell of a row belongs to.
#[derive(Default)]
pub(crate) struct Order {
    /// `None` for a cell that is skipped.
    pub targets: Vec<Option<usize>>,
    /// The columns that get no cell.
    pub absent: Vec<usize>,
}

impl Order {
    pub fn of_layout(layout: &Layout) -> Self {
        Self { targets: (0..layout.shapes.len()).map(Some).collect(), absent: Vec::new() }
    }

    pub fn by_names(
        names: &[impl AsRef<[u8]>],
        rows: &mut Builder<'_>,
    ) -> Result<Self, UnsureCause> {
        UnsureCause::Header.unless(!names.is_empty())?;
        let mut named = vec![false; rows.layout.shapes.len()];
        let mut targets = Vec::with_capacity(names.len());
        for name in names {
            let target = rows.layout.position(name.as_ref());
            match target {
                Some(at) => {
                    UnsureCause::RepeatedField.unless(!std::mem::replace(&mut named[at], true))?
                }
                None => rows.skip_field(name.as_ref())?,
            }
            targets.push(target);
        }
        if targets.contains(&None) {
            rows.note_missed_keys(|at| !named[at]);
        }
        Ok(Self { targets, absent: (0..named.len()).filter(|at| !named[*at]).collect() })
    }

    /// Names the columns that get a cell, and returns those of the others that must be filled.
    pub fn prepare(&self, rows: &mut Builder<'_>) -> Result<Vec<usize>, UnsureCause> {
        self.targets.iter().flatten().try_for_each(|at| rows.name_column(*at))?;
        Ok(self.absent.iter().copied().filter(|at| rows.is_held(*at)).collect())
    }
}
