//! Received bytes: in memory while they are few and there is room, and else in a nameless file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_catalog::Refusal;
use weir_catalog::authorization::Spooled;
use weir_wire::Code;

use super::{Budget, Reservation};

const MEMORY_BYTES_MAX: usize = 4 << 20;
const FULL_DISK_WAIT: Duration = Duration::from_secs(5);

pub struct Spool {
    budget: Arc<Budget>,
    place: Place,
    len: usize,
}

enum Place {
    Memory(Vec<u8>, Reservation),
    /// An unlinked file, which the system removes with its descriptor, also after a crash.
    Disk(File),
}

impl Spool {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let place = Place::Memory(Vec::new(), budget.empty_for_received());
        Self { budget: budget.clone(), place, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// After an error the content is undefined.
    pub async fn push(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.len += bytes.len();
        if let Place::Memory(held, reservation) = &mut self.place
            && self.len <= MEMORY_BYTES_MAX
            && reservation.try_grow(self.len)
        {
            held.extend_from_slice(bytes);
            return Ok(());
        }
        let room = timeout(FULL_DISK_WAIT, self.budget.disk_reserve.wait()).await;
        let room = room.map_err(|_| io::Error::from(io::ErrorKind::StorageFull));
        room.and_then(|()| block_in_place(|| self.write(bytes))).map_err(Self::failure)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.place {
            Place::Disk(file) => file.write_all(bytes),
            Place::Memory(held, _) => {
                let mut file = tempfile::tempfile_in(&self.budget.directory)?;
                file.write_all(held)?;
                file.write_all(bytes)?;
                self.place = Place::Disk(file);
                Ok(())
            }
        }
    }

    /// At most `bytes_max` from `start` on.
    pub fn slice(&self, start: usize, bytes_max: usize) -> io::Result<Cow<'_, [u8]>> {
        let count = bytes_max.min(self.len - start);
        match &self.place {
            Place::Memory(held, _) => Ok(held[start..][..count].into()),
            Place::Disk(file) => {
                let mut bytes = vec![0; count];
                file.read_exact_at(&mut bytes, start as u64).map(|()| bytes.into())
            }
        }
    }

    pub fn reader(&self) -> impl Read + Send + '_ {
        Reader { spool: self, at: 0 }
    }

    /// Clients retry this code, as they do for a full journal.
    pub fn failure(error: io::Error) -> Refusal {
        Refusal::new(Code::TOO_MANY_PARTS, format!("the request cannot be kept on disk: {error}"))
    }
}

impl Spooled for Spool {
    fn bytes(&self) -> usize {
        self.len
    }

    fn slice(&self, start: usize, bytes_max: usize) -> io::Result<Cow<'_, [u8]>> {
        Spool::slice(self, start, bytes_max)
    }
}

struct Reader<'a> {
    spool: &'a Spool,
    at: usize,
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = match &self.spool.place {
            Place::Memory(held, _) => (&held[self.at..]).read(out)?,
            Place::Disk(file) => file.read_at(out, self.at as u64)?,
        };
        self.at += count;
        Ok(count)
    }
}
