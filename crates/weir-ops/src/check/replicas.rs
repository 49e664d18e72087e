//! The replicas that a table has, against those that weir can reach.

use std::collections::BTreeSet;

use weir_upstream::{Error, ReplicaStatus, TableInfo, TableName};

use super::report::{Findings, Promise};
use crate::shard::Shard;

const TOPIC: &str = "replicas";
/// Past this, weir moves its INSERTs to another replica.
const DELAY_SECONDS_MAX: u64 = 30;

/// `copies` is the table as each server that has it describes it.
pub async fn check(
    shard: &Shard,
    table: &TableName,
    copies: &[(&str, TableInfo)],
    findings: &mut Findings,
) -> Result<(), Error> {
    let names = Vec::from_iter(copies.iter().map(|(name, _)| *name)).join(", ");
    if copies.iter().any(|(_, info)| info.columns != copies[0].1.columns) {
        findings
            .warning(TOPIC, format!("{names} do not agree on the table's columns"))
            .fix("let the last ALTER finish on every replica")
            .affects(&[Promise::DropIn]);
    }
    if !copies.iter().all(|(_, info)| info.is_replicated()) {
        match copies.len() {
            1 => findings.ok(TOPIC, format!("not replicated, and on one server: {names}")),
            _ => findings
                .fault(TOPIC, format!("not replicated, so {names} each have a table of their own"))
                .fix("use a Replicated engine, or list one server in `replicas`")
                .affects(&[Promise::Once, Promise::DropIn]),
        }
        return Ok(());
    }
    let mut states = Vec::new();
    for (server, _) in copies {
        states.push(shard.session(server).await?.replica_status(table).await?);
    }
    judge(&states, findings);
    Ok(())
}

fn judge(states: &[ReplicaStatus], findings: &mut Findings) {
    let paths = BTreeSet::from_iter(states.iter().map(|state| state.keeper_path.as_str()));
    if paths.len() > 1 {
        let paths = Vec::from_iter(paths).join(", ");
        return findings
            .fault(TOPIC, format!("the servers belong to different shards: {paths}"))
            .fix("list the replicas of one shard")
            .affects(&[Promise::Once, Promise::DropIn]);
    }
    let most = |figure: fn(&ReplicaStatus) -> usize| states.iter().map(figure).max().unwrap_or(0);
    let (total, active) = (most(|state| state.total), most(|state| state.active));
    let names = Vec::from_iter(states.iter().map(|state| state.name.as_str())).join(", ");
    let found = format!("found {} of {total}: {names}", states.len());
    if states.iter().filter(|state| !state.read_only).count() < active {
        findings
            .fault(TOPIC, format!("{found}. Rows that must be looked up wait for the others"))
            .fix("list every replica in `replicas`, each with its own {replica} macro")
            .affects(&[Promise::Kept]);
    } else if active < total.clamp(1, 2) {
        findings
            .fault(TOPIC, format!("{found}, and {active} active: too few to store a row"))
            .fix("restore the replicas and their Keeper sessions")
            .affects(&[Promise::Kept]);
    } else if active < total {
        findings
            .warning(TOPIC, format!("{found}. Keeper shows {} as inactive", total - active))
            .fix("bring them back, or remove them with SYSTEM DROP REPLICA");
    } else if total == 2 {
        findings.note(TOPIC, format!("{found}. Delivery stops while either is down"));
    } else {
        findings.ok(TOPIC, found);
    }
    for ReplicaStatus { name, read_only, delay, .. } in states {
        if *read_only {
            findings
                .warning(TOPIC, format!("{name} is read-only"))
                .fix("look at its link to Keeper");
        } else if *delay > DELAY_SECONDS_MAX {
            let fix = "see system.replication_queue on it";
            findings.warning(TOPIC, format!("{name} is {delay} s behind")).fix(fix);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(found: usize, total: usize, active: usize) -> serde_json::Value {
        let mut findings = Findings::default();
        judge(&vec![ReplicaStatus { total, active, ..Default::default() }; found], &mut findings);
        serde_json::to_value(findings).unwrap()[0]["level"].clone()
    }

    #[test]
    fn an_unreached_replica_is_a_fault_and_an_inactive_one_a_warning_while_two_are_left() {
        assert_eq!([level(3, 3, 3), level(1, 1, 1), level(2, 2, 2)], ["ok", "ok", "note"]);
        assert_eq!([level(2, 3, 3), level(2, 3, 2)], ["fault", "warning"]);
        assert_eq!([level(1, 3, 1), level(3, 0, 0)], ["fault", "fault"]);
    }
}
