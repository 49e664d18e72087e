//! The control file: which segments must exist, what is released, and how far the log is synced.
//!
//! It is only ever overwritten in place, so that a release needs no free space.

use crate::disk::{File, Folder};
use crate::error::Error;
use crate::preamble::Magic;
use crate::{Seq, preamble};

pub const NAME: &str = "control";
const DRAFT_NAME: &str = "control.new";
const STATE_MAGIC: Magic = b"weirctl";
const MARK_MAGIC: Magic = b"weirend";
/// Each part has a page to itself, so that a torn write harms no other.
const SLOT_OFFSETS: [u64; 2] = [0, 4096];
const MARK_OFFSET: u64 = 8192;
const NO_SEGMENT: u64 = u64::MAX;

/// What sets one journal apart from all others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub id: u64,
    /// Seeds the frame checksums. Unlike the id, it never leaves the directory.
    pub salt: u64,
}

impl Identity {
    pub fn random(folder: &Folder) -> Self {
        Self { id: folder.disk().random(), salt: folder.disk().random() }
    }
}

#[derive(Clone, Copy)]
pub struct State {
    pub identity: Identity,
    pub released: Seq,
    /// The records before this one are known to have been synced. Later ones may have been.
    pub synced: Seq,
    /// The bases of the first and the last segment.
    pub segments: Option<(Seq, Seq)>,
}

impl State {
    fn encode(&self, generation: u64) -> Vec<u8> {
        let (first, last) = self.segments.unwrap_or((NO_SEGMENT, NO_SEGMENT));
        let Identity { id, salt } = self.identity;
        let fields = [id, salt, generation, self.released, self.synced, first, last];
        preamble::encode(STATE_MAGIC, &fields)
    }

    fn encode_mark(&self) -> Vec<u8> {
        preamble::encode(MARK_MAGIC, &[self.identity.id, self.synced])
    }
}

pub struct Control {
    file: File,
    state: State,
    generation: u64,
    /// The slot whose content is synced. The next update must leave it alone.
    safe_slot: usize,
}

impl Control {
    /// Puts a new control file in place, atomically.
    pub fn install(folder: &Folder, state: State) -> Result<(), Error> {
        let mut content = Vec::new();
        for offset in SLOT_OFFSETS {
            content.resize(offset as usize, 0);
            content.extend(state.encode(0));
        }
        content.resize(MARK_OFFSET as usize, 0);
        content.extend(state.encode_mark());
        let file = folder.create(DRAFT_NAME)?;
        file.write(0, &content)?;
        file.sync()?;
        folder.rename(DRAFT_NAME, NAME)?;
        folder.sync()
    }

    /// Reads the newest valid state, and changes nothing.
    pub fn load(folder: &Folder) -> Result<Self, Error> {
        let file = folder.open(NAME)?;
        let mut slots = Vec::new();
        for (slot, offset) in SLOT_OFFSETS.into_iter().enumerate() {
            let Some(fields) = preamble::read(&file, offset, STATE_MAGIC)? else { continue };
            let [id, salt, generation, released, synced, first, last] = fields;
            let segments = (first != NO_SEGMENT).then_some((first, last));
            let identity = Identity { id, salt };
            slots.push((generation, slot, State { identity, released, synced, segments }));
        }
        let Some((generation, safe_slot, mut state)) = slots.into_iter().max_by_key(|slot| slot.0)
        else {
            return Err(Error::damaged(&file.path, 0, "neither copy of the state is readable"));
        };
        if let Some([id, synced]) = preamble::read(&file, MARK_OFFSET, MARK_MAGIC)?
            && id == state.identity.id
        {
            state.synced = state.synced.max(synced);
        }
        Ok(Self { file, state, generation, safe_slot })
    }

    /// Makes the loaded state durable. It is written again because, after a failed sync, the
    /// kernel can show bytes that it will never store.
    pub fn settle(&self) -> Result<(), Error> {
        let offset = SLOT_OFFSETS[self.safe_slot];
        self.file.copy(offset..offset + preamble::bytes(7), &self.file)?;
        self.file.sync()
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Replaces the state durably. If the disk is full, the old one stands.
    pub fn store(&mut self, state: State) -> Result<(), Error> {
        let bytes = state.encode(self.generation + 1);
        let (old_slot, new_slot) = (self.safe_slot, 1 - self.safe_slot);
        self.file.write(SLOT_OFFSETS[new_slot], &bytes)?;
        self.file.sync()?;
        (self.state, self.generation, self.safe_slot) = (state, self.generation + 1, new_slot);
        // With a second copy, damage to one slot does not bring released records back.
        self.write_if_room(SLOT_OFFSETS[old_slot], &bytes)
    }

    /// Writes the commit mark, without a sync of its own.
    pub fn mark(&mut self, synced: Seq) -> Result<(), Error> {
        self.state.synced = synced;
        self.write_if_room(MARK_OFFSET, &self.state.encode_mark())
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync()
    }

    /// For redundant bytes, which a full copy-on-write file system may refuse even in place.
    fn write_if_room(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        match self.file.write(offset, bytes) {
            Err(error) if error.is_no_space() => Ok(()),
            written => written,
        }
    }
}
