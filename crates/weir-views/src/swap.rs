//! Replaces some groups of a report: builds their partition anew in a spare table, and swaps it in.
//!
//! Readers see the old partition or the new one. No view fires on a swap. The lock keeps weir's own
//! INSERTs away, and anybody else's show in the partition's block numbers.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_formats::sql::clauses::Engine;
use weir_upstream::{Error, TableInfo, TableName, has_row_policy, number, quote_text};
use weir_wire::{Code, Exception};

use crate::groups::{Filter, Groups, Target};
use crate::lock::Lock;
use crate::server::{Server, parts_of};
use crate::sql::{External, stored_columns};

/// A replica that takes longer to swap a partition is left to catch up.
const SWAP_TIME_MAX: Duration = Duration::from_secs(30);

/// The state of each of a table's partitions, by id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks(BTreeMap<String, Mark>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Mark {
    first_block: u64,
    last_block: u64,
    /// The highest number that an INSERT or a mutation has left on a part.
    version: u64,
    bytes: u64,
}

impl Marks {
    pub async fn read(server: &Server, table: &TableName) -> Result<Self, Error> {
        let figures = [
            "partition_id",
            "min(min_block_number)",
            "max(max_block_number)",
            "max(greatest(max_block_number, data_version))",
            "sum(bytes_on_disk)",
        ];
        let from = format!(
            "FROM system.parts WHERE {} AND active GROUP BY partition_id",
            table.condition("table")
        );
        let mark = |[id, first, last, version, bytes]: [String; 5]| {
            let (first_block, last_block) = (number(&first)?, number(&last)?);
            Ok((
                id,
                Mark {
                    first_block,
                    last_block,
                    version: number(&version)?,
                    bytes: number(&bytes)?,
                },
            ))
        };
        let rows = server.texts(figures, &from, &External::new()).await?;
        rows.into_iter().map(mark).collect::<Result<_, Error>>().map(Self)
    }

    pub fn has(&self, partition: &str) -> bool {
        self.0.contains_key(partition)
    }

    /// Merges change nothing here.
    pub fn differs_in(&self, later: &Self, partition: &str) -> bool {
        let version = |marks: &Self| marks.0.get(partition).map(|mark| mark.version);
        version(self) != version(later)
    }

    /// The partitions that have been written since.
    pub fn written<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a String> {
        later.0.keys().filter(|id| self.differs_in(later, id))
    }
}

const WRITTEN: &str = "is being written around weir";
const MUTATED: &str = "has an unfinished mutation";

pub(crate) fn is_contended(error: &Error) -> bool {
    matches!(error, Error::NotNow(reason) if reason.ends_with(WRITTEN) || reason.ends_with(MUTATED))
}

/// Somebody else has written to a partition since it was read.
pub(crate) fn overtaken(table: &TableName) -> Error {
    Error::NotNow(format!("{table} {WRITTEN}"))
}

/// The statement that makes an empty table whose parts fit `table`.
pub(crate) async fn create_like(
    server: &Server,
    name: &TableName,
    (original, table): (&TableName, &TableInfo),
    with_ttl: bool,
) -> Result<(String, bool), Error> {
    // Only a `Replicated` database gives a new table a path in Keeper, and creates it everywhere.
    let from = format!("FROM system.databases WHERE name = {}", quote_text(&name.database));
    let is_replicated = table.is_replicated()
        && server.number("engine = 'Replicated'", &from, &External::new()).await? == 1;
    let Engine { arguments, keys, ttl, settings } = Engine::parse(&table.engine_full);
    let sql = format!(
        "CREATE TABLE {} AS {} ENGINE = {}{}({}) {keys} {} {settings}",
        name.quoted(),
        original.quoted(),
        if is_replicated { "Replicated" } else { "" },
        table.family(),
        arguments.join(", "),
        if with_ttl { &ttl } else { "" },
    );
    Ok((sql, is_replicated))
}

/// The `ALTER` action that makes a partition the same as that of `from`, which may lack it.
pub(crate) async fn replacement(
    server: &Server,
    partition: &str,
    from: &TableName,
) -> Result<String, Error> {
    let id = quote_text(partition);
    let parts = format!("FROM {} AND partition_id = {id}", parts_of(from));
    Ok(match server.number("count()", &parts, &External::new()).await? {
        0 => format!("DROP PARTITION ID {id}"),
        _ => format!("REPLACE PARTITION ID {id} FROM {}", from.quoted()),
    })
}

/// A table like the target, which exists only under the lock, or after a crash.
pub(crate) struct Spare<'a> {
    pub target: &'a Target<'a>,
    pub server: &'a Server,
    pub lock: &'a Lock,
    pub name: TableName,
    is_replicated: bool,
}

