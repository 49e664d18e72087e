//! Tells a field that was meant for a column, and is spelled otherwise.

/// What stands between names in a header that was read with the wrong delimiter, or in a path.
const SEPARATORS: [char; 7] = [';', ',', '|', '\t', ' ', '.', ':'];

/// Whether the field, or a part of it between delimiters, is the column's name but for its case and
/// its punctuation.
pub fn resembles(field: &str, column: &str) -> bool {
    let is_alike = |text: &str| letters(text).eq(letters(column));
    let parts = field.split(|c: char| SEPARATORS.contains(&c) || c.is_control());
    letters(column).next().is_some() && [field].into_iter().chain(parts).any(is_alike)
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::resembles;

    #[test]
    fn case_punctuation_and_delimiters_hide_no_name() {
        for field in ["ORDER_ID", " order_id", "orderId", "Order ID", "a;order_id", "t.order_id"] {
            assert!(resembles(field, "order_id"), "{field}");
        }
        for field in ["order", "id", "order_ids", "parent_order_id", ""] {
            assert!(!resembles(field, "order_id"), "{field}");
        }
    }
}
