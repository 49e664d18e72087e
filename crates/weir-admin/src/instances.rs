//! The instances of `/status`.

use weir_catalog::TableHandle;
use weir_status::{HeldTable, Instance, Table};

use crate::reporter::Reporter;
use crate::snapshot;

impl Reporter {
    /// Empty without Redis.
    pub(crate) fn id(&self) -> &str {
        self.membership.as_ref().map_or("", |membership| &membership.fleet.id)
    }

    /// This one, and then the others by name. It blocks.
    pub(crate) fn instances(&self) -> Vec<Instance> {
        let Some(membership) = &self.membership else { return Vec::new() };
        let view = membership.fleet.view();
        let mut all = Vec::from_iter(view.peers.iter().map(|peer| peer.instance.clone()));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.insert(0, self.instance());
        all
    }

    /// It blocks.
    pub(crate) fn instance(&self) -> Instance {
        let handles = self.tables.every_journal();
        let tables = handles.iter().map(|handle| self.held_table(handle));
        let is_notable = |table: &HeldTable| {
            table.books.received > 0 || table.holds_anything() || !table.troubles.is_empty()
        };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Instance {
            id: self.id().into(),
            name: format!("{host}:{}", self.admin_port.get().copied().unwrap_or(0)),
            version: env!("CARGO_PKG_VERSION").into(),
            started_ms: self.started_ms,
            ready: self.is_ready(),
            tables: tables.filter(is_notable).collect(),
            ..Instance::default()
        }
    }

    fn held_table(&self, handle: &TableHandle) -> HeldTable {
        let Table {
            name,
            shard,
            paused,
            books,
            backlog,
            dead_letters,
            view_gaps,
            kafka,
            troubles,
            ..
        } = snapshot::table(self, handle);
        let (adopted, in_redis) = (handle.is_adopted, handle.table.tenure().is_some());
        HeldTable {
            name,
            shard,
            adopted,
            in_redis,
            receiving: handle.receiving.is_reported(),
            paused,
            books,
            backlog,
            dead_letters,
            view_gaps,
            kafka,
            troubles,
        }
    }
}
