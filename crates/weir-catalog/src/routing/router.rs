//! Divides an INSERT's rows among the shards.

use std::sync::Arc;

use weir_columns::{Block, Field, ShardingKey};
use weir_delivery::{Entry, KeyPolicy};
use weir_formats::sql::printed::References;
use weir_upstream::{
    ColumnDefault, ColumnInfo, Computation, DryRun, Error, Route, Sharding, TableInfo,
};
use weir_wire::Code;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{KnownShard, Routing};
use crate::refusal::Refusal;

/// Without a key of any kind, this many rows in a row go to one shard.
const RUN_ROWS: usize = 1024;
/// The column in which the server computes the sharding key.
const VALUE: &str = "_weir_shard";

/// What decides a row's shard.
pub enum ShardingRule {
    /// Any shard will do, so a repeat is sent where the original went.
    Any,
    Key {
        text: String,
        own: Option<ShardingKey>,
    },
}

impl ShardingRule {
    /// `front` is the table that the client names.
    pub fn new(sharding: &Sharding, front: &TableInfo) -> Self {
        let is_random = |text: &&String| {
            let read = References::of(text);
            read.volatile_function().is_some()
                && !front.columns.iter().any(|column| read.may_read(&column.name))
        };
        match sharding.key.as_ref().filter(|text| sharding.shards.len() > 1 && !is_random(text)) {
            Some(text) => {
                Self::Key { text: text.clone(), own: ShardingKey::parse(text, &front.time_zone) }
            }
            None => Self::Any,
        }
    }

    /// The columns that it names.
    pub fn columns<'a>(&self, front: &'a TableInfo) -> Vec<&'a ColumnInfo> {
        let Self::Key { text, .. } = self else { return Vec::new() };
        let read = References::of(text);
        front.columns.iter().filter(|column| read.may_read(&column.name)).collect()
    }
}

pub struct Router {
    route: Route,
    sharding: Sharding,
    shards: Vec<Arc<KnownShard>>,
    pub(crate) rule: ShardingRule,
    /// With the column [`VALUE`].
    front: TableInfo,
    key: Vec<String>,
}

impl Router {
    /// `None` if the route has no shards.
    pub fn new(
        routing: &Routing,
        route: &Route,
        front: &TableInfo,
        key: Option<&KeyPolicy>,
    ) -> Result<Option<Self>, Error> {
        let Some(sharding) = route.sharding.clone() else { return Ok(None) };
        let shards =
            routing.shards.of(&sharding).ok_or(Error::NotNow("the cluster is changing".into()))?;
        let (rule, mut front) = (ShardingRule::new(&sharding, front), front.clone());
        if let ShardingRule::Key { text, .. } = &rule {
            // The server takes a negative number for an unsigned one of at least 32 bits.
            let value = format!(
                "if(match(toTypeName({text}), 'Int(8|16|32)'), toUInt64(toUInt32({text})), toUInt64({text}))"
            );
            let default = ColumnDefault::Materialized(value);
            front.columns.push(ColumnInfo {
                name: VALUE.into(),
                type_name: "UInt64".into(),
                default,
            });
        }
        let key = key.map(|key| key.columns.clone()).unwrap_or_default();
        Ok(Some(Self { route: route.clone(), sharding, shards, rule, front, key }))
    }

    /// A part for each shard that gets rows.
    pub async fn split(
        &self,
        routing: &Routing,
        entry: Entry,
    ) -> Result<Vec<(Arc<KnownShard>, Entry)>, Refusal> {
        let weightless =
            || Refusal::new(Code::BAD_ARGUMENTS, "no shard of the cluster has a weight");
        let mut places = Vec::new();
        for shape in entry.rows.shapes() {
            let values = self.values(routing, &entry, shape).await?.into_iter();
            places.push(
                values
                    .map(|value| self.sharding.pick(value))
                    .collect::<Option<Vec<_>>>()
                    .ok_or_else(weightless)?,
            );
        }
        let mut is_used = vec![false; self.shards.len()];
        places.iter().flatten().for_each(|place| is_used[*place] = true);
        let used = Vec::from_iter((0..is_used.len()).filter(|place| is_used[*place]));
        if let [only] = used[..] {
            return Ok(vec![(self.shards[only].clone(), entry)]);
        }
        let Entry { accepted_ms, token, deduplicate, conditions, rows } = entry;
        let part = |place: usize| {
            let (token, conditions) = (token.clone(), conditions.clone());
            let rows = rows.filter(|shape, row| places[shape][row] == place);
            (
                self.shards[place].clone(),
                Entry { accepted_ms, token, deduplicate, conditions, rows },
            )
        };
        Ok(used.into_iter().map(part).collect())
    }

    async fn values(
        &self,
        routing: &Routing,
        entry: &Entry,
        block: &Block,
    ) -> Result<Vec<u64>, Refusal> {
        match &self.rule {
            ShardingRule::Key { own, .. } => match own.as_ref().and_then(|key| key.values(block)) {
                Some(values) => Ok(values),
                None => Ok(Box::pin(self.ask(routing, entry, block)).await?),
            },
            ShardingRule::Any if self.key.is_empty() => {
                let seed = match (&entry.token[..], entry.deduplicate) {
                    ([], false) => fastrand::u64(..),
                    ([], true) => {
                        (0..block.rows()).fold(0, |seed, row| hash(block, &[], row, seed))
                    }
                    (token, _) => xxh3_64(token),
                };
                Ok((0..block.rows())
                    .map(|row| xxh3_64_with_seed(&(row / RUN_ROWS).to_le_bytes(), seed))
                    .collect())
            }
            ShardingRule::Any => {
                Ok((0..block.rows()).map(|row| hash(block, &self.key, row, 0)).collect())
            }
        }
    }

    async fn ask(
        &self,
        routing: &Routing,
        entry: &Entry,
        block: &Block,
    ) -> Result<Vec<u64>, Error> {
        let mut session = match routing.session(None).await {
            Ok(session) => session,
            Err(_) => routing.session(Some(&self.route)).await?,
        };
        let unexpected = || Error::Protocol("the sharding key is no number".into());
        let fields = [Field::new(VALUE, "UInt64").map_err(|_| unexpected())?];
        let (name, client) = (&self.route.table, entry.conditions.client());
        let run = DryRun {
            name,
            table: &self.front,
            client,
            block,
            computation: Computation::Derive(&fields),
        };
        let values = session.dry_run(&run).await?.columns.pop().ok_or_else(unexpected)?;
        let value = |row| u64::try_from(values.integer(row, false)?).ok();
        (0..block.rows()).map(value).collect::<Option<_>>().ok_or_else(unexpected)
    }
}

/// Of a row's cells in these columns, or in all if none is named.
fn hash(block: &Block, names: &[String], row: usize, seed: u64) -> u64 {
    let mut bytes = Vec::new();
    let named = names.iter().filter_map(|name| Some(block.column(name)?.1));
    let columns = named.chain(block.columns.iter().filter(|_| names.is_empty()));
    columns.for_each(|column| column.write_cell(row, &mut bytes));
    xxh3_64_with_seed(&bytes, seed)
}
