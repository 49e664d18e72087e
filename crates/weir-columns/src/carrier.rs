//! Other spellings of a type, for values that travel as strings.

use crate::block::Field;
use crate::type_name::{TypeError, arguments_length, token_length};

const STATE: &str = "AggregateFunction";

impl Field {
    /// The type with `String` in place of each aggregate state. weir can read that.
    pub fn carrier_type(&self) -> String {
        replace(&self.type_name, STATE, |_| "String".into())
    }

    /// The type with the version of each state spelled out. A name leaves out version 0, and a
    /// server would then pick the version by the connection's revision.
    pub fn versioned_type(&self) -> String {
        replace(&self.type_name, STATE, |arguments| match arguments.as_bytes() {
            [b'0'..=b'9', ..] => format!("{STATE}({arguments})"),
            _ => format!("{STATE}(0, {arguments})"),
        })
    }

    /// The field with `String` in place of each `JSON`.
    pub fn with_json_as_text(&self) -> Result<Self, TypeError> {
        Self::new(&self.name, &replace(&self.type_name, "JSON", |_| "String".into()))
    }
}

/// Replaces each type of this name. `with` gets its arguments.
fn replace(type_name: &str, name: &str, with: impl Fn(&str) -> String) -> String {
    let (mut out, mut rest) = (String::new(), type_name);
    while let Some(length) = token_length(rest) {
        let word = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (token, after) = rest.split_at(word.unwrap_or(rest.len()).max(length));
        rest = after;
        // The name of a tuple's item has a space after it.
        if token != name || after.starts_with(' ') {
            out += token;
            continue;
        }
        let arguments = after.strip_prefix('(').and_then(|inside| {
            let length = arguments_length(inside)?;
            rest = &inside[length + 1..];
            Some(&inside[..length])
        });
        out += &with(arguments.unwrap_or_default());
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_types_are_replaced() {
        let field = Field::new(
            "x",
            "Tuple(JSON JSON(a Date), b AggregateFunction(sum, Enum8('JSON' = 1)), \
             c SimpleAggregateFunction(any, JSON), d AggregateFunction(1, count))",
        )
        .unwrap();
        assert_eq!(
            field.carrier_type(),
            "Tuple(JSON JSON(a Date), b String, c SimpleAggregateFunction(any, JSON), d String)"
        );
        let versioned = field.type_name.replace("(sum,", "(0, sum,");
        assert_eq!(field.versioned_type(), versioned);
        let as_text = field.type_name.replace("JSON(a Date)", "String").replace("JSON)", "String)");
        assert_eq!(field.with_json_as_text().unwrap().type_name, as_text);
    }
}
