//! Reads the stored rows of a step's keys, once the replicas agree on them.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_columns::{Block, DataType, Field};
use weir_upstream::{Current, Lookup, Pinned, Survey, TableInfo};

use super::changes::{Keys, key_block};
use super::images::{Images, RowRef};
use crate::context::{Context, blocking, same_types};
use crate::fault::{Cause, Fault};
use crate::keyed::keys::Scheme;
use crate::plan::indexed;

/// How many keys are looked up before the size of a stored row is known.
const FIRST_KEYS: usize = 1024;
const POLL_MIN: Duration = Duration::from_millis(5);

/// Waits until every replica has fetched all parts and carried out all mutations.
pub(super) async fn await_replicas(
    context: &Context,
    pinned: &Pinned,
    survey: &mut Survey,
    patience: Duration,
) -> Result<(), Fault> {
    let (started, name) = (Instant::now(), context.name());
    let mut has_fetched = vec![pinned.status.is_none(); survey.sessions().len()];
    loop {
        let mut all = Vec::new();
        for (session, has_fetched) in survey.sessions().iter_mut().zip(&mut has_fetched) {
            if !*has_fetched {
                let status = session.replica_status(name).await?;
                *has_fetched = !status.read_only && status.to_fetch == 0;
            }
            all.push((session.server().to_owned(), session.mutations(name).await?, *has_fetched));
        }
        let latest = all.iter().map(|(_, mutations, _)| mutations.latest).max().unwrap_or(0);
        let behind = all.into_iter().find_map(|(server, mutations, has_fetched)| match () {
            () if !mutations.failure.is_empty() => {
                Some(format!("a mutation fails on {server}: {}", mutations.failure))
            }
            () if mutations.unfinished > 0 || mutations.latest < latest => {
                Some(format!("{server} has yet to finish a mutation"))
            }
            () => (!has_fetched).then(|| format!("{server} is read-only, or has parts to fetch")),
        });
        match behind {
            None => return Ok(()),
            Some(why) if started.elapsed() >= patience => {
                return Err(Fault::passing(format!("changes of stored keys wait: {why}"))
                    .of(Cause::Replicas));
            }
            Some(_) => sleep(POLL_MIN.max(started.elapsed() / 8)).await,
        }
    }
}

/// Reads for one step on the pinned replica.
pub(super) struct Reader<'a> {
    pub context: &'a Context,
    pub pinned: &'a mut Pinned,
    pub scheme: &'a Scheme,
    /// What a stored row takes, as far as that is known.
    pub row_bytes: &'a mut Option<usize>,
}

impl Reader<'_> {
    /// Stops when the rows take `bytes_max`, and leaves the other keys to a later step.
    pub async fn read(
        &mut self,
        images: &mut Images<'_>,
        keys: &mut Keys,
        bytes_max: usize,
    ) -> Result<(), Fault> {
        let (mut done, mut bytes) = (0, 0);
        while done < keys.all.len() && bytes < bytes_max {
            let count =
                self.row_bytes.map_or(FIRST_KEYS, |each| (bytes_max - bytes).div_ceil(each));
            let end = keys.all.len().min(done.saturating_add(count));
            let wanted = blocking(|| key_block(self.scheme, images, keys.all[done..end].iter()));
            let current = self.read_some(images, keys, wanted).await?;
            if current.rows() > 0 {
                *self.row_bytes = Some((current.byte_size() / current.rows()).max(1));
            }
            (done, bytes) = (end, bytes + current.byte_size());
            blocking(|| self.note_current(images, keys, current))?;
        }
        keys.all.truncate(done);
        Ok(())
    }

    /// Notes where the keys have rows, and returns the current ones.
    async fn read_some(
        &mut self,
        images: &Images<'_>,
        keys: &mut Keys,
        wanted: Block,
    ) -> Result<Block, Fault> {
        let (carried, is_replacing) = (images.carried_fields()?, images.table.is_replacing());
        let mut columns = if is_replacing { self.scheme.fields.clone() } else { carried.clone() };
        let (name, type_name) = ("_partition_id".into(), "String".into());
        columns.push(Field { name, type_name, data_type: DataType::String });
        let mut lookup = Lookup { columns, ..of_keys(images.table, wanted) };
        let mut found = self.look_up(&lookup).await?;
        let (own, partitions) =
            (self.scheme.keys(&found)?, found.columns.pop().expect("it was asked for"));
        for row in 0..partitions.len() {
            let id = String::from_utf8_lossy(partitions.scalar(row).unwrap_or_default());
            let key = keys.get(own.of(row)).ok_or(Fault::passing("a lookup gave another key"))?;
            key.partitions.push(id.into_owned());
        }
        if is_replacing {
            (lookup.columns, lookup.current) = (carried.clone(), Current::Final);
            found = if partitions.is_empty() {
                Block::new(carried.clone())
            } else {
                self.look_up(&lookup).await?
            };
        }
        Ok(Block { fields: carried.into(), columns: found.columns })
    }

    async fn look_up(&mut self, lookup: &Lookup) -> Result<Block, Fault> {
        self.context.metrics.lookups.inc();
        let found = self.pinned.session.lookup(self.context.name(), lookup).await?;
        match same_types(&found, &Block::new(lookup.columns.clone())) {
            true => Ok(found),
            false => Err(Fault::passing("the table's columns are changing")),
        }
    }

    /// A table that was filled without weir may have several rows for a key.
    fn note_current(
        &self,
        images: &mut Images<'_>,
        keys: &mut Keys,
        current: Block,
    ) -> Result<(), Fault> {
        let own = self.scheme.keys(&current)?;
        let source = images.add(Cow::Owned(current), &Default::default());
        for (row, version) in images.versions(source)?.into_iter().enumerate() {
            let Some(key) = keys.get(own.of(row)) else { continue };
            if key.current.as_ref().is_none_or(|(_, other)| *other <= version) {
                key.current = Some((RowRef { source, row }, version));
            }
        }
        Ok(())
    }
}

/// Asks which of the keys have rows.
pub(super) fn of_keys(table: &TableInfo, keys: Block) -> Lookup {
    let indexed = indexed(table, &Vec::from_iter(keys.fields.iter().map(|field| &*field.name)));
    Lookup { columns: keys.fields.to_vec(), keys, indexed, current: Current::Any }
}
