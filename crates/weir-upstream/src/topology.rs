//! Where rows go on to: the tables that stand in front of others, the views, and the clusters.

use std::collections::{BTreeMap, BTreeSet};

use weir_formats::sql::clauses::{Select, engine_arguments};

use crate::error::Error;
use crate::quote::quote_text;
use crate::session::Session;
use crate::table::TableName;
use crate::text::select_text;

/// A `Buffer` may stand in front of a `Distributed` table, and that in front of another `Buffer`.
const HOPS_MAX: usize = 8;

/// The system tables' rows that a [`Topology`] is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopologyRows {
    /// Database, name, engine, and the engine's arguments or a view's definition.
    pub tables: Vec<[String; 4]>,
    /// Cluster, shard, weight, host, port, and whether that is the server itself.
    pub replicas: Vec<[String; 6]>,
    pub macros: Vec<[String; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Counts from 1.
    pub number: u32,
    pub weight: u64,
    /// Each replica's host and native port.
    pub replicas: Vec<(String, u16)>,
    /// Whether the server that was asked is one of them.
    pub is_local: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharding {
    pub cluster: String,
    pub key: Option<String>,
    /// Empty if weir's account cannot see the cluster.
    pub shards: Vec<Shard>,
}

/// Where the rows of a `Distributed` or `Buffer` table end up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The tables that they pass through, from the one that the client names.
    pub fronts: Vec<TableName>,
    pub table: TableName,
    /// `None` if they stay on the server that gets them, or on its replicas.
    pub sharding: Option<Sharding>,
    /// The most replicas that one shard is listed with.
    pub replicas: usize,
}

/// A materialized view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    pub view: TableName,
    pub source: TableName,
    pub target: TableName,
}

#[derive(Debug, Default)]
pub struct Topology {
    pub rows: TopologyRows,
    /// By the table that a client names.
    pub routes: BTreeMap<TableName, Route>,
    pub feeds: Vec<Feed>,
}

impl TopologyRows {
    /// What the account may not see is left out.
    pub async fn read(session: &mut dyn Session) -> Result<Self, Error> {
        let text = "if(engine = 'MaterializedView', create_table_query, engine_full)";
        // To list a database of these engines, the server asks a remote system that may be down.
        let from = "system.databases WHERE NOT match(engine, 'SQL|Lake|Iceberg|S3|HDFS|Filesystem|Remote') AND name != 'system'";
        let databases = Vec::from_iter(
            visible(session, ["name"], from).await?.iter().map(|[name]| quote_text(name)),
        );
        let from = format!(
            "system.tables WHERE engine IN ('Distributed', 'Buffer', 'MaterializedView') \
             AND database IN ({}) ORDER BY database, name",
            databases.join(", ")
        );
        let wanted = ["database", "name", "engine", text];
        let tables =
            if databases.is_empty() { Vec::new() } else { visible(session, wanted, &from).await? };
        let mut rows = Self { tables, ..Self::default() };
        if rows.tables.iter().any(|[_, _, engine, _]| engine == "Distributed") {
            let wanted = ["cluster", "shard_num", "shard_weight", "host_name", "port", "is_local"];
            let from = "system.clusters ORDER BY cluster, shard_num, replica_num";
            rows.replicas = visible(session, wanted, from).await?;
            rows.macros = visible(session, ["macro", "substitution"], "system.macros").await?;
        }
        Ok(rows)
    }

    fn shards(&self, cluster: &str) -> Vec<Shard> {
        let own = Vec::from_iter(self.replicas.iter().filter(|[name, ..]| name == cluster));
        let shard = |replicas: &[&[String; 6]]| Shard {
            number: replicas[0][1].parse().unwrap_or(0),
            weight: replicas[0][2].parse().unwrap_or(1),
            replicas: replicas
                .iter()
                .map(|[.., host, port, _]| (host.clone(), port.parse().unwrap_or(0)))
                .collect(),
            is_local: replicas.iter().any(|[.., is_local]| is_local == "1"),
        };
        own.chunk_by(|a, b| a[1] == b[1]).map(shard).collect()
    }

    /// The table that one hands its rows to, and among which shards.
    fn hop(
        &self,
        [database, _, engine, text]: &[String; 4],
    ) -> Option<(TableName, Option<Sharding>)> {
        let mut arguments = engine_arguments(text).into_iter();
        let mut word = || arguments.next()?.1;
        let cluster = match &**engine {
            "Distributed" => Some(word()?),
            "Buffer" => None,
            _ => return None,
        };
        let (named, name) = (word()?, word().filter(|name| !name.is_empty())?);
        let table = TableName::new(if named.is_empty() { database } else { &named }, &name);
        let Some(mut cluster) = cluster else { return Some((table, None)) };
        for [name, value] in &self.macros {
            cluster = cluster.replace(&format!("{{{name}}}"), value);
        }
        // Without a database, each replica has one of its own.
        let shards = if named.is_empty() { Vec::new() } else { self.shards(&cluster) };
        let key = arguments.next().map(|(text, _)| text);
        Some((table, Some(Sharding { cluster, key, shards })))
    }
}

