//! The file `routes`: the `Distributed` and `Buffer` tables and their clusters, as last read.
//! `proto/records.md` specifies it.

use std::io;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use weir_upstream::TopologyRows;

use crate::data_dir::{DataDir, ROUTES};

const VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    tables: Vec<[String; 4]>,
    replicas: Vec<[String; 6]>,
    macros: Vec<[String; 2]>,
}

impl From<&TopologyRows> for Stored {
    fn from(rows: &TopologyRows) -> Self {
        let TopologyRows { mut tables, replicas, macros } = rows.clone();
        tables.retain(|[_, _, engine, _]| engine != "MaterializedView");
        Self { version: VERSION, tables, replicas, macros }
    }
}

pub(super) fn read(data: &DataDir) -> anyhow::Result<Option<TopologyRows>> {
    let unreadable = || format!("cannot read the file `{ROUTES}` in {}", data.path().display());
    let Some(bytes) = data.read_file(ROUTES).with_context(unreadable)? else { return Ok(None) };
    let Stored { version, tables, replicas, macros } =
        serde_json::from_slice(&bytes).with_context(unreadable)?;
    ensure!(version == VERSION, "{}: it has version {version}", unreadable());
    Ok(Some(TopologyRows { tables, replicas, macros }))
}

/// Writes nothing unless what the file keeps has changed.
pub(super) fn update(data: &DataDir, old: &TopologyRows, new: &TopologyRows) -> io::Result<()> {
    let stored = Stored::from(new);
    if stored == Stored::from(old) {
        Ok(())
    } else {
        data.write_file(ROUTES, &serde_json::to_vec(&stored)?)
    }
}

#[cfg(test)]
mod tests {
    use weir_upstream::{TableName, Topology};

    use super::*;

    #[test]
    fn version_1_opens() {
        let directory = tempfile::tempdir().unwrap();
        let stored = r#"{"version":1,"tables":[["d","all","Distributed","Distributed('{c}', 'd', 't', id)"]],
            "replicas":[["main","1","1","a","9000","1"],["main","2","3","b","9000","0"]],"macros":[["c","main"]]}"#;
        std::fs::write(directory.path().join("routes"), stored).unwrap();
        let topology = Topology::from(read(&DataDir::new(directory.path())).unwrap().unwrap());
        let route = &topology.routes[&TableName::new("d", "all")];
        assert_eq!(route.table, TableName::new("d", "t"));
        let sharding = route.sharding.as_ref().unwrap();
        assert_eq!([0, 1, 3, 4].map(|value| sharding.pick(value).unwrap()), [0, 1, 1, 0]);
    }
}
