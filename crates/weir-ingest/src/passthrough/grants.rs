//! The lines of `SHOW GRANTS FINAL`, coarsely: a privilege is known by its first word, and one on
//! some columns counts for the table. In doubt a privilege is held.

use weir_upstream::TableName;

use super::spelling;

pub struct Grants(Vec<Line>);

struct Line {
    revokes: bool,
    words: Vec<String>,
    /// The database and the table. A privilege on a source or a user has neither.
    scope: Option<[Pattern; 2]>,
}

struct Pattern {
    start: String,
    is_prefix: bool,
}

impl Grants {
    pub fn new<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        Self(lines.filter_map(Line::new).collect())
    }

    /// Whether one of these privileges is held on the table. A later line overrides an earlier one.
    pub fn on(&self, table: &TableName, words: &[&str]) -> bool {
        let covers = |line: &&Line| {
            let Some([database, name]) = &line.scope else { return false };
            database.matches(&table.database) && name.matches(&table.name)
        };
        words.iter().any(|word| {
            let last = self.0.iter().filter(covers).rfind(|line| line.has(&[word]));
            last.is_some_and(|line| !line.revokes)
        })
    }

    /// Whether one of them is granted on any table that these names can make up.
    pub fn on_any_of(&self, names: &[&str], words: &[&str]) -> bool {
        let is_named = |pattern: &Pattern| names.iter().any(|name| pattern.matches(name));
        self.granting(words).filter_map(|line| line.scope.as_ref()).any(|s| s.iter().all(is_named))
    }

    pub fn anywhere(&self, words: &[&str]) -> bool {
        self.granting(words).next().is_some()
    }

    fn granting(&self, words: &[&str]) -> impl Iterator<Item = &Line> {
        self.0.iter().filter(move |line| !line.revokes && line.has(words))
    }
}

pub fn grants_role(line: &str) -> bool {
    spelling::split(line, " ON ").is_none()
}

impl Line {
    /// `None` for a line that grants a role, or takes back only the right to pass a grant on.
    fn new(text: &str) -> Option<Self> {
        let (verb, rest) = text.split_once(' ').filter(|_| !text.starts_with("REVOKE GRANT "))?;
        let (mut privileges, target) = spelling::split(rest, " ON ")?;
        let (revokes, mut words) = (verb == "REVOKE", Vec::new());
        while !privileges.is_empty() {
            let end = privileges.find([',', '(']).unwrap_or(privileges.len());
            let (privilege, rest) = privileges.split_at(end);
            let on_columns = rest.starts_with('(');
            let rest = if on_columns { spelling::split(rest, ")")?.1 } else { rest };
            privileges = rest.trim_start_matches([',', ' ']);
            let (word, more) = privilege.split_once(' ').unwrap_or((privilege, ""));
            let is_whole = !on_columns && matches!(more, "" | "TABLE");
            // Clients of keyed tables hold this one on `*.*`, and it gives no say over any table.
            if (is_whole || !revokes) && more != "TEMPORARY TABLE" {
                words.push(word.to_owned());
            }
        }
        words.extend(text.ends_with(" WITH GRANT OPTION").then(|| "GRANT".to_owned()));
        let scope = Pattern::new(target).and_then(|(database, rest)| {
            Some([database, Pattern::new(rest.strip_prefix('.')?)?.0])
        });
        Some(Self { revokes, words, scope })
    }

    fn has(&self, words: &[&str]) -> bool {
        self.words.iter().any(|word| word == "ALL" || words.contains(&word.as_str()))
    }
}

impl Pattern {
    fn new(text: &str) -> Option<(Self, &str)> {
        let (start, rest) = spelling::name(text)?;
        let after_star = rest.strip_prefix('*');
        Some((Self { start, is_prefix: after_star.is_some() }, after_star.unwrap_or(rest)))
    }

    fn matches(&self, name: &str) -> bool {
        if self.is_prefix { name.starts_with(&self.start) } else { name == self.start }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_told_from_a_privilege() {
        assert!(grants_role("GRANT writer, `a ON b` TO u"));
        assert!(!grants_role("GRANT SELECT ON d.t TO u"));
    }

    #[test]
    fn lines_are_read_as_the_server_prints_them() {
        let grants = Grants::new(
            [
                "GRANT CREATE TEMPORARY TABLE ON *.* TO u",
                "GRANT SELECT, INSERT, ALTER TABLE, TRUNCATE, DROP TABLE ON `a b`.* TO u",
                "GRANT READ, WRITE ON REMOTE TO u",
                "REVOKE ALTER TABLE, TRUNCATE, INSERT(x, y), DROP VIEW ON `a b`.t1 FROM u",
                "REVOKE GRANT OPTION FOR INSERT, SELECT ON `a b`.t1 FROM u",
                "GRANT INSERT ON d.pre* TO u WITH GRANT OPTION",
                r"GRANT ALTER UPDATE(`x) ON y`), OPTIMIZE ON d.`t\`\n` TO u",
                "GRANT ALL ON dd*.* TO u",
                "GRANT writer TO u",
            ]
            .into_iter(),
        );
        let all = ["SELECT", "INSERT", "ALTER", "TRUNCATE", "DROP", "CREATE", "OPTIMIZE", "GRANT"];
        for (database, table, expected) in [
            ("a b", "t", "SELECT INSERT ALTER TRUNCATE DROP"),
            ("a b", "t1", "SELECT INSERT DROP"),
            ("d", "prefix", "INSERT GRANT"),
            ("d", "t`\n", "ALTER OPTIMIZE"),
            ("d", "t", ""),
            ("ddd", "t", &all.join(" ")),
        ] {
            let held =
                all.iter().filter(|word| grants.on(&TableName::new(database, table), &[word]));
            assert_eq!(Vec::from_iter(held.copied()).join(" "), expected, "{database}.{table}");
        }
        assert!(grants.anywhere(&["WRITE"]));
        assert!(grants.on_any_of(&["d", "present"], &["INSERT"]));
        assert!(!grants.on_any_of(&["e", "present"], &["INSERT"]));
    }
}
