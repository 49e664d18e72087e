//! Cuts a batch into blocks: one partition each, in the order of the table's sorting key.
//!
//! Both are only optimisations. A key that weir cannot evaluate is left to the server.

mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use weir_columns::{Block, Column, KeyExpr, SortKeys};
use weir_upstream::{ClientContext, TableInfo};

use self::sources::{Fills, Source};
use crate::batch::{Batch, Row};
use crate::conditions::Conditions;

/// The server holds a block in all of the table's columns, however few of them are sent.
const BLANK_BYTES_MAX: usize = 256 << 20;

/// What one INSERT sends.
pub(crate) struct Group {
    pub block: Block,
    pub client: ClientContext,
    /// The batch row behind each row of the block.
    pub rows: Vec<usize>,
    /// For each row, whether it must not reach the table before the row above it.
    pub follows: Vec<bool>,
    /// Equal for the groups of one partition.
    pub partition: Vec<u8>,
    /// No row of this group may reach the table before all rows of earlier waves have.
    pub wave: usize,
}

impl Group {
    /// For each row, a number that it shares with the rows that it must stay in order with.
    pub fn ties(&self) -> Vec<usize> {
        let tie = |count: &mut usize, follows: &bool| {
            *count += usize::from(!follows);
            Some(*count)
        };
        self.follows.iter().scan(0, tie).collect()
    }

    /// The group of these rows of the block, given in ascending order.
    pub fn take(&self, at: &[usize]) -> Self {
        let follows = at.iter().enumerate().map(|(nth, row)| {
            nth > 0 && self.follows[at[nth - 1] + 1..=*row].iter().all(|follows| *follows)
        });
        Self {
            block: self.block.take(at),
            client: self.client.clone(),
            rows: at.iter().map(|row| self.rows[*row]).collect(),
            follows: follows.collect(),
            partition: self.partition.clone(),
            wave: self.wave,
        }
    }
}

/// The rows that send the same columns for the same client, in the order of their acknowledgement.
struct Form<'a> {
    /// With `uncopied`, only the columns that the keys read.
    block: Block,
    /// Where all columns are, if the rows have one shape. They are then copied once, in their
    /// final order.
    uncopied: Option<Vec<Source<'a>>>,
    rows: Vec<usize>,
    partitions: Option<SortKeys>,
    ranks: Option<SortKeys>,
}

/// `batch` must conform to `table`. Rows that agree on the columns `key` keep their order.
pub(crate) fn plan(batch: &Batch, table: &TableInfo, key: &[String], now_ms: u64) -> Vec<Group> {
    let fills = Fills::new(batch, table, now_ms);
    let forms = forms(batch, table, key, &fills);
    let waves = waves(&forms, table, key, batch.rows.len());
    let mut members = BTreeMap::<_, Vec<usize>>::new();
    for (number, form) in forms.iter().enumerate() {
        let place = |at: usize| (waves[form.rows[at]], form.partition(at), number);
        let all = Vec::from_iter(0..form.rows.len());
        for run in all.chunk_by(|a, b| place(*a) == place(*b)) {
            members.entry(place(run[0])).or_default().extend_from_slice(run);
        }
    }
    let combines_rows = table.combines_rows();
    let group = |(wave, partition, number): (usize, &[u8], usize), at: &[usize]| {
        let form = &forms[number];
        let tied = |nth: usize| nth > 0 && form.rank(at[nth - 1]) == form.rank(at[nth]);
        let rows: Vec<_> = at.iter().map(|at| form.rows[*at]).collect();
        let block = match &form.uncopied {
            Some(sources) => gather(sources.iter(), rows.iter().map(|row| &batch.rows[*row])),
            None => form.block.take(at),
        };
        let follows = (0..at.len()).map(|nth| combines_rows && tied(nth)).collect();
        let client = batch.conditions_of(rows[0]).client().clone();
        Group { block, client, rows, follows, partition: partition.to_vec(), wave }
    };
    let (mut groups, rows_max) = (Vec::new(), (BLANK_BYTES_MAX / fills.row_bytes().max(1)).max(1));
    for (place, mut at) in members {
        if let Some(ranks) = &forms[place.2].ranks {
            ranks.sort(&mut at);
        }
        groups.extend(at.chunks(rows_max).map(|at| group(place, at)));
    }
    groups
}

