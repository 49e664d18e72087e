//! The files that name a partition whose views may be wrong, and no rows. `proto/records.md`
//! specifies them.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use crate::atomic_files::AtomicFiles;
use crate::rare_files::RareFiles;

/// Version 1 wrote these before each send.
const INTENT: &str = ".doubt";
const MARKER: &str = ".gap";
/// Stands for a block whose partitions weir cannot work out.
pub const ANY_PARTITION: &str = "*";
/// Stands for the views of a `Null` table that store no keys, and so cannot be compared with any.
pub const SIDE_VIEWS: &str = "(views of the Null table)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Marker {
    /// As `system.parts` spells it.
    pub partition: String,
    /// Since when, and why, it takes an operator. Without this, the views may only lack rows.
    pub raised: Option<(u64, String)>,
}

impl Marker {
    fn encode(&self) -> String {
        match &self.raised {
            None => format!("1\n{}\n", self.partition),
            Some((since_ms, reason)) => {
                format!("2\n{since_ms}\n{}\n{}\n", reason.replace('\n', " "), self.partition)
            }
        }
    }

    /// A damaged marker stands for any partition.
    fn decode(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let read = || {
            let (version, mut rest) = text.strip_suffix('\n')?.split_once('\n')?;
            let mut raised = None;
            if version == "2" {
                let mut lines = rest.splitn(3, '\n');
                raised = Some((lines.next()?.parse().ok()?, lines.next()?.to_owned()));
                rest = lines.next()?;
            }
            Some(Self { partition: rest.to_owned(), raised })
        };
        read().unwrap_or(Self { partition: ANY_PARTITION.into(), raised: None })
    }
}

#[derive(Clone)]
pub(crate) struct Markers {
    directory: AtomicFiles,
    rare: RareFiles,
}

impl Markers {
    pub fn new(directory: AtomicFiles) -> Self {
        Self { directory, rare: RareFiles::default() }
    }

    /// An intent of version 1 may belong to an INSERT that ended between the table and a view.
    pub fn adopt_intents(&self) -> io::Result<()> {
        let rename = |stem: &String| {
            self.directory.rename(&format!("{stem}{INTENT}"), &format!("{stem}{MARKER}"))
        };
        self.rare.add(|| self.directory.list(INTENT)?.iter().try_for_each(rename))
    }

    /// Each with its file, in the order of the partitions.
    fn files(&self) -> io::Result<Vec<(Marker, String)>> {
        let mut markers = Vec::new();
        for file in self.directory.list(MARKER)?.into_iter().map(|stem| stem + MARKER) {
            match self.directory.get(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                content => markers.push((Marker::decode(&content?), file)),
            }
        }
        markers.sort_by(|(a, _), (b, _)| a.partition.cmp(&b.partition));
        Ok(markers)
    }

    pub fn list(&self) -> io::Result<Vec<Marker>> {
        Ok(self.rare.list(|| self.files())?.into_iter().map(|(marker, _)| marker).collect())
    }

    /// A marker that was raised stays as it is.
    pub fn add(&self, marker: &Marker) -> io::Result<()> {
        let file = format!("{:016x}{MARKER}", xxh3_64(marker.partition.as_bytes()));
        match self.directory.get(&file).map(|content| Marker::decode(&content)) {
            Ok(Marker { raised: Some(_), .. }) => Ok(()),
            _ => self.rare.add(|| self.directory.put(&file, marker.encode().as_bytes())),
        }
    }

    pub fn remove(&self, is_meant: impl Fn(&str) -> bool) -> io::Result<()> {
        let mut meant = self.files()?.into_iter().filter(|(marker, _)| is_meant(&marker.partition));
        meant.try_for_each(|(_, file)| self.directory.remove(&file))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_journal::MemoryDisk;

    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, fixture};

    fn marker(partition: &str, raised: Option<(u64, String)>) -> Marker {
        Marker { partition: partition.into(), raised }
    }

    #[test]
    fn an_intent_and_a_gap_of_version_1_both_become_markers() {
        let markers = Markers::new(AtomicFiles(Arc::new(MemoryDisk::new(0))));
        for name in ["3ef43b62c9b53e51.doubt", "a15a978eb4561bfd.gap"] {
            markers.directory.put(name, &fixture(name)).unwrap();
        }
        markers.adopt_intents().unwrap();
        assert_eq!(markers.list().unwrap(), [marker("202701", None), marker("202702", None)]);
    }

    #[test]
    fn a_raised_marker_keeps_its_reason() {
        let markers = Markers::new(AtomicFiles(Arc::new(MemoryDisk::new(0))));
        let raised = marker("202701", Some((NOW_MS, "d.v has a join".into())));
        for added in [marker("202701", None), raised.clone(), marker("202701", None)] {
            markers.add(&added).unwrap();
        }
        assert_eq!(markers.list().unwrap(), [raised]);
        assert_fixture(
            "a15a978eb4561bfd.gap",
            &markers.directory.get("a15a978eb4561bfd.gap").unwrap(),
        );
    }
}
