//! How a table is to be delivered, and what of that outlasts the process: a pause, and the key
//! under which rows were acknowledged. `proto/records.md` specifies the files.
//!
//! After a crash or a lost reply, journaled rows may be in the table already, which only a lookup
//! can tell. So when a key stops being enforced, it stays in force for the rows that came under it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use weir_columns::{DecodeError, Put};
use weir_journal::{Disk, Seq};

use crate::atomic_files::AtomicFiles;
use crate::entry::up_to_version;
use crate::policy::{DeliveryMode, KeyPolicy, Policy, Upsert};

const VERSION: u8 = 1;
/// Of the note of a key with `on_conflict`.
const UPSERT_VERSION: u8 = 2;
const PAUSED: &str = "paused";
const KEY: &str = "key";

#[derive(Clone, Debug, PartialEq, Eq)]
struct KeyNote {
    columns: Vec<String>,
    version: Option<String>,
    ignore: Vec<String>,
    upsert: Option<Upsert>,
    /// The first record that came after the key's time, once that has ended.
    until: Option<Seq>,
}

impl KeyNote {
    fn encode(&self) -> Vec<u8> {
        let mut out = vec![if self.upsert.is_some() { UPSERT_VERSION } else { VERSION }];
        out.put_u64(self.until.unwrap_or(Seq::MAX));
        for names in [&self.columns[..], self.version.as_slice(), &self.ignore] {
            out.put_size(names.len());
            names.iter().for_each(|name| out.put_string(name));
        }
        if let Some(Upsert { merges, deleted, tombstone_ttl }) = &self.upsert {
            out.push((*merges).into());
            out.put_string(deleted.as_deref().unwrap_or_default());
            out.put_u64(tombstone_ttl.as_secs());
        }
        out
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (format, mut input) = up_to_version(bytes, UPSERT_VERSION)?;
        let until = Some(input.u64()?).filter(|until| *until != Seq::MAX);
        let mut names = || -> Result<Vec<String>, DecodeError> {
            (0..input.size()?).map(|_| Ok(input.text()?.to_owned())).collect()
        };
        let (columns, version, ignore) = (names()?, names()?.pop(), names()?);
        let mut upsert = None;
        if format == UPSERT_VERSION {
            upsert = Some(Upsert {
                merges: input.u8()? != 0,
                deleted: Some(input.text()?.to_owned()).filter(|name| !name.is_empty()),
                tombstone_ttl: Duration::from_secs(input.u64()?),
            });
        }
        Ok(Self { columns, version, ignore, upsert, until })
    }
}

pub(crate) struct PersistedState {
    files: AtomicFiles,
    note: Option<KeyNote>,
    /// What the disk holds, unless a write has failed.
    saved: Option<Option<KeyNote>>,
}

impl PersistedState {
    /// `end` is one past the journal's last record. Also returns whether the table is paused.
    pub fn open(disk: Arc<dyn Disk>, end: Seq) -> io::Result<(Self, bool)> {
        let (names, files) = (disk.list()?, AtomicFiles(disk));
        let has = |name| names.iter().any(|known| known == name);
        let unreadable = |error| io::Error::other(format!("{}: {error}", files.0.path(KEY)));
        let saved = match has(KEY) {
            true => Some(KeyNote::decode(&files.get(KEY)?).map_err(unreadable)?),
            false => None,
        };
        // A journal that was salvaged or deleted counts its records anew.
        let note =
            saved.clone().map(|note| KeyNote { until: note.until.map(|at| at.min(end)), ..note });
        Ok((Self { files, note, saved: Some(saved) }, has(PAUSED)))
    }

    /// Says that `policy` holds from the record `end` on.
    pub fn follow(&mut self, policy: &Policy, end: Seq) {
        let meaning = |upsert: &Upsert| (upsert.merges, upsert.deleted.clone());
        // Under another rule, a partial row or a delete would be stored as if it were a whole row.
        let outlasts = self.note.as_ref().is_some_and(|note| {
            let rule = note.upsert.as_ref().map(meaning);
            rule.is_some() && (note.until.is_some() || rule != policy.upsert().map(meaning))
        });
        if let (DeliveryMode::Enforce(key), false) = (&policy.mode, outlasts) {
            let KeyPolicy { columns, version, ignore, upsert, .. } = key.clone();
            self.note = Some(KeyNote { columns, version, ignore, upsert, until: None });
        } else if let Some(note) = &mut self.note {
            note.until.get_or_insert(end);
        }
    }

    /// The key that is no longer enforced, and the record before which it still counts. It has no
    /// filter any more, so every row is looked up.
    pub fn former_key(&self) -> Option<(KeyPolicy, Seq)> {
        let note = self.note.as_ref().filter(|note| note.until.is_some())?;
        let KeyNote { columns, version, ignore, upsert, until } = note.clone();
        let (time, time_unit, horizon) = (None, None, Duration::ZERO);
        let (verify_all, mirror_bytes) = (true, 0);
        let key = KeyPolicy {
            lookup: None,
            columns,
            time,
            time_unit,
            horizon,
            verify_all,
            version,
            ignore,
            append_views: true,
            upsert,
            mirror_bytes,
        };
        Some((key, until?))
    }

    /// Does nothing if the key that ended at `until` has made way for another.
    pub fn forget_former_key(&mut self, until: Seq) {
        self.note.take_if(|note| note.until == Some(until));
    }

    pub fn is_saved(&self) -> bool {
        self.saved.as_ref() == Some(&self.note)
    }

    pub fn save(&mut self) -> io::Result<()> {
        if !self.is_saved() {
            self.saved = None;
            match &self.note {
                Some(note) => self.files.put(KEY, &note.encode())?,
                None => self.files.remove(KEY)?,
            }
            self.saved = Some(self.note.clone());
        }
        Ok(())
    }

    pub fn save_pause(&self, paused: bool) -> io::Result<()> {
        if paused { self.files.put(PAUSED, &[VERSION]) } else { self.files.remove(PAUSED) }
    }
}

#[cfg(test)]
mod tests {
    use weir_journal::MemoryDisk;

    use super::*;
    use crate::testing::{assert_fixture, fixture, fixture_v2};

    #[test]
    fn the_fixture_of_version_2_is_a_key_that_merges() {
        let (deleted, tombstone_ttl) = (Some("gone".into()), Duration::from_secs(600));
        let upsert = Some(Upsert { merges: true, deleted, tombstone_ttl });
        let note = KeyNote {
            columns: vec!["id".into()],
            version: None,
            ignore: vec![],
            upsert,
            until: None,
        };
        assert_fixture("key", &note.encode());
        assert_eq!(KeyNote::decode(&fixture_v2("key")).unwrap(), note);
    }

    #[test]
    fn the_fixtures_are_a_pause_and_a_key_that_ended() {
        let disk = Arc::new(MemoryDisk::new(0));
        let (mut persisted, paused) = PersistedState::open(disk.clone(), 0).unwrap();
        let (columns, version) = (vec!["day".into(), "id".into()], Some("ver".into()));
        persisted.note =
            Some(KeyNote { columns, version, ignore: vec![], upsert: None, until: Some(12) });
        persisted.save().unwrap();
        persisted.save_pause(!paused).unwrap();
        disk.crash();
        let files = [KEY, PAUSED];
        assert_eq!(files.map(|name| persisted.files.get(name).unwrap()), files.map(fixture));
        let (again, paused) = PersistedState::open(disk.clone(), 20).unwrap();
        assert_eq!((again.note, paused), (persisted.note, true));
        assert_eq!(PersistedState::open(disk, 5).unwrap().0.former_key().unwrap().1, 5);
    }
}
