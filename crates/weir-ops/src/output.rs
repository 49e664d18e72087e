//! What commands print. Names and messages come from clients and servers, so all of it passes
//! through here on its way to a terminal.

use std::fmt::Write as _;
use std::io;
use std::io::Write;

use serde::Serialize;

/// A control character, or one that makes a terminal break or reorder the line.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with each unsafe character spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// JSON with the unsafe characters escaped that its own rules let stand.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match is_unsafe(character) && character != '\n' {
            true => drop(write!(shown, "\\u{:04x}", u32::from(character))),
            false => shown.push(character),
        }
    }
    shown
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable_json(&serde_json::to_string_pretty(value)?))
}

/// The value of each is its parameter in an ANSI colour sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Warning = 33,
}

/// Lines of text for standard output, coloured if that is a terminal.
#[derive(Default)]
pub struct Screen {
    text: String,
}

impl Screen {
    pub fn line(&mut self, pieces: &[(Tone, &str)]) {
        for (tone, text) in pieces {
            let text = printable(text);
            self.text += &match *tone != Tone::Plain {
                true => format!("\x1b[{}m{text}\x1b[0m", *tone as u8),
                false => text,
            };
        }
        self.text.push('\n');
    }

    /// A line under a heading: a word in a column of its own, then the text.
    pub fn item(&mut self, tone: Tone, label: &str, text: &str) {
        self.line(&[(tone, &format!("  {label:<10} ")), (Tone::Plain, text)]);
    }

    /// What to do about the item above.
    pub fn advice(&mut self, text: &str) {
        self.item(Tone::Plain, "", &format!("-> {text}"));
    }

    pub fn heading(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(&[(Tone::Strong, text)]);
    }

    pub fn print(self) -> io::Result<()> {
        anstream::stdout().write_all(self.text.as_bytes())
    }
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row` or `2 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(number: u64) -> String {
    indicatif::HumanBytes(number).to_string()
}

/// A length of time, in the one unit that suits it.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\x1b[2J\n\u{9b}\x7f\u{202e}";

    #[test]
    fn text_keeps_no_control_character() {
        assert_eq!(printable(HOSTILE), r"é\u{1b}[2J\n\u{9b}\u{7f}\u{202e}");
    }

    #[test]
    fn json_keeps_no_control_character_and_means_the_same() {
        let json = printable_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(is_unsafe), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
