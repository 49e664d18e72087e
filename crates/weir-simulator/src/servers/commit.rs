//! How one part gets into Keeper, and what follows when the connection breaks meanwhile.

use weir_upstream::Error;
use weir_wire::Code;

use super::errors::{refusal, unknown_status};
use super::part::{Part, Standing};
use super::query::{Phase, Query};
use super::trap::{Commit, Outage, Target, Trap};
use crate::random::{any, one_in};
use crate::row::Row;
use crate::time::Time;
use crate::world::World;

/// Keeper applies a commit of unknown status within this time, or never.
const LATE_COMMIT_MAX: Time = 7000;
const ISOLATION: Time = 100_000;
/// The server checks a part whose commit had an unknown status after this long.
const PART_CHECK_DELAY: Time = 300_000;

impl World {
    /// Writes and commits the part of one partition.
    pub(super) fn write_part(&mut self, query: &mut Query, rows: Vec<Row>) -> Result<(), Error> {
        let target = query.target;
        let is_due = query.unwritten.is_empty() || one_in(2);
        let cut = |trap: &mut Trap| matches!(trap, Trap::KeeperCut(at, ..) if *at == target);
        let cut = query.trap.take_if(|trap| is_due && cut(trap));
        let part = self.part(query, rows);
        let table = self.servers.target(query.table, target);
        if table.remembers(&part) {
            return Ok(());
        }
        let at = table.parts.len();
        table.parts.push(part);
        match cut {
            Some(Trap::KeeperCut(_, commit, outage)) => self.cut(query, at, commit, outage),
            _ => {
                self.commit(query.table, target, at);
                Ok(())
            }
        }
    }

    fn part(&mut self, query: &Query, rows: Vec<Row>) -> Part {
        let partition = match query.target {
            Target::Table => self.scenario.partition_id(&rows[0]),
            Target::View => "all".into(),
        };
        let fetch_at = |_| self.now + any(&[1, 1, 1, 1, 20, 400]);
        Part {
            fetch_at: (0..self.scenario.replicas).map(fetch_at).collect(),
            name: self.servers.target(query.table, query.target).next_name(partition),
            host: query.host,
            query_id: query.insert.query_id.clone(),
            token: query.insert.token.clone(),
            rows,
            standing: Standing::Uncommitted(None),
            pre_active: false,
            checked_at: self.now + PART_CHECK_DELAY,
            holders: 1 << query.replica,
            past_holders: 1 << query.replica,
            stray: query.table != self.servers.current(),
        }
    }

    /// Without retries the INSERT ends here. With them it waits for Keeper to come back.
    fn cut(
        &mut self,
        query: &mut Query,
        at: usize,
        commit: Commit,
        outage: Outage,
    ) -> Result<(), Error> {
        let (now, target) = (self.now, query.target);
        self.note(format_args!(
            "r{} loses Keeper: {target:?}, {commit:?}, {outage:?}",
            query.replica
        ));
        let applied_at = (commit == Commit::Late).then(|| now + fastrand::u64(..LATE_COMMIT_MAX));
        let back_at = match outage {
            Outage::Brief => applied_at.unwrap_or(now) + any(&[50, 300, 1500]),
            Outage::Long => query.dies_at.max(applied_at.unwrap_or(now)) + any(&[1, 5000]),
            Outage::Isolated => now + ISOLATION,
        };
        let replica = self.servers.replicas[query.replica].leave_keeper(now);
        replica.read_only_until = replica.read_only_until.max(back_at);
        if outage == Outage::Isolated {
            replica.isolated_until = back_at;
        }
        let retries = query.insert.keeper_retries > 0;
        let parts = &mut self.servers.target(query.table, target).parts;
        if commit == Commit::NotSent {
            query.unwritten.push(parts.remove(at).rows);
            return if retries {
                Ok(())
            } else {
                Err(refusal(Code::KEEPER_EXCEPTION, "Connection loss"))
            };
        }
        (parts[at].standing, parts[at].pre_active) = (Standing::Uncommitted(applied_at), true);
        if commit == Commit::Applied {
            self.commit(query.table, target, at);
        }
        query.phase = Phase::Reconnecting;
        if retries { Ok(()) } else { Err(unknown_status()) }
    }

    /// Back in touch with Keeper, the server keeps a part that is there and rewrites one that is
    /// not.
    pub(super) fn verify_commit(&mut self, query: &mut Query) {
        let parts = &mut self.servers.target(query.table, query.target).parts;
        let is_own = |part: &Part| part.pre_active && part.query_id == query.insert.query_id;
        match parts.iter().position(is_own) {
            Some(at) if parts[at].is_committed() => parts[at].pre_active = false,
            Some(at) => query.unwritten.push(parts.remove(at).rows),
            None => {}
        }
    }

    /// Keeper applies late commits and gives up on lost parts, and replicas check theirs.
    pub(super) fn settle_parts(&mut self, number: usize, target: Target) {
        let (now, mut at) = (self.now, 0);
        while let Some(part) = self.servers.target(number, target).parts.get(at) {
            let (standing, checked_at, holders) = (part.standing, part.checked_at, part.holders);
            match standing {
                Standing::Uncommitted(Some(due)) if due <= now => self.commit(number, target, at),
                Standing::Uncommitted(None)
                    if checked_at <= now
                        && self.servers.mask(|replica| replica.has_keeper(now)) & holders != 0 =>
                {
                    let name = self.servers.target(number, target).parts.remove(at).name;
                    self.note(format_args!("the uncommitted part {name} is removed"));
                }
                Standing::Lost(due) if due <= now => {
                    self.servers.target(number, target).give_up_on(at);
                    self.note(format_args!("Keeper gives up on a lost part"));
                }
                _ => at += 1,
            }
        }
    }

    /// Enters a written part in Keeper, unless its block id has been taken meanwhile.
    fn commit(&mut self, number: usize, target: Target, at: usize) {
        let table = self.servers.target(number, target);
        if table.remembers(&table.parts[at]) {
            table.parts[at].standing = Standing::Uncommitted(None);
            return;
        }
        let part = table.parts[at].clone();
        let serials: Vec<_> = part.rows.iter().map(|row| row.serial).collect();
        self.note(format_args!("rows {serials:?} commit in {target:?} {number} as {}", part.name));
        let is_current = number == self.servers.current();
        if is_current && target == Target::Table {
            self.check_once(&part);
        }
        let (copies, now) = (self.scenario.copies(), self.now);
        let merges = self.scenario.merges && target == Target::Table && one_in(2);
        let table = self.servers.target(number, target);
        table.parts[at].standing = Standing::Committed;
        table.block_ids.push(part.block_id());
        if merges {
            table.assign_merge(&part.name.partition, copies, now);
        }
        if is_current && target == Target::View {
            self.check_view_excess(&part.rows);
        }
    }
}