async fn visible<const N: usize>(
    session: &mut dyn Session,
    expressions: [&str; N],
    from: &str,
) -> Result<Vec<[String; N]>, Error> {
    match select_text(session, expressions, &format!("FROM {from}"), None).await {
        Err(Error::Refused(why)) if why.code == weir_wire::Code::ACCESS_DENIED => {
            session.ping().await.map(|()| Vec::new())
        }
        rows => rows,
    }
}

impl From<TopologyRows> for Topology {
    fn from(rows: TopologyRows) -> Self {
        let name = |[database, name, ..]: &[String; 4]| TableName::new(database, name);
        let hops = BTreeMap::from_iter(
            rows.tables.iter().filter_map(|row| Some((name(row), rows.hop(row)?))),
        );
        let route = |front: &TableName| {
            let mut route =
                Route { fronts: Vec::new(), table: front.clone(), sharding: None, replicas: 1 };
            // A local table may bear the name of the `Distributed` one, on other servers.
            while let Some((next, sharding)) = hops.get(&route.table)
                && route.fronts.len() < HOPS_MAX
                && route.sharding.is_none()
            {
                route.fronts.push(std::mem::replace(&mut route.table, next.clone()));
                let shards = sharding.iter().flat_map(|sharding| &sharding.shards);
                route.replicas =
                    shards.fold(route.replicas, |most, shard| most.max(shard.replicas.len()));
                let stays = |it: &Sharding| matches!(it.shards[..], [Shard { is_local: true, .. }]);
                route.sharding = sharding.clone().filter(|sharding| !stays(sharding));
            }
            (front.clone(), route)
        };
        let feed = |row: &[String; 4]| {
            let (head, query) =
                row[3].split_once(" AS ").filter(|_| row[2] == "MaterializedView")?;
            let (database, source) = Select::parse(query).tables.into_iter().next()?;
            let target = TableName::view_target(&row[3]).filter(|_| !head.contains(" REFRESH "))?;
            Some(Feed { view: name(row), source: TableName::new(&database, &source), target })
        };
        let routes = hops.keys().map(route).collect();
        Self { routes, feeds: rows.tables.iter().filter_map(feed).collect(), rows }
    }
}

impl Topology {
    /// The table that stores what is sent to this one.
    pub fn destination<'a>(&'a self, table: &'a TableName) -> &'a TableName {
        self.routes.get(table).map_or(table, |route| &route.table)
    }

    /// The routes that spread a table's rows over shards.
    pub fn shardings<'a>(
        &'a self,
        table: &'a TableName,
    ) -> impl Iterator<Item = (&'a Route, &'a Sharding)> {
        let own = self
            .routes
            .values()
            .filter(move |route| route.table == *table && route.fronts.len() == 1);
        own.filter_map(|route| Some((route, route.sharding.as_ref()?)))
    }

    /// Each view that an INSERT into this table runs, however indirectly.
    pub fn views_of<'a>(&'a self, table: &'a TableName) -> Vec<&'a Feed> {
        let (mut unexplored, mut seen, mut views) = (vec![table], BTreeSet::new(), Vec::new());
        while let Some(table) = unexplored.pop() {
            if seen.insert(table) {
                let fed = self.feeds.iter().filter(|feed| feed.source == *table);
                unexplored.extend(fed.clone().map(|feed| &feed.target));
                unexplored.extend(
                    self.routes
                        .get(table)
                        .into_iter()
                        .flat_map(|route| route.fronts.iter().chain([&route.table])),
                );
                views.extend(fed);
            }
        }
        views
    }
}

impl Sharding {
    /// The place of the shard that the server picks for a value of the key.
    pub fn pick(&self, value: u64) -> Option<usize> {
        let mut slot = value.checked_rem(self.shards.iter().map(|shard| shard.weight).sum())?;
        self.shards
            .iter()
            .position(|shard| slot.checked_sub(shard.weight).map(|rest| slot = rest).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_followed_through_buffers_shards_and_views() {
        let tables = [
            ["d", "all", "Distributed", "Distributed('{c}', 'd', 'local', f(a, 'b'), 'policy')"],
            ["d", "buffer", "Buffer", "Buffer('d', 'all', 1, 10, 100, 1, 2, 3, 4)"],
            [
                "d",
                "view",
                "MaterializedView",
                "CREATE MATERIALIZED VIEW d.view TO d.buffer (`a` Date) AS SELECT a FROM d.raw",
            ],
        ];
        let replicas = [
            ["main", "1", "2", "a", "1", "1"],
            ["main", "1", "2", "b", "1", "0"],
            ["main", "2", "0", "c", "1", "0"],
            ["main", "3", "1", "d", "1", "0"],
        ];
        let topology = Topology::from(TopologyRows {
            tables: tables.map(|row| row.map(Into::into)).into(),
            replicas: replicas.map(|row| row.map(Into::into)).into(),
            macros: vec![["c".into(), "main".into()]],
        });
        let name = |name| TableName::new("d", name);
        let Route { fronts, table, sharding, .. } = topology.routes[&name("buffer")].clone();
        assert_eq!((fronts, table), (vec![name("buffer"), name("all")], name("local")));
        let sharding = sharding.unwrap();
        assert_eq!(sharding.key.as_deref(), Some("f(a, 'b')"));
        assert_eq!([0, 1, 2, 3].map(|value| sharding.pick(value).unwrap()), [0, 0, 2, 0]);
        assert_eq!(topology.views_of(&name("raw")), [&topology.feeds[0]]);
    }
}
