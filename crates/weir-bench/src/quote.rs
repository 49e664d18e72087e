//! A table's name as SQL.

use crate::error::Error;

pub fn quote(name: &str) -> Result<String, Error> {
    let parts: Vec<_> = name.split('.').collect();
    if parts.len() > 2 || parts.iter().any(|part| part.is_empty() || part.contains(['`', '\\'])) {
        return Err(Error::Usage(format!("--table must be NAME or DATABASE.NAME, not {name:?}")));
    }
    Ok(format!("`{}`", parts.join("`.`")))
}
