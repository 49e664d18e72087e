//! Each of weir's questions, put to a replica over a connection.

use std::time::Duration;

use async_trait::async_trait;
use weir_columns::Block;
use weir_upstream::change_log::KeeperPlace;
use weir_upstream::{
    Delete, DryRun, Error, Insert, KeyRange, Lookup, Mutations, Part, ReplicaStatus, Session,
    TableInfo, TableName, View,
};
use weir_wire::Code;

use super::change_log::is_change_log;
use super::errors::refusal;
use super::network::{CRITICAL, Connection, End, ROUTINE};
use super::query::Statement;
use crate::row::cell;
use crate::time::pause;
use crate::world::World;

impl Connection {
    async fn start(
        &mut self,
        insert: &Insert,
        statement: Option<Statement>,
    ) -> Result<Block, Error> {
        self.insert = Some(insert.clone());
        let end = self.end;
        let header =
            self.call("open", CRITICAL, |world, _| world.open_insert(end, insert, statement)).await;
        self.idle = false;
        header
    }
}

#[async_trait]
impl Session for Connection {
    fn server(&self) -> &str {
        &self.name
    }

    fn is_idle(&self) -> bool {
        self.idle
    }

    async fn ping(&mut self) -> Result<(), Error> {
        self.call("ping", ROUTINE, |_, _| Ok(())).await
    }

    async fn select(&mut self, _: &str) -> Result<Block, Error> {
        self.call("select", ROUTINE, |_, _| {
            Err(refusal(Code::NOT_IMPLEMENTED, "Delivery writes no SQL"))
        })
        .await
    }

    async fn begin_delete(
        &mut self,
        query_id: &str,
        _: &TableName,
        delete: &Delete,
        limit: Duration,
    ) -> Result<(), Error> {
        let insert = Insert {
            query_id: query_id.into(),
            life: limit,
            keeper_retries: 20,
            ..Insert::default()
        };
        self.start(&insert, Some(Statement::Delete(delete.clone()))).await.map(drop)
    }

    async fn commit(&mut self, _: &[(String, Block)], _: Duration) -> Result<(), Error> {
        self.finish(None).await
    }

    async fn mutations(&mut self, _: &TableName) -> Result<Mutations, Error> {
        self.call("mutations", ROUTINE, |world, replica| Ok(world.mutations(replica))).await
    }

    async fn create_change_log(
        &mut self,
        _: &TableName,
        _: Option<&KeeperPlace>,
    ) -> Result<(), Error> {
        let create = |world: &mut World, replica| {
            world.servers.change_log.create(replica);
            Ok(())
        };
        self.call("create", CRITICAL, create).await
    }

    async fn describe(&mut self, _: &TableName) -> Result<TableInfo, Error> {
        self.call("describe", ROUTINE, |world, replica| world.describe(replica)).await
    }

    async fn identity(&mut self, _: &TableName, replicated: bool) -> Result<String, Error> {
        self.call("identity", CRITICAL, |world, replica| world.identity(replica, replicated)).await
    }

    async fn replica_status(&mut self, _: &TableName) -> Result<ReplicaStatus, Error> {
        self.call("status", ROUTINE, |world, replica| world.status(replica)).await
    }

    async fn parts(&mut self, _: &TableName) -> Result<u64, Error> {
        self.call("parts", ROUTINE, |world, replica| Ok(world.count_parts(replica))).await
    }

    async fn list_parts(&mut self, table: &TableName) -> Result<Vec<Part>, Error> {
        self.call("list", CRITICAL * 2, |world, replica| Ok(world.list_parts(replica, table))).await
    }

    async fn views(&mut self, _: &TableName) -> Result<Vec<View>, Error> {
        self.call("views", ROUTINE, |world, replica| world.views(replica)).await
    }

    async fn dry_run(&mut self, run: &DryRun<'_>) -> Result<Block, Error> {
        self.call("dry run", ROUTINE, |world, _| Ok(world.dry_run(run))).await?
    }

    async fn partition(&mut self, _: &str, row: Block) -> Result<String, Error> {
        let day = cell(&row, "day", 0).expect("every row has a day");
        self.call("partition", ROUTINE, |_, _| Ok(day.to_string())).await
    }

    async fn running_inserts(&mut self) -> Result<Vec<String>, Error> {
        self.call("running", ROUTINE / 2, |world, replica| Ok(world.running_inserts(replica))).await
    }

    async fn lookup(&mut self, table: &TableName, lookup: &Lookup) -> Result<Block, Error> {
        if is_change_log(table) {
            return self
                .call("log", ROUTINE / 2, |world, replica| world.look_up_in_log(replica, lookup))
                .await;
        }
        if self.world.with(|world| world.invites_ambush(self.end.replica)) {
            self.idle = false;
            pause(100).await;
            self.world.with(|world| world.ambush(self.end.replica));
            self.idle = true;
        }
        self.call("lookup", CRITICAL, |world, replica| world.look_up(1 << replica, lookup)).await
    }

    async fn scan(
        &mut self,
        table: &TableName,
        range: &KeyRange,
        sink: &mut (dyn FnMut(Block) + Send),
    ) -> Result<(), Error> {
        let scan = if is_change_log(table) { World::scan_log } else { World::scan };
        sink(self.call("scan", CRITICAL * 3, |world, replica| scan(world, replica, range)).await?);
        Ok(())
    }

    async fn open(&mut self, table: &TableName, insert: &Insert) -> Result<Block, Error> {
        self.start(insert, is_change_log(table).then(|| Statement::Log(Block::default()))).await
    }

    /// It gets no reply, so it may well succeed although the INSERT is gone.
    async fn keep_alive(&mut self, _: &Block) -> Result<(), Error> {
        self.hop(ROUTINE).await?;
        self.world.with(|world| world.keep_alive(self.query_id()));
        Ok(())
    }

    async fn finish(&mut self, block: Option<&Block>) -> Result<(), Error> {
        self.hop(CRITICAL).await?;
        self.world.with(|world| {
            let End { host, replica, .. } = self.end;
            let serials = block.map(|block| crate::row::cells(block, "serial"));
            world.note(format_args!("weir{host} sends r{replica} {serials:?}"));
            world.send_block(self.query_id(), block);
        });
        let outcome = self.await_outcome().await?;
        self.hop(CRITICAL).await?;
        (self.idle, self.insert) = (outcome.is_ok(), None);
        outcome
    }
}
