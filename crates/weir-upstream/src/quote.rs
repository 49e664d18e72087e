//! Names and strings as SQL.

pub fn quote_name(name: &str) -> String {
    quote(name, '`')
}

pub fn quote_text(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    let escaped = text.replace('\\', r"\\").replace(mark, &format!("\\{mark}"));
    format!("{mark}{}{mark}", escaped.replace('\0', r"\0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_cannot_be_left() {
        assert_eq!(quote_name(r"a`b\"), r"`a\`b\\`");
        assert_eq!(quote_text("it's\0"), r"'it\'s\0'");
    }
}
