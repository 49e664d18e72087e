//! The SQL of the manual, so that tests run it as it stands.

use std::fs;

use crate::installed::workspace_root;

/// The table that the manual's grants are written for.
const GRANTED_TABLE: &str = "default.events";

/// The first block in this language under a heading of a page in `docs/`.
#[track_caller]
pub fn block(page: &str, heading: &str, language: &str) -> String {
    let text = fs::read_to_string(workspace_root().join("docs").join(page)).expect(page);
    let (_, section) = text.split_once(&format!("# {heading}\n")).expect(heading);
    let (_, block) =
        section.split_once(&format!("```{language}\n")).expect("no such block follows");
    block.split_once("```").expect("the block has no end").0.to_owned()
}

/// The statements of the first block of SQL there.
#[track_caller]
pub fn statements(page: &str, heading: &str) -> Vec<String> {
    let block = block(page, heading, "sql");
    let statements = block.split(";\n").map(str::trim).filter(|statement| !statement.is_empty());
    statements.map(str::to_owned).collect()
}

/// The least `GRANT ... TO weir` for a batched table, named as `database.table`, whose view writes to
/// `totals`.
pub fn least_grants(table: &str) -> Vec<String> {
    let (database, _) = table.split_once('.').expect("the table's name lacks its database");
    let adapt = |grant: &String| {
        grant
            .replace("default.", &format!("{database}."))
            .replace(&GRANTED_TABLE.replace("default", database), table)
    };
    statements("security.md", "weir's account").iter().map(adapt).collect()
}
