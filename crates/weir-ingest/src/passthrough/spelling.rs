//! Reads names as ClickHouse prints them: bare, or in backticks with backslash escapes.

/// The name at the start of `text`, which may be empty, and what follows it.
pub fn name(text: &str) -> Option<(String, &str)> {
    let Some(quoted) = text.strip_prefix('`') else {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        return Some((text[..end].to_owned(), &text[end..]));
    };
    let (mut name, mut characters) = (String::new(), quoted.chars());
    loop {
        name.push(match characters.next()? {
            '`' => return Some((name, characters.as_str())),
            '\\' => match characters.next()? {
                '0' => '\0',
                'b' => '\x08',
                'f' => '\x0C',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            other => other,
        });
    }
}

/// As `split_once`, but blind to what stands in backticks.
pub fn split<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let mut rest = text;
    loop {
        if let Some(after) = rest.strip_prefix(mark) {
            return Some((&text[..text.len() - rest.len()], after));
        }
        rest = match rest.chars().next()? {
            '`' => name(rest)?.1,
            other => &rest[other.len_utf8()..],
        };
    }
}
