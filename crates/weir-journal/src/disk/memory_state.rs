//! What a simulated disk holds: each thing as a process sees it, and as a power cut would leave it.

use std::collections::BTreeMap;

use fastrand::Rng;

pub type InodeId = u64;

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Change::Write(offset, bytes) => overwrite(content, *offset, bytes),
            Change::Truncate(size) => content.resize(*size, 0),
        }
    }

    /// Applies all, nothing or some pieces of the change. Holes read as zeros or as noise.
    fn apply_by_chance(&self, content: &mut Vec<u8>, rng: &mut Rng) {
        match (rng.u8(..3), self) {
            (0, _) => {}
            (1, Change::Write(offset, bytes)) => {
                let noise = if rng.bool() { rng.u8(..) } else { 0 };
                let piece_bytes = rng.usize(1..=bytes.len().max(1));
                for (number, piece) in bytes.chunks(piece_bytes).enumerate() {
                    let at = offset + number * piece_bytes;
                    if rng.bool() {
                        content.resize(content.len().max(at), noise);
                        overwrite(content, at, piece);
                    }
                }
            }
            _ => self.apply(content),
        }
    }
}

fn overwrite(content: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    content.resize(content.len().max(end), 0);
    content[offset..end].copy_from_slice(bytes);
}

#[derive(Default)]
pub struct Inode {
    pub visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl Inode {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.change(Change::Write(offset, bytes.to_vec()));
        }
    }

    pub fn truncate(&mut self, size: usize) {
        self.change(Change::Truncate(size));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    /// As on Linux, writes that failed to reach the disk stay readable and count as clean.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(..) => change.apply_by_chance(&mut self.durable, rng),
                Change::Truncate(_) => change.apply(&mut self.durable),
            }
        }
    }

    fn crash(&mut self, rng: &mut Rng) {
        self.unsynced.drain(..).for_each(|change| change.apply_by_chance(&mut self.durable, rng));
        self.visible.clone_from(&self.durable);
    }
}

/// One atomic change of the directory: names, and what each refers to from then on.
type Relink = Vec<(String, Option<InodeId>)>;

fn relink(names: &mut BTreeMap<String, InodeId>, change: &Relink) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

#[derive(Default)]
pub struct Tree {
    pub inodes: BTreeMap<InodeId, Inode>,
    pub visible: BTreeMap<String, InodeId>,
    durable: BTreeMap<String, InodeId>,
    unsynced: Vec<Relink>,
    created: InodeId,
}

impl Tree {
    pub fn create(&mut self, name: &str) -> InodeId {
        self.created += 1;
        self.inodes.insert(self.created, Inode::default());
        self.relink(vec![(name.to_owned(), Some(self.created))]);
        self.created
    }

    pub fn relink(&mut self, change: Relink) {
        relink(&mut self.visible, &change);
        self.unsynced.push(change);
    }

    pub fn used_bytes(&self) -> u64 {
        self.visible.values().map(|id| self.inodes[id].visible.len() as u64).sum()
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.durable.clone_from(&self.visible);
        self.inodes.retain(|id, _| self.visible.values().any(|linked| linked == id));
    }

    pub fn crash(&mut self, rng: &mut Rng) {
        for change in self.unsynced.iter().filter(|_| rng.bool()) {
            relink(&mut self.durable, change);
        }
        self.visible.clone_from(&self.durable);
        self.sync();
        self.inodes.values_mut().for_each(|inode| inode.crash(rng));
    }
}
