//! Writes generated values in the text formats.

use weir_columns::{DataType, Field};

use super::Generator;
use super::value::Value;

/// A text format, with the choices that hold for a whole body.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub format: &'a str,
    pub delimiter: &'a str,
}

fn joined(open: &str, items: Vec<Vec<u8>>, between: &str, close: &str) -> Vec<u8> {
    [open.as_bytes(), &items.join(between.as_bytes()), close.as_bytes()].concat()
}

fn escaped(text: &[u8], quote: &str, escape: impl Fn(u8) -> Option<&'static str>) -> Vec<u8> {
    let piece = |byte: &u8| escape(*byte).map_or(vec![*byte], Vec::from);
    joined(quote, text.iter().map(piece).collect(), "", quote)
}

fn backslash(byte: u8) -> Option<&'static str> {
    let escapes = ["\\\\", "\\t", "\\n", "\\r", "\\b"];
    b"\\\t\n\r\x08".iter().position(|special| *special == byte).map(|at| escapes[at])
}

fn name(field: &Field) -> Value {
    Value::Text(field.name.clone().into())
}

impl Generator {
    pub fn body(&mut self, style: Style<'_>, fields: &[Field]) -> Vec<u8> {
        let line_end = match style.format {
            "JSONEachRow" => self.pick(&["\n", "", "\r\n", ",\n", " "]),
            "Values" => self.pick(&[",", ", ", ",\n", " "]),
            format if format.starts_with("TSV") => "\n",
            _ => self.pick(&["\n", "\r\n"]),
        };
        let mut fields: Vec<_> = fields.iter().collect();
        let mut lines = Vec::new();
        let separated = style.format.starts_with("CSV") || style.format.starts_with("TSV");
        if style.format.contains("WithNames") || (separated && self.oddly()) {
            self.rng.shuffle(&mut fields);
            if fields.len() > 1 && self.oddly() {
                fields.pop();
            }
            lines.push(self.row(style, fields.iter().map(|field| name(field)).collect()));
            if style.format.ends_with("AndTypes") || self.oddly() {
                let types = fields.iter().map(|field| Value::Text(field.type_name.clone().into()));
                lines.push(self.row(style, types.collect()));
            }
        }
        for _ in 0..self.rng.usize(1..if self.odd { 3 } else { 6 }) {
            let values = fields.iter().map(|field| self.cell(&field.data_type)).collect();
            lines.push(match style.format {
                "JSONEachRow" => self.object(&fields, values),
                _ => self.row(style, values),
            });
        }
        let open = if self.oddly() { "\u{FEFF}" } else { "" };
        let close = match style.format {
            "JSONEachRow" | "Values" => self.pick(&["", "\n", ";", ";\n"]),
            _ if self.oddly() => self.pick(&["", "\n\n", "\r\n", " "]),
            _ => line_end,
        };
        joined(open, lines, line_end, close)
    }

