//! What makes a data directory one instance of a fleet: its id, and the pauses that it has carried
//! out. `proto/records.md` specifies the file.

use std::io;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_fleet::{Fleet, FleetOptions, Pauses};

use crate::data_dir::{DataDir, INSTANCE};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    id: String,
    pauses: Pauses,
}

pub struct Membership {
    pub fleet: Arc<Fleet>,
    data: DataDir,
    pauses: Mutex<Pauses>,
}

impl Membership {
    pub fn open(data: DataDir, options: &FleetOptions) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot read the file `instance` in {}", data.path().display());
        let found = data.read_file(INSTANCE).with_context(unreadable)?;
        let found = found.map(|bytes| serde_json::from_slice::<Stored>(&bytes));
        let found = found.transpose().with_context(unreadable)?;
        let is_new = found.is_none();
        let Stored { version, id, pauses } = found.unwrap_or_else(|| {
            let id = format!("{:016x}", fastrand::u64(..));
            Stored { version: VERSION, id, pauses: Pauses::default() }
        });
        ensure!(version == VERSION, "{}: it has version {version}", unreadable());
        let membership =
            Self { fleet: Arc::new(Fleet::new(options, &id)?), data, pauses: pauses.into() };
        // A full disk must not keep weir from delivering what it has.
        if let Some(Err(error)) = is_new.then(|| membership.save(Pauses::default())) {
            tracing::warn!("this instance will have another id after a restart: {error}");
        }
        Ok(membership)
    }

    pub fn pauses(&self) -> Pauses {
        self.pauses.lock().clone()
    }

    /// Call once they are carried out. It blocks.
    pub fn save(&self, pauses: Pauses) -> io::Result<()> {
        self.pauses.lock().clone_from(&pauses);
        let stored = Stored { version: VERSION, id: self.fleet.id.clone(), pauses };
        self.data.write_file(INSTANCE, &serde_json::to_vec(&stored)?)
    }
}