impl<'a> Spare<'a> {
    pub async fn create(
        target: &'a Target<'a>,
        server: &'a Server,
        lock: &'a Lock,
    ) -> Result<Self, Error> {
        if has_row_policy(&mut *server.session().await?, target.name).await? {
            let message = format!("a row policy hides rows of {} from weir's account", target.name);
            return Err(Exception::new(Code::NOT_IMPLEMENTED, message).into());
        } else if server.unfinished_mutations(target.name).await? > 0 {
            return Err(Error::NotNow(format!("{} {MUTATED}", target.name)));
        }
        let name = target.lineage.spare(target.name);
        let (create, is_replicated) =
            create_like(server, &name, (target.name, target.table), true).await?;
        let spare = Self { target, server, lock, name, is_replicated };
        match spare.execute(&create).await {
            Err(error) if error.code() == Some(Code::TABLE_ALREADY_EXISTS) => {
                spare.remove().await?;
                spare.execute(&create).await?;
            }
            created => created?,
        }
        Ok(spare)
    }

    async fn execute(&self, sql: &str) -> Result<(), Error> {
        self.lock.execute(self.server, sql, &[], &External::new()).await
    }

    pub async fn remove(&self) -> Result<(), Error> {
        let sql = format!("DROP TABLE IF EXISTS {} SYNC", self.name.quoted());
        self.lock
            .execute(self.server, &sql, &[("max_table_size_to_drop", "0")], &External::new())
            .await
    }

    pub async fn clear(&self, partition: &str) -> Result<(), Error> {
        let sql = format!(
            "ALTER TABLE {} DROP PARTITION ID {}",
            self.name.quoted(),
            quote_text(partition)
        );
        let settings = [("max_partition_size_to_drop", "0"), ("alter_sync", "1")];
        self.lock.execute(self.server, &sql, &settings, &External::new()).await
    }

    /// Adds those of `rows` that pass the filter.
    pub async fn fill(&self, rows: &str, filter: &Filter, tables: &External) -> Result<(), Error> {
        let columns = stored_columns(self.target.table);
        let sql = format!(
            "INSERT INTO {} ({columns}) SELECT {columns} FROM ({rows}) WHERE {}",
            self.name.quoted(),
            filter.condition
        );
        // The parts must outlive this replica, since they become the only copy of the partition.
        let status = match self.is_replicated {
            true => Some(self.server.session().await?.replica_status(self.target.name).await?),
            false => None,
        };
        let quorum = if status.is_some_and(|status| status.total > 1) { "2" } else { "0" };
        let settings = [("insert_quorum", quorum), ("insert_quorum_timeout", "30000")];
        self.lock.execute(self.server, &sql, &settings, &filter.tables_with(tables)).await
    }

    /// Adds all of a partition's rows that are in none of `groups`.
    pub async fn copy_others(&self, partition: &str, groups: &Groups) -> Result<(), Error> {
        let target = self.target;
        let rows = format!(
            "{} WHERE _partition_id = {}",
            target.rows_in(target.name),
            quote_text(partition)
        );
        self.fill(&rows, &target.outside(groups), &External::new()).await
    }

    /// Swaps the partition in, unless it has changed since `marks`. Returns whether the block
    /// numbers leave room for an INSERT between the last look and the swap.
    pub async fn swap(&self, partition: &str, marks: &Marks) -> Result<bool, Error> {
        let target = self.target;
        let action = replacement(self.server, partition, &self.name).await?;
        // The server itself refuses the statement if a part has come at the last moment.
        let before = self.look(partition, marks).await?;
        let bytes = before.bytes.max(1).to_string();
        let server = Server { limit: SWAP_TIME_MAX, ..self.server.clone() };
        let sql = format!("ALTER TABLE {} {action}", target.name.quoted());
        let opened =
            self.lock.open(&server, &sql, &[("max_partition_size_to_drop", &bytes)]).await?;
        self.look(partition, marks).await?;
        match opened.commit(&External::new()).await.map_err(|error| (error.code(), error)) {
            Err((Some(Code::TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT), _)) => {
                return Err(overtaken(target.name));
            }
            // A replica that is down swaps when it returns.
            Ok(()) | Err((Some(Code::UNFINISHED), _)) => {}
            Err((_, error)) => return Err(error),
        }
        self.server.catch_up(target.name, target.table).await?;
        // A replicated swap takes one number for itself.
        let expected = before.last_block + 1 + u64::from(target.table.is_replicated());
        let after = Marks::read(self.server, target.name).await?;
        Ok(after.0.get(partition).is_none_or(|mark| mark.first_block > expected))
    }

    async fn look(&self, partition: &str, marks: &Marks) -> Result<Mark, Error> {
        let Target { name, table, .. } = self.target;
        self.server.catch_up(name, table).await?;
        let now = Marks::read(self.server, name).await?;
        match marks.differs_in(&now, partition) {
            true => Err(overtaken(name)),
            false => Ok(now.0.get(partition).copied().unwrap_or_default()),
        }
    }
}

impl Target<'_> {
    /// Waits until the replica has all parts of the target and of what it is recomputed from.
    pub async fn catch_up(&self, server: &Server) -> Result<(), Error> {
        for name in self.lineage.inputs(self.name).into_iter().chain([self.name]) {
            server.catch_up(name, &self.lineage.tables[name]).await?;
        }
        Ok(())
    }
}
