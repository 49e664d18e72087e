//! Whether each of a table's reports is kept exact, and what weir's account lacks for that.

use std::sync::Arc;

use weir_config::Config;
use weir_upstream::TableName;
use weir_views::{Grant, Lineage, Upkeep, needed_grants};

use super::report::{Findings, Promise};
use crate::dirty_partitions;
use crate::shard::{ANSWER_TIME_MAX, Shard};
use crate::sites::Site;

const TOPIC: &str = "reports";

pub async fn check(
    config: &Arc<Config>,
    shard: &Shard,
    site: &Site,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let table = &site.table;
    let lineage = Lineage::read(&shard.servers(ANSWER_TIME_MAX)[0], table, config.keys()).await?;
    let (versioning, user) = (lineage.versioning(table), &config.clickhouse.account.user);
    let corrects = |key: &weir_views::Key| {
        key.upserts || key.version.is_some() || lineage.root_table().is_replacing()
    };
    let appends = config.keys()(table).is_some_and(|key| key.appends && corrects(&key));
    for report in lineage.reports() {
        let views = Vec::from_iter(report.views.iter().map(TableName::to_string)).join(", ");
        let follows = lineage.follows_corrections(&report.name);
        let flaw = versioning.as_ref().and_then(|found| found.flaw).filter(|_| follows);
        let needed = needed_grants(&lineage, &report);
        let statements = |grants: &[Grant]| {
            String::from_iter(grants.iter().map(|grant| grant.statement(user) + "; "))
        };
        let missing = missing(shard, &needed).await;
        match (&report.upkeep, flaw, &missing) {
            (Upkeep::Inexact { reason, .. }, ..) => findings
                .warning(TOPIC, format!("{views}: not kept exact, because {reason}"))
                .fix("weir will name each partition whose groups may be wrong")
                .affects(&[Promise::ExactReports]),
            (Upkeep::Unchecked(reason), ..) => {
                findings.note(
                    TOPIC,
                    format!(
                        "{views}: gets every version, and a gap is not healed, because {reason}"
                    ),
                );
            }
            (.., Some(missing)) if !missing.is_empty() => findings
                .warning(TOPIC, format!("{views}: not kept exact until {user} has further grants"))
                .fix(statements(missing).trim_end())
                .affects(&[Promise::ExactReports]),
            (Upkeep::EveryRow, ..) => {
                findings.ok(TOPIC, format!("{views}: keeps a row for each input row"))
            }
            (_, Some(flaw), _) => findings
                .warning(TOPIC, format!("{views}: not kept exact, because {flaw}"))
                .affects(&[Promise::ExactReports]),
            _ if appends || (versioning.is_some() && !follows) => {
                findings.note(TOPIC, format!("{views}: counts each correction as one more row"));
            }
            _ => findings.ok(TOPIC, format!("{views}: kept exact")),
        }
        if missing.is_none() {
            findings
                .note(TOPIC, "this server cannot say whether the grants are there")
                .fix(statements(&needed).trim_end());
        }
    }
    for (partition, reason) in dirty_partitions::read(config, site)? {
        let (message, fix) = match reason {
            Some(reason) => {
                (format!("partition {partition}: {reason}"), format!("weir repair {table}"))
            }
            None => (format!("partition {partition} has a gap"), "a running weir heals it".into()),
        };
        findings.warning(TOPIC, message).fix(fix);
    }
    Ok(())
}

/// `None` if the server has no `CHECK GRANT`.
pub(super) async fn missing(shard: &Shard, needed: &[Grant]) -> Option<Vec<Grant>> {
    let mut missing = Vec::new();
    for grant in needed {
        let answer = shard
            .try_anywhere(&format!("CHECK GRANT {} ON {}", grant.privileges, grant.table.quoted()))
            .await?;
        if answer.columns.first()?.integer(0, false) == Some(0) {
            missing.push(grant.clone());
        }
    }
    Some(missing)
}
