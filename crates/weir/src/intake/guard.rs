//! Stops the data of a client from reaching a keyed table around the intake.

use weir_formats::sql::{self, Insert, Outline, Scan, Source};
use weir_upstream::{TableName, quote_name};
use weir_wire::Code;

use super::admit::is_surely_unkeyed;
use super::caller::Caller;
use super::permit::head;
use crate::passage::names;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// Checks a statement that passes through without having been admitted: it is refused if it may
/// carry the client's data to a keyed table.
pub async fn guard(
    proxy: &Proxy,
    caller: &mut dyn Caller,
    scan: &Scan,
    outline: &Outline,
) -> Result<(), Refusal> {
    let (insert, reason, why) = match scan {
        Scan::Other | Scan::Insert(Insert { source: Source::Select { takes_data: false }, .. }) => {
            return Ok(());
        }
        Scan::Insert(Insert { table: None, .. }) => {
            (None, "statement", "it goes through a function")
        }
        Scan::Insert(insert @ Insert { source: Source::Select { .. }, .. }) => {
            (Some(insert), "statement", "weir cannot read this use of input()")
        }
        Scan::Insert(insert) => (Some(insert), "request", "it needs a plain POST to /"),
        Scan::Unreadable | Scan::NeedMore => (None, "statement", "weir cannot read the statement"),
    };
    let may_reach = |keyed: &TableName| match insert.and_then(|insert| insert.table.as_ref()) {
        Some(target) => may_be(target, keyed),
        None => names(outline, &keyed.name),
    };
    let mut keyed = proxy.config.keyed().iter().find(|keyed| may_reach(keyed)).cloned();
    if let Some(insert) = insert.filter(|_| keyed.is_some())
        && is_surely_unkeyed(proxy, caller, insert).await
    {
        keyed = None;
    }
    let Some(keyed) = keyed else {
        proxy.count_unbatched(None, reason);
        return Ok(());
    };
    let mut refusal = refuse_unchecked(caller, insert, &keyed, why).await;
    if *scan == Scan::Unreadable && refusal.code() == Code::NOT_IMPLEMENTED {
        refusal.exception.code = Code::SYNTAX_ERROR;
    }
    Err(refusal)
}

/// Whether a name in a statement can mean this table, given some current database.
pub fn may_be(written: &sql::TableName, table: &TableName) -> bool {
    written.name == table.name && written.database.as_ref().is_none_or(|db| *db == table.database)
}

/// The refusal of rows that could reach `keyed` unchecked. ClickHouse's own comes first, and weir's
/// names the table only to a client that may know of it.
pub async fn refuse_unchecked(
    caller: &mut dyn Caller,
    insert: Option<&Insert>,
    keyed: &TableName,
    why: &str,
) -> Refusal {
    if let Some(insert @ Insert { table: Some(target), .. }) = insert {
        let parts = target.database.iter().chain([&target.name]).map(|part| quote_name(part));
        let table = parts.collect::<Vec<_>>().join(".");
        let head = head(&table, insert);
        // Under another dialect, weir's question is a syntax error where the statement is none.
        match caller.insert_nothing(&head).await {
            Err(refusal) if refusal.code() != Code::SYNTAX_ERROR => return refusal,
            _ => {}
        }
    }
    match caller.select(&format!("EXISTS TABLE {}", keyed.quoted()), None).await {
        Ok(_) => Refusal::unchecked(keyed, why),
        Err(refusal) if refusal.came_after_login() => {
            let message = format!("these rows could reach a table with a key unchecked: {why}");
            Refusal::new(Code::NOT_IMPLEMENTED, message)
        }
        Err(refusal) => refusal,
    }
}
