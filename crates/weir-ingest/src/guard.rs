//! The checks on every statement that passes through. Above all, a client's rows must not reach a
//! keyed table that way.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, FallbackReason};
use weir_formats::sql::{Insert, Outline, Scan, Source};
use weir_upstream::TableName;
use weir_wire::Code;

use crate::admit::is_surely_unkeyed;
use crate::ingest::Ingest;
use crate::passthrough::{Passthrough, names};
use crate::unchecked::{may_be, refuse_unchecked};

/// A statement that a front end is about to hand to ClickHouse as it came.
pub struct Forwarded<'a> {
    pub scan: &'a Scan,
    pub outline: &'a Outline,
    /// Whether it went to [`Ingest::admit`] first, which has then ruled out every keyed table.
    pub was_declined: bool,
    /// Why the front end could not read all of it. That is the better error if it is refused.
    pub unreadable: Option<Refusal>,
}

impl Ingest {
    /// Refuses the statement, or returns once the rows that it could see are delivered.
    pub async fn pass_through(
        &self,
        caller: &mut dyn Caller,
        statement: Forwarded<'_>,
    ) -> Result<Passthrough, Refusal> {
        let Forwarded { scan, outline, was_declined, unreadable } = statement;
        if !was_declined && caller.may_write() {
            if let Err(refusal) = guard(self, caller, scan, outline).await {
                return Err(unreadable.filter(|_| !refusal.is_failed_login()).unwrap_or(refusal));
            }
            if let Some(path) = caller.path()
                && let Some(table) =
                    self.keyed_behind(|table| is_in_path(&path, &table.name)).await?
            {
                return Err(
                    refuse_unchecked(caller, None, &table, "it needs a plain POST to /").await
                );
            }
        }
        // A load-test target promises to write nothing.
        if self.config.discard && *scan != Scan::Other {
            let why =
                "it runs with --discard, and this INSERT could only pass through to ClickHouse";
            return Err(Refusal::new(Code::NOT_IMPLEMENTED, why));
        }
        Passthrough::enter(self, caller, outline, scan).await
    }
}

/// Recent servers take an upload to a path such as `/database/table.csv`.
fn is_in_path(path: &str, table: &str) -> bool {
    let mut rests = path.split('/').filter_map(|part| part.strip_prefix(table));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Checks a statement that passes through without having been admitted: it is refused if it may
/// carry the client's data to a keyed table.
pub async fn guard(
    ingest: &Ingest,
    caller: &mut dyn Caller,
    scan: &Scan,
    outline: &Outline,
) -> Result<(), Refusal> {
    let (insert, reason, why) = match scan {
        Scan::Other | Scan::Insert(Insert { source: Source::Select { takes_data: false }, .. }) => {
            return Ok(());
        }
        Scan::Insert(Insert { table: None, .. }) => {
            (None, FallbackReason::Statement, "it goes through a function")
        }
        Scan::Insert(insert @ Insert { source: Source::Select { .. }, .. }) => {
            (Some(insert), FallbackReason::Statement, "weir cannot read this use of input()")
        }
        Scan::Insert(insert) => {
            (Some(insert), FallbackReason::Request, "it needs a plain POST to /")
        }
        Scan::Unreadable | Scan::NeedMore => {
            (None, FallbackReason::Statement, "weir cannot read the statement")
        }
    };
    let may_reach = |keyed: &TableName| match insert.and_then(|insert| insert.table.as_ref()) {
        Some(target) => may_be(target, keyed),
        None => names(outline, &keyed.name),
    };
    let mut keyed = ingest.keyed_behind(may_reach).await?;
    if let Some(insert) = insert.filter(|_| keyed.is_some())
        && is_surely_unkeyed(ingest, caller, insert).await
    {
        keyed = None;
    }
    let Some(keyed) = keyed else {
        ingest.counts.unbatched(None, reason);
        return Ok(());
    };
    let mut refusal = refuse_unchecked(caller, insert, &keyed, why).await;
    if *scan == Scan::Unreadable && refusal.code() == Code::NOT_IMPLEMENTED {
        refusal.exception.code = Code::SYNTAX_ERROR;
    }
    Err(refusal)
}