/// The partition key's value, if weir can tell that all rows of the block have the same.
pub(crate) fn sole_partition(table: &TableInfo, block: &Block) -> Option<Vec<u8>> {
    if table.partition_key.is_empty() {
        return Some(Vec::new());
    }
    let keys = KeyExpr::parse(&table.partition_key, &table.time_zone)?.sort_keys(block)?;
    (1..block.rows()).all(|row| keys.of(row) == keys.of(0)).then(|| keys.of(0).to_vec())
}

/// Those of a lookup's columns that lead the sorting key or decide the partition.
pub(crate) fn indexed(table: &TableInfo, columns: &[&str]) -> Vec<String> {
    let parse = |text| KeyExpr::parse(text, &table.time_zone);
    let (sorting, partition) = (parse(&table.sorting_key), parse(&table.partition_key));
    let mut leading: BTreeSet<_> = partition.iter().flat_map(KeyExpr::columns).collect();
    leading.extend(sorting.iter().flat_map(KeyExpr::columns).next());
    let useful = |name: &&str| columns.len() > 1 && columns.contains(name);
    leading.into_iter().filter(useful).map(str::to_owned).collect()
}

impl Form<'_> {
    fn partition(&self, at: usize) -> &[u8] {
        self.partitions.as_ref().map_or(&[], |keys| keys.of(at))
    }

    /// Where the sorting key cannot be evaluated, any two rows may share it.
    fn rank(&self, at: usize) -> &[u8] {
        self.ranks.as_ref().map_or(&[], |keys| keys.of(at))
    }
}

fn forms<'a>(
    batch: &'a Batch,
    table: &TableInfo,
    key: &[String],
    fills: &'a Fills,
) -> Vec<Form<'a>> {
    let [partition, sorting] =
        [&table.partition_key, &table.sorting_key].map(|key| KeyExpr::parse(key, &table.time_zone));
    let form = |block: Block, rows, uncopied| Form {
        partitions: partition.as_ref().and_then(|key| key.sort_keys(&block)),
        ranks: sorting.as_ref().and_then(|key| key.sort_keys(&block)),
        block,
        uncopied,
        rows,
    };
    let mut read: Vec<&str> = key.iter().map(String::as_str).collect();
    read.extend([&partition, &sorting].into_iter().flatten().flat_map(KeyExpr::columns));
    let mut sources = fills.sources(batch, table, &read);
    if let [only] = &sources[..] {
        // A block without columns has no rows, so the first is always among them.
        let is_read = |at: usize| at == 0 || read.contains(&only[at].field.name.as_str());
        let keys = (0..only.len()).filter(|at| is_read(*at)).map(|at| &only[at]);
        let block = gather(keys, batch.rows.iter());
        return vec![form(block, Vec::from_iter(0..batch.rows.len()), sources.pop())];
    }
    merge(batch, &sources).into_iter().map(|(block, rows)| form(block, rows, None)).collect()
}