    /// A value that `CAST` reads from a string, in hexadecimal.
    pub(super) fn literal_text(&mut self, data_type: &DataType) -> String {
        let text = match self.value(data_type.non_null()) {
            Value::Text(text) => text,
            other => self.literal(&other),
        };
        text.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// NULL stands for the default, except where that would put zeros into an enum.
    fn cell(&mut self, data_type: &DataType) -> Value {
        let plain = !matches!(data_type, DataType::Enum { .. } | DataType::Tuple { .. });
        if plain && self.one_in(10) { Value::Null } else { self.value(data_type) }
    }

    fn row(&mut self, style: Style<'_>, values: Vec<Value>) -> Vec<u8> {
        let mut cells = |write: &dyn Fn(&mut Self, &Value) -> Vec<u8>| {
            values.iter().map(|value| write(self, value)).collect()
        };
        match &style.format[..3] {
            "CSV" => joined("", cells(&|this, value| this.csv(value, style)), style.delimiter, ""),
            "TSV" => joined("", cells(&Self::tsv), "\t", ""),
            "Val" => joined("(", cells(&Self::literal), ", ", ")"),
            _ => joined("[", cells(&Self::json), ",", "]"),
        }
    }

    fn object(&mut self, fields: &[&Field], values: Vec<Value>) -> Vec<u8> {
        let mut members: Vec<_> = fields.iter().map(|field| name(field)).zip(values).collect();
        if self.one_in(4) {
            let unknown = self.value(&"Map(String, Array(Nullable(String)))".parse().unwrap());
            members.push((Value::Text(b"unknown".into()), unknown));
        }
        if self.oddly() {
            let key = self.pick(fields).name.to_ascii_uppercase();
            members.push((Value::Text(key.into()), Value::Null));
        }
        self.rng.shuffle(&mut members);
        members.retain(|_| !self.one_in(8));
        self.json(&Value::Map(members))
    }

    fn json(&mut self, value: &Value) -> Vec<u8> {
        let comma = self.pick(&[",", ", ", " ,\n"]);
        match value {
            Value::Null => b"null".into(),
            Value::Number(text) if self.one_in(3) => format!("\"{text}\"").into(),
            Value::Number(text) | Value::Word(text) => text.clone().into(),
            Value::Text(text) => match str::from_utf8(text) {
                Ok(text) if !text.is_ascii() && self.rng.bool() => {
                    let units = text.encode_utf16().map(|unit| format!("\\u{unit:04X}").into());
                    joined("\"", units.collect(), "", "\"")
                }
                _ => escaped(text, "\"", |b| if b == b'"' { Some("\\\"") } else { backslash(b) }),
            },
            Value::Map(entries) => {
                let members = entries.iter().map(|(key, value)| self.member(key, value));
                joined("{", members.collect(), comma, "}")
            }
            Value::Tuple(names, items) if !names.is_empty() && !self.oddly() => {
                let keys = names.iter().map(|name| Value::Text(name.clone().into()));
                let mut members: Vec<_> =
                    keys.zip(items).map(|(k, v)| self.member(&k, v)).collect();
                self.rng.shuffle(&mut members);
                members.retain(|_| !self.oddly());
                joined("{", members, comma, "}")
            }
            Value::Array(items) | Value::Tuple(_, items) => {
                joined("[", items.iter().map(|item| self.json(item)).collect(), comma, "]")
            }
        }
    }

    fn member(&mut self, key: &Value, value: &Value) -> Vec<u8> {
        let key = match key {
            Value::Number(text) => format!("\"{text}\"").into(),
            other => self.json(other),
        };
        [key, self.pick(&[":", ": ", " : "]).into(), self.json(value)].concat()
    }

    fn literal(&mut self, value: &Value) -> Vec<u8> {
        let (comma, quote) = (self.pick(&[",", ", ", " , "]), self.pick(&["\\'", "''"]));
        let mut all = |items: &[Value]| items.iter().map(|item| self.literal(item)).collect();
        match value {
            Value::Null => b"NULL".into(),
            Value::Number(text) | Value::Word(text) => text.clone().into(),
            Value::Text(text) => {
                escaped(text, "'", |byte| if byte == b'\'' { Some(quote) } else { backslash(byte) })
            }
            Value::Array(items) => joined("[", all(items), comma, "]"),
            Value::Tuple(_, items) => joined("(", all(items), comma, ")"),
            Value::Map(entries) => {
                let entry = |(key, value): &_| [self.literal(key), self.literal(value)].join(&b':');
                joined("{", entries.iter().map(entry).collect(), comma, "}")
            }
        }
    }

    fn tsv(&mut self, value: &Value) -> Vec<u8> {
        match value {
            Value::Null => b"\\N".into(),
            Value::Text(text) => escaped(text, "", backslash),
            other => self.literal(other),
        }
    }

    fn csv(&mut self, value: &Value, style: Style<'_>) -> Vec<u8> {
        let text = match value {
            Value::Null => return if self.oddly() { b"".into() } else { b"\\N".into() },
            Value::Word(text) => return text.clone().into(),
            Value::Tuple(_, items) => {
                let fields = items.iter().map(|item| self.csv(item, style));
                return joined("", fields.collect(), style.delimiter, "");
            }
            Value::Text(text) => text.clone(),
            other => self.literal(other),
        };
        let simple = |byte: &u8| byte.is_ascii_alphanumeric() || b"-+.: ".contains(byte);
        let plain = !text.is_empty() && text.iter().all(simple) && text.trim_ascii() == text;
        let field = match (plain && self.rng.bool()) || self.oddly() {
            true => text,
            false => escaped(&text, "\"", |byte| (byte == b'"').then_some("\"\"")),
        };
        let mut blank = || if self.oddly() { self.pick(&[" ", "\t"]) } else { "" };
        joined(blank(), vec![field], "", blank())
    }
}
