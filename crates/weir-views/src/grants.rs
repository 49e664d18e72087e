//! What weir's account needs in order to keep a table's reports.

use weir_upstream::{TableName, quote_name};

use crate::lineage::Lineage;
use crate::upkeep::{Report, Upkeep};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub privileges: &'static str,
    pub table: TableName,
}

impl Grant {
    pub fn statement(&self, user: &str) -> String {
        format!("GRANT {} ON {} TO {}", self.privileges, self.table.quoted(), quote_name(user))
    }
}

/// Beyond those for delivery.
pub fn needed_grants(lineage: &Lineage, report: &Report) -> Vec<Grant> {
    let grant = |privileges, table: &TableName| Grant { privileges, table: table.clone() };
    let mut grants = match report.upkeep {
        Upkeep::Exact => vec![
            grant("SELECT, INSERT, ALTER DELETE", &report.name),
            grant(
                "SELECT, INSERT, ALTER DELETE, CREATE TABLE, DROP TABLE",
                &lineage.spare(&report.name),
            ),
            grant("SELECT", &TableName::new("system", "mutations")),
        ],
        Upkeep::EveryRow => vec![grant("SELECT, INSERT", &report.name)],
        Upkeep::Inexact { .. } | Upkeep::Unchecked(_) => return Vec::new(),
    };
    let others = lineage.inputs(&report.name).into_iter();
    let others = others.filter(|name| **name != lineage.root && !lineage.targets.contains(name));
    grants.extend(others.map(|name| grant("SELECT", name)));
    grants
}
