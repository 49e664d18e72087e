//! A disk in memory that fails on request, the same way for the same seed.

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::memory_state::{Inode, InodeId, Tree};
use super::{Disk, DiskFile};

/// A simulated directory. Clones share it.
///
/// A journal opened before [`crash`](Self::crash) or [`kill`](Self::kill) is dead afterwards: all
/// its disk calls fail, so it cannot disturb its successor.
#[derive(Clone)]
pub struct MemoryDisk {
    state: Arc<Mutex<State>>,
    /// Set in the handles of a journal, which work only while that process lives.
    process: Option<u64>,
}

struct State {
    tree: Tree,
    rng: Rng,
    process: u64,
    capacity_bytes: Option<u64>,
    changes_left: Option<u64>,
    fail_next_sync: bool,
}

impl MemoryDisk {
    pub fn new(seed: u64) -> Self {
        let state = State {
            tree: Tree::default(),
            rng: Rng::with_seed(seed),
            process: 0,
            capacity_bytes: None,
            changes_left: None,
            fail_next_sync: false,
        };
        Self { state: Arc::new(Mutex::new(state)), process: None }
    }

    /// Cuts the power: each unsynced write is kept, lost or torn, and each unsynced directory
    /// operation is kept or lost, whatever their order.
    pub fn crash(&self) {
        let state = &mut *self.state();
        state.end_process();
        state.tree.crash(&mut state.rng);
    }

    /// Ends the process only: unsynced changes stay visible, and stay unsynced.
    pub fn kill(&self) {
        self.state().end_process();
    }

    /// Allows this many more writes, syncs and directory operations. All further ones fail until
    /// `crash` or `kill`, which is how to crash in the middle of a journal call.
    pub fn halt_after(&self, changes: u64) {
        self.state().changes_left = Some(changes);
    }

    /// Limits the total size of the files. A write that would pass it is cut short with ENOSPC.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state().capacity_bytes = bytes;
    }

    /// Fails this process's next sync. Its writes stay readable, but may never reach the disk.
    pub fn fail_next_sync(&self) {
        self.state().fail_next_sync = true;
    }

    /// The total size of the files.
    pub fn used_bytes(&self) -> u64 {
        self.state().tree.used_bytes()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn to_read(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state();
        if self.process.is_some_and(|process| process != state.process) {
            return Err(io::Error::other("the simulated process has ended"));
        }
        Ok(state)
    }

    fn to_change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.to_read()?;
        if let Some(left) = &mut state.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the disk has halted"))?;
        }
        Ok(state)
    }

    fn file(&self, inode: InodeId) -> Box<dyn DiskFile> {
        Box::new(MemoryFile { disk: self.clone(), inode })
    }
}

impl State {
    fn end_process(&mut self) {
        self.process += 1;
        self.changes_left = None;
        self.fail_next_sync = false;
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.map_or(u64::MAX, |all| all.saturating_sub(self.tree.used_bytes()))
    }

    fn find(&self, name: &str) -> io::Result<InodeId> {
        Ok(*self.tree.visible.get(name).ok_or(io::ErrorKind::NotFound)?)
    }

    fn sync_outcome(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.fail_next_sync) {
            return Err(io::Error::other("simulated input/output error"));
        }
        Ok(())
    }
}

impl Disk for MemoryDisk {
    fn acquire(&self) -> io::Result<Arc<dyn Disk>> {
        let process = Some(self.state().process);
        Ok(Arc::new(Self { state: self.state.clone(), process }))
    }

    fn blocks(&self) -> bool {
        false
    }

    fn random(&self) -> u64 {
        self.state().rng.u64(..)
    }

    fn path(&self, name: &str) -> String {
        format!("memory/{name}")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.to_read()?.tree.visible.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.to_change()?;
        if state.free_bytes() == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(self.file(state.tree.create(name)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.file(self.to_read()?.find(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.to_change()?;
        let inode = state.find(from)?;
        state.tree.relink(vec![(from.to_owned(), None), (to.to_owned(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.to_change()?;
        state.find(name)?;
        state.tree.relink(vec![(name.to_owned(), None)]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.to_change()?;
        state.sync_outcome()?;
        state.tree.sync();
        Ok(())
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    inode: InodeId,
}

impl MemoryFile {
    fn inode<'a>(&self, tree: &'a mut Tree) -> io::Result<&'a mut Inode> {
        Ok(tree.inodes.get_mut(&self.inode).ok_or(io::ErrorKind::NotFound)?)
    }
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode(&mut self.disk.to_read()?.tree)?.visible.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut state = self.disk.to_read()?;
        let range = offset as usize..offset as usize + buffer.len();
        let content = &self.inode(&mut state.tree)?.visible;
        buffer.copy_from_slice(content.get(range).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.to_change()?;
        let free_bytes = state.free_bytes();
        let inode = self.inode(&mut state.tree)?;
        let room = free_bytes.saturating_add(inode.visible.len() as u64).saturating_sub(offset);
        let fitting = room.min(bytes.len() as u64) as usize;
        inode.write(offset as usize, &bytes[..fitting]);
        if fitting < bytes.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.inode(&mut self.disk.to_change()?.tree)?.truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.to_change()?;
        let outcome = state.sync_outcome();
        let inode = self.inode(&mut state.tree)?;
        match outcome {
            Ok(()) => inode.sync(),
            Err(_) => inode.fail_sync(&mut state.rng),
        }
        outcome
    }
}
