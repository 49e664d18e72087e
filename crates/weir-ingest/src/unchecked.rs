//! Refuses rows that could reach a keyed table without its duplicate check.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, insert_head};
use weir_formats::sql;
use weir_formats::sql::Insert;
use weir_upstream::{TableName, quote_name};
use weir_wire::Code;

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
        let head = insert_head(&table, insert);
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
