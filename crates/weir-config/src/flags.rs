//! The flags that override the file.

use std::path::PathBuf;

use toml::Spanned;

use crate::clickhouse::Replica;
use crate::file::File;
use crate::values::{ListenAddress, Text, Url, table_name};

#[derive(Clone, Default, clap::Args)]
pub struct Flags {
    /// The configuration, in TOML
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A ClickHouse replica: a host with the usual ports, or `http://HOST:PORT,tcp://HOST:PORT`
    /// [default: 127.0.0.1]
    #[arg(long, value_name = "REPLICA", value_parser = replica)]
    replica: Vec<(Url<true>, Url<false>)>,
    /// weir's own ClickHouse account. WEIR_PASSWORD holds its password [default: default]
    #[arg(long)]
    user: Option<String>,
    /// Trust this CA, and not the system's, for https:// and tls:// replicas
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Keep the filter in this Redis, and not in the process
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Where the journals live [default: weir-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A table's business key
    #[arg(long, value_name = "DB.TABLE=COLUMN,...", value_parser = key)]
    key: Vec<(String, Vec<String>)>,
    /// [default: 127.0.0.1:8124]
    #[arg(long, value_name = "ADDRESS")]
    listen_http: Option<ListenAddress>,
    /// [default: 127.0.0.1:9001]
    #[arg(long, value_name = "ADDRESS")]
    listen_native: Option<ListenAddress>,
    /// [default: 127.0.0.1:9364]
    #[arg(long, value_name = "ADDRESS")]
    listen_admin: Option<ListenAddress>,
    /// Set by `weir serve --discard`, which the other commands do not take.
    #[arg(skip)]
    pub discard: bool,
}

fn replica(text: &str) -> Result<(Url<true>, Url<false>), String> {
    match text.split_once(',') {
        Some((http, native)) => Ok((http.trim().parse()?, native.trim().parse()?)),
        None if text.contains(':') && !text.ends_with(']') => {
            Err("give a bare host, or both URLs: http://HOST:PORT,tcp://HOST:PORT".into())
        }
        None => replica(&format!("http://{text},tcp://{text}")),
    }
}

fn key(text: &str) -> Result<(String, Vec<String>), String> {
    let (table, columns) = text.split_once('=').ok_or("expected `database.table=column,column`")?;
    table_name(table)?;
    Ok((table.to_owned(), columns.split(',').map(|column| column.trim().to_owned()).collect()))
}

impl Flags {
    pub(super) fn apply(&self, file: &mut File) {
        fn set<T: Clone>(slot: &mut Option<Text<T>>, flag: &Option<T>) {
            *slot = flag.clone().map(Text).or(slot.take());
        }
        set(&mut file.data_dir, &self.data_dir);
        set(&mut file.listen.http, &self.listen_http);
        set(&mut file.listen.native, &self.listen_native);
        set(&mut file.listen.admin, &self.listen_admin);
        set(&mut file.clickhouse.user, &self.user);
        set(&mut file.clickhouse.ca_file, &self.ca_file);
        if self.redis.is_some() {
            set(&mut file.redis.get_or_insert_default().url, &self.redis);
        }
        if !self.replica.is_empty() {
            let replicas = self.replica.iter().cloned();
            let replicas =
                replicas.map(|(http, native)| Replica { http: Text(http), native: Text(native) });
            file.clickhouse.replicas = Some(Spanned::new(0..0, replicas.collect()));
        }
        for (table, columns) in &self.key {
            let table = file.tables.entry(Spanned::new(0..0, table.clone())).or_default();
            table.key = Some(columns.iter().cloned().map(Text).collect());
        }
    }
}
