//! Compares each report with its table, on every replica. It only reads.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::sleep;
use weir_upstream::{Error, TableName};

use crate::compare::{Difference, Differences, Select};
use crate::groups::{Filter, Target};
use crate::history::History;
use crate::lineage::Lineage;
use crate::server::Server;
use crate::slices::Scope;
use crate::upkeep::{Report, Upkeep};

/// An INSERT on its way, or a correction, makes a group differ for a moment. So a difference counts
/// only if it is still there after each of these pauses.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(300), Duration::from_secs(1), Duration::from_secs(3)];
pub(crate) const LISTED_MAX: usize = 1000;

/// Told how many steps are done, how many there are, and what comes next.
pub type Progress<'a> = &'a (dyn Fn(usize, usize, &str) + Sync);

#[derive(Default, Serialize)]
pub struct ReportAudit {
    pub report: String,
    pub views: Vec<String>,
    /// Why, if it was not.
    pub not_compared: Option<String>,
    /// Days, or partitions for a report without a date.
    pub slices_compared: usize,
    pub slices_skipped: usize,
    /// The slices for which the table has no rows any more.
    pub history: Vec<String>,
    /// How many groups differ, and how many more do that probably hold history.
    pub groups: usize,
    pub groups_with_history: usize,
    /// The first of all those.
    pub differences: Vec<GroupDifference>,
}

#[derive(Clone, Serialize)]
pub struct GroupDifference {
    pub group: String,
    pub replicas: Vec<String>,
    pub may_be_history: bool,
    pub values: Vec<Value>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Value {
    pub column: String,
    pub report: String,
    pub table: String,
    /// The report's value less the table's, for numbers.
    pub by: Option<String>,
}

/// `servers` has at least one.
pub async fn audit(
    lineage: &Lineage,
    servers: &[Server],
    scope: &Scope,
    progress: Progress<'_>,
) -> Result<Vec<ReportAudit>, Error> {
    let reports = lineage.reports();
    let exact = reports.iter().filter(|report| report.upkeep == Upkeep::Exact);
    let exact: Vec<TableName> = exact.map(|report| report.name.clone()).collect();
    let all = lineage.slices(&servers[0], &exact, scope, None).await?;
    let (total, mut done) = (all.iter().map(|slices| slices.list.len()).sum(), 0);
    let mut audits = Vec::from_iter(reports.iter().map(ReportAudit::new));
    for (audit, (name, slices)) in
        audits.iter_mut().filter(|audit| audit.not_compared.is_none()).zip(exact.iter().zip(all))
    {
        let target = Target::new(lineage, name);
        audit.slices_skipped = slices.skipped;
        for slice in slices.list {
            progress(done, total, &format!("{name} {}", slice.label));
            done += 1;
            if slice.history == History::Certain {
                audit.history.push(slice.label);
                continue;
            }
            let found =
                servers.iter().map(|server| target.lasting_differences(server, &slice.filter));
            let found = try_join_all(found).await?;
            audit.slices_compared += 1;
            audit.add(&target, servers.iter().zip(&found), slice.history);
        }
    }
    Ok(audits)
}

impl ReportAudit {
    fn new(report: &Report) -> Self {
        let not_compared = match &report.upkeep {
            Upkeep::Exact => None,
            Upkeep::Inexact { reason, .. } => Some(reason.clone()),
            Upkeep::EveryRow | Upkeep::Unchecked(_) => {
                Some("it keeps a row for each input row".into())
            }
        };
        let views = report.views.iter().map(TableName::to_string).collect();
        Self { report: report.name.to_string(), views, not_compared, ..Self::default() }
    }

    fn add<'a>(
        &mut self,
        target: &Target<'_>,
        found: impl Iterator<Item = (&'a Server, &'a Differences)>,
        history: History,
    ) {
        let mut groups = BTreeMap::<_, Vec<GroupDifference>>::new();
        for (server, detail) in found
            .flat_map(|(server, found)| found.details.iter().map(move |detail| (server, detail)))
        {
            let own = target.describe(detail, history >= History::Likely && !detail.is_short);
            let variants = groups.entry(&detail.group).or_default();
            let at = variants
                .iter()
                .position(|other| other.values == own.values)
                .unwrap_or(variants.len());
            variants.extend((at == variants.len()).then_some(own));
            variants[at].replicas.push(server.name.clone());
        }
        for variants in groups.into_values() {
            match variants.iter().all(|variant| variant.may_be_history) {
                true => self.groups_with_history += 1,
                false => self.groups += 1,
            }
            self.differences.extend(variants);
        }
        self.differences.sort_by_key(|difference| difference.may_be_history);
        self.differences.truncate(LISTED_MAX);
    }
}

impl Target<'_> {
    /// What the report should hold.
    pub(crate) fn wanted(&self) -> String {
        self.lineage.recomputed(self.name, &self.lineage.current_rows(&self.lineage.root))
    }

    pub(crate) async fn lasting_differences(
        &self,
        server: &Server,
        filter: &Filter,
    ) -> Result<Differences, Error> {
        let sides = self.sides(self.wanted());
        let mut found = self.compare(server, &sides, filter, Select::Different).await?;
        for pause in PAUSES {
            if found.groups.is_empty() {
                break;
            }
            sleep(pause).await;
            found = self
                .compare(server, &sides, &self.within(&found.groups), Select::Different)
                .await?;
        }
        Ok(found)
    }

    pub(crate) fn describe(&self, detail: &Difference, may_be_history: bool) -> GroupDifference {
        let shown = |text: &String| if text.is_empty() { "0".to_owned() } else { text.clone() };
        let value = |(at, column): (usize, String)| {
            let (report, table) = (shown(&detail.present[at]), shown(&detail.wanted[at]));
            (report != table).then(|| Value {
                column,
                by: subtract(&report, &table),
                report,
                table,
            })
        };
        let values = self.compared_columns().into_iter().filter_map(value).collect();
        GroupDifference {
            group: detail.group.clone(),
            replicas: Vec::new(),
            may_be_history,
            values,
        }
    }
}

/// Exact for decimals of up to 38 digits, and with a sign.
pub(crate) fn subtract(a: &str, b: &str) -> Option<String> {
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = decimals(a).max(decimals(b));
    let scaled = |text: &str| {
        (text.replace('.', "") + &"0".repeat(scale - decimals(text))).parse::<i128>().ok()
    };
    let Some(difference) = scaled(a).zip(scaled(b)).and_then(|(a, b)| a.checked_sub(b)) else {
        return Some(format!("{:+}", a.parse::<f64>().ok()? - b.parse::<f64>().ok()?));
    };
    let digits = format!("{:0width$}", difference.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if difference < 0 { '-' } else { '+' }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{whole}{point}{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_subtracted_without_rounding() {
        let by = |a, b| subtract(a, b).unwrap_or_default();
        assert_eq!(by("90071992547409.93", "90071992547409.9"), "+0.03");
        assert_eq!([by("-0.5", "2"), by("7", "3"), by("1e3", "1")], ["-2.5", "+4", "+999"]);
        assert_eq!(by("2027-01-01", "0"), "");
    }
}
