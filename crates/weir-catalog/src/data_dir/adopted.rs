//! `adopted/<journal id>/`, each of which is laid out as a data directory with one table.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use weir_journal::Directory;
use weir_upstream::TableName;

use super::DataDir;

pub(super) const ADOPTED: &str = "adopted";
pub(super) const SUPERSEDED: &str = "superseded";
/// Of a directory that is being made or deleted.
const UNFINISHED: &str = "tmp";

impl DataDir {
    pub(crate) fn adopted(&self, journal_id: u64) -> Self {
        Self(self.0.join(ADOPTED).join(format!("{journal_id:016x}")))
    }

    /// Each with its journal's id.
    pub fn adoptions(&self) -> io::Result<Vec<(u64, Self)>> {
        self.numbered(ADOPTED)
    }

    pub(crate) fn remove_unfinished(&self) -> io::Result<()> {
        let is_unfinished = |path: &&PathBuf| path.extension().is_some_and(|end| end == UNFINISHED);
        self.entries(ADOPTED)?.iter().filter(is_unfinished).try_for_each(fs::remove_dir_all)
    }

    /// An empty directory, which [`Self::finish_adoption`] puts in place.
    pub(crate) fn begin_adoption(&self, journal_id: u64) -> io::Result<Self> {
        let draft = self.unfinished(journal_id)?;
        Directory::create(&draft.join("tables"))?;
        Ok(Self(draft))
    }

    pub(crate) fn finish_adoption(&self, journal_id: u64, draft: Self) -> io::Result<()> {
        move_durably(&draft.0, &self.adopted(journal_id).0)
    }

    /// Deletes a table's directory or an adoption, or keeps it where only an operator will look.
    pub(crate) fn discard(&self, path: &Path, journal_id: u64, keeps: bool) -> io::Result<()> {
        if keeps {
            let kept = self.0.join(SUPERSEDED).join(format!("{journal_id:016x}"));
            tracing::error!(
                "Redis lost confirmed writes before this journal was adopted. Its held rows and dead \
                 letters may be in {} alone",
                kept.display()
            );
            return move_durably(path, &kept);
        }
        // Moved away first, since a half-deleted log would look damaged.
        let trash = self.unfinished(journal_id)?;
        move_durably(path, &trash)?;
        fs::remove_dir_all(trash)
    }

    /// The table of an adoption.
    pub(crate) fn sole_table(&self) -> io::Result<TableName> {
        let lacking = || io::Error::other(format!("{} holds no table", self.0.display()));
        self.tables()?.pop().ok_or_else(lacking)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// A path at which there is nothing.
    fn unfinished(&self, journal_id: u64) -> io::Result<PathBuf> {
        let path = self.adopted(journal_id).0.with_extension(UNFINISHED);
        if path.try_exists()? {
            fs::remove_dir_all(&path)?;
        }
        Ok(path)
    }
}

fn move_durably(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(Directory::create).transpose()?;
    fs::rename(from, to)?;
    let mut parents = [to, from].into_iter().filter_map(Path::parent);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}
