//! Whether a row policy hides rows from weir's account.

use crate::error::Error;
use crate::session::Session;
use crate::table::TableName;
use crate::text::texts;

/// Up to 25.8 a policy shows as a PREWHERE, and the query has no filter of its own.
const STEPS: [&str; 3] = ["Row level filter", "Row-level security filter", "Prewhere filter"];

/// A query's plan shows that without any further grant, once the table has rows.
pub async fn has_row_policy(session: &mut dyn Session, table: &TableName) -> Result<bool, Error> {
    let explain = format!("EXPLAIN actions = 1 SELECT _part FROM {}", table.quoted());
    let lines = texts(&session.select(&explain).await?)?;
    Ok(lines.iter().any(|[line]| STEPS.iter().any(|step| line.contains(step))))
}
