//! Results as text, which spares decoding the types that system tables have in each version.

use std::time::Duration;

use weir_columns::Block;

use crate::error::Error;
use crate::session::Session;

/// Selects each expression as text. `rest` is what follows them, from `FROM` on. Without a `limit`,
/// the session's usual one applies.
pub async fn select_text<const N: usize>(
    session: &mut dyn Session,
    expressions: [&str; N],
    rest: &str,
    limit: Option<Duration>,
) -> Result<Vec<[String; N]>, Error> {
    let columns = expressions.map(|expression| format!("toString({expression})")).join(", ");
    let sql = format!("SELECT {columns} {rest}");
    texts(&match limit {
        Some(limit) => session.select_within(&sql, limit).await?,
        None => session.select(&sql).await?,
    })
}

/// The rows of a result whose columns are all of type `String`.
pub fn texts<const N: usize>(block: &Block) -> Result<Vec<[String; N]>, Error> {
    if block.rows() == 0 {
        return Ok(Vec::new());
    }
    let columns: &[_; N] = (block.columns[..].try_into())
        .map_err(|_| Error::Protocol("a result has the wrong number of columns".into()))?;
    let text = |cell: Option<&[u8]>| String::from_utf8_lossy(cell.unwrap_or_default()).into();
    let row = |row| columns.each_ref().map(|column| text(column.scalar(row)));
    Ok((0..block.rows()).map(row).collect())
}

pub fn number(text: &str) -> Result<u64, Error> {
    text.parse().map_err(|_| Error::Protocol(format!("{text:?} is not a number")))
}
