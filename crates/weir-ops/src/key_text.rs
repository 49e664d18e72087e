//! Reads names out of SQL as ClickHouse prints it, also where weir cannot evaluate the expression.

use weir_upstream::TableInfo;

/// The name at the start of `text`, bare or in backticks, and what follows it.
fn name(text: &str) -> Option<(String, &str)> {
    if text.starts_with('`') {
        return quoted(text);
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    (end > 0).then(|| (text[..end].to_owned(), &text[end..]))
}

/// What stands between the mark that opens `text` and its next occurrence, and what follows.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut characters, mut inside) = (text.chars(), String::new());
    let mark = characters.next()?;
    loop {
        match characters.next()? {
            '\\' => inside.push(match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            }),
            found if found == mark => return Some((inside, characters.as_str())),
            other => inside.push(other),
        }
    }
}

/// For each element of a sorting or partition key, the table's columns that it reads.
pub fn columns_by_element(mut key: &str, table: &TableInfo) -> Vec<Vec<String>> {
    let (mut elements, mut current, mut depth) = (Vec::new(), Vec::new(), 0_usize);
    while let Some(first) = key.chars().next() {
        if let Some((found, rest)) = name(key) {
            if !rest.starts_with('(') && table.column(&found).is_some() {
                current.push(found);
            }
            key = rest;
            continue;
        }
        match first {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => elements.push(std::mem::take(&mut current)),
            _ => {}
        }
        let literal = quoted(key).filter(|_| first == '\'');
        key = literal.map_or(&key[first.len_utf8()..], |(_, rest)| rest);
    }
    elements.extend((!current.is_empty()).then_some(current));
    elements
}

#[cfg(test)]
mod tests {
    use weir_upstream::{ColumnDefault, ColumnInfo};

    use super::*;

    #[test]
    fn columns_are_found_past_functions_literals_and_quotes() {
        let column = |name: &str| ColumnInfo {
            name: name.into(),
            type_name: "String".into(),
            default: ColumnDefault::None,
        };
        let columns = ["a", "b, `c", "hex", "d"].map(column).into();
        let table = TableInfo { columns, ..TableInfo::default() };
        let found = columns_by_element(r"hex(a, 'd, \'', `b, \`c`), d DESC", &table);
        assert_eq!(found, [vec!["a", "b, `c"], vec!["d"]]);
        assert!(columns_by_element("", &table).is_empty());
    }
}
