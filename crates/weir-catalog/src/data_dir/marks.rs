//! What the data directory says of itself: whose it is, and whether all is paused.
//! `proto/records.md` specifies the files.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, ensure};
use weir_config::Config;
use weir_journal::{Directory, Disk};

use super::adopted::{ADOPTED, SUPERSEDED};
use super::{DataDir, SHARDS};

const DISCARD: &str = "discard";
pub(crate) const INSTANCE: &str = "instance";
pub(crate) const ROUTES: &str = "routes";
const PAUSED: &str = "paused";
const REAL: &str = "real";
const VERSION: u8 = 1;
/// All that a directory of weir's alone may hold.
const OWN_NAMES: [&str; 11] = [
    "tables",
    "trash",
    ADOPTED,
    SUPERSEDED,
    SHARDS,
    INSTANCE,
    ROUTES,
    DISCARD,
    PAUSED,
    REAL,
    "lost+found",
];
/// Ends the name of a file that is being written.
const DRAFT: &str = ".new";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Real,
    Discard,
}

impl Purpose {
    pub fn of(config: &Config) -> Self {
        if config.discard { Self::Discard } else { Self::Real }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Real => REAL,
            Self::Discard => DISCARD,
        }
    }

    pub fn other_user(self) -> &'static str {
        match self {
            Self::Real => "a run with --discard",
            Self::Discard => "a real run",
        }
    }
}

impl DataDir {
    /// A run with `--discard` would throw real rows away, and a real run would store a load test's.
    pub fn check_purpose(&self, purpose: Purpose) -> anyhow::Result<()> {
        let path = self.0.display();
        let marked = self.purpose().with_context(|| format!("cannot read {path}"))?;
        ensure!(
            marked.is_none_or(|marked| marked == purpose),
            "the data directory {path} belongs to {}: give another --data-dir",
            purpose.other_user()
        );
        Ok(())
    }

    fn purpose(&self) -> io::Result<Option<Purpose>> {
        if self.has(DISCARD)? {
            return Ok(Some(Purpose::Discard));
        }
        Ok((self.has(REAL)? || !self.tables()?.is_empty()).then_some(Purpose::Real))
    }

    /// A directory with tables counts as a real run's anyway, so a full disk need not stop one.
    pub fn mark_purpose(&self, purpose: Purpose) -> anyhow::Result<()> {
        match self.mark(purpose.name(), true) {
            Err(_) if purpose == Purpose::Real => Ok(()),
            marked => marked.with_context(|| format!("cannot write to {}", self.0.display())),
        }
    }

    pub fn is_paused(&self) -> io::Result<bool> {
        self.has(PAUSED)
    }

    pub fn mark_paused(&self, paused: bool) -> io::Result<()> {
        self.mark(PAUSED, paused)
    }

    /// What [`Self::write_file`] wrote last.
    pub(crate) fn read_file(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.has(name)?.then(|| fs::read(self.0.join(name))).transpose()
    }

    pub(crate) fn write_file(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let (directory, draft) = (Directory::create(&self.0)?, format!("{name}{DRAFT}"));
        let file = directory.create(&draft)?;
        file.write_at(0, content)?;
        file.sync()?;
        directory.rename(&draft, name)?;
        directory.sync()
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        self.0.join(name).try_exists()
    }

    /// A mark counts by its name, so one that a crash has left empty counts too.
    fn mark(&self, name: &str, present: bool) -> io::Result<()> {
        let directory = Directory::create(&self.0)?;
        match (self.has(name)?, present) {
            (false, true) => {
                let file = directory.create(name)?;
                file.write_at(0, &[VERSION])?;
                file.sync()?;
            }
            (true, false) => directory.remove(name)?,
            _ => {}
        }
        directory.sync()
    }

    /// Takes others' rights off what a restore or a volume's mount has opened up. A directory that
    /// also holds other things, as `/tmp` does, keeps its own mode.
    pub(super) fn make_private(&self) -> io::Result<()> {
        let names = Directory::create(&self.0)?.list()?;
        let own = |name: &&String| OWN_NAMES.contains(&name.trim_end_matches(DRAFT));
        for name in names.iter().filter(own).filter(|name| *name != "lost+found") {
            close_all(&self.0.join(name))?;
        }
        if names.iter().all(|name| own(&name)) {
            // This fails if another user owns the mount point. Everything inside is private by now.
            let _ = fs::set_permissions(&self.0, Permissions::from_mode(0o700));
        }
        Ok(())
    }
}

fn close_all(path: &Path) -> io::Result<()> {
    let about = fs::symlink_metadata(path)?;
    if !about.is_symlink() && about.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(path, Permissions::from_mode(about.permissions().mode() & 0o700))?;
    }
    if about.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| close_all(&entry?.path()))?;
    }
    Ok(())
}