/// Joins the shapes that send the same columns. Returns each such block with its batch rows.
fn merge(batch: &Batch, sources: &[Vec<Source<'_>>]) -> Vec<(Block, Vec<usize>)> {
    let mut blocks = Vec::<(Block, Vec<usize>)>::new();
    let mut clients = Vec::<ClientContext>::new();
    let number_of = |(sources, conditions): (&Vec<Source<'_>>, &Arc<Conditions>)| {
        let fields: Vec<_> = sources.iter().map(|source| source.field.clone()).collect();
        let is_same =
            |at: &usize| *blocks[*at].0.fields == fields && clients[*at] == *conditions.client();
        (0..blocks.len()).find(is_same).unwrap_or_else(|| {
            blocks.push((Block::new(fields), Vec::new()));
            clients.push(conditions.client().clone());
            blocks.len() - 1
        })
    };
    let numbers: Vec<_> = sources.iter().zip(&batch.conditions).map(number_of).collect();
    let mut first = 0;
    for run in batch.rows.chunk_by(|a, b| a.shape == b.shape) {
        let (block, rows) = &mut blocks[numbers[run[0].shape]];
        let (own, filled): (Vec<_>, Vec<_>) = run.iter().map(|row| (row.index, 0)).unzip();
        for (column, source) in block.columns.iter_mut().zip(&sources[run[0].shape]) {
            column.extend_from(source.column, if source.supplied { &own } else { &filled });
        }
        rows.extend(first..first + run.len());
        first += run.len();
    }
    blocks
}

/// A block of rows that all have the shape of `sources`.
fn gather<'a>(
    sources: impl Iterator<Item = &'a Source<'a>>,
    rows: impl Iterator<Item = &'a Row>,
) -> Block {
    let (own, filled): (Vec<_>, Vec<_>) = rows.map(|row| (row.index, 0)).unzip();
    let column = |source: &Source<'_>| {
        let mut column = Column::new(&source.field.data_type);
        column.extend_from(source.column, if source.supplied { &own } else { &filled });
        (source.field.clone(), column)
    };
    sources.map(column).collect()
}

/// Rows whose order matters can fall into different groups, and sorting can swap two rows with one
/// key. Each time either happens, the later row moves to a later wave.
fn waves(forms: &[Form<'_>], table: &TableInfo, key: &[String], rows: usize) -> Vec<usize> {
    let mut waves = vec![0; rows];
    let by_key = !key.is_empty() && (forms.len() > 1 || !key_decides_place(table, key));
    let by_rank = table.combines_rows() && (forms.len() > 1 || by_key);
    if !by_rank && !by_key {
        return waves;
    }
    let partitions_known = forms.iter().all(|form| form.partitions.is_some());
    let ranks_known = forms.iter().all(|form| form.ranks.is_some());
    let mut places = vec![(0, 0); rows];
    for (number, form) in forms.iter().enumerate() {
        form.rows.iter().enumerate().for_each(|(at, row)| places[*row] = (number, at));
    }
    let (mut last_of_key, mut last_of_rank) = (HashMap::new(), HashMap::new());
    for (row, (number, at)) in places.into_iter().enumerate() {
        let form = &forms[number];
        let place = (number, form.partition(at), form.rank(at));
        let mut identity = Vec::new();
        let key_columns = key.iter().filter_map(|name| form.block.column(name));
        key_columns.for_each(|(_, column)| column.write_cell(at, &mut identity));
        let rank = (
            if partitions_known { form.partition(at) } else { &[] },
            if ranks_known { form.rank(at) } else { &[] },
        );
        let group = (number, form.partition(at), &[][..]);
        let earlier = [
            by_key.then(|| (place, last_of_key.entry(identity).or_insert((place, 0)))),
            by_rank.then(|| (group, last_of_rank.entry(rank).or_insert((group, 0)))),
        ];
        let after =
            earlier.iter().flatten().map(|(own, last)| last.1 + usize::from(last.0 != *own));
        waves[row] = after.max().unwrap_or(0);
        earlier.into_iter().flatten().for_each(|(own, last)| *last = (own, waves[row]));
    }
    waves
}

/// Whether rows with one key are sure to share their partition and their rank.
fn key_decides_place(table: &TableInfo, key: &[String]) -> bool {
    let expressions = [&table.partition_key, &table.sorting_key];
    let mut known = expressions.iter().filter_map(|text| KeyExpr::parse(text, &table.time_zone));
    known.all(|expression| {
        expression.columns().iter().all(|column| key.iter().any(|name| name == column))
    })
}

#[cfg(test)]
mod tests;
