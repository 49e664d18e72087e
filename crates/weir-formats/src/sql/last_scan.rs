//! A connection's last INSERT. Clients send the same head, with all its columns, again and again.

use std::sync::Arc;

use super::{Insert, Scan, Source, scan};

/// What is kept counts against no budget.
const KEPT_BYTES_MAX: usize = 2 << 10;

#[derive(Default)]
pub struct LastScan(Option<Kept>);

struct Kept {
    /// The text before the data.
    head: Vec<u8>,
    scan: Arc<Scan>,
    /// Whether the head was the whole statement.
    was_alone: bool,
    /// Whether the head says the same whatever follows. Found out when it comes a second time.
    ends_itself: Option<bool>,
}

impl LastScan {
    /// Gives what [`scan`] gives.
    pub fn scan(
        &mut self,
        text: &[u8],
        complete: bool,
        parameters: &[(String, String)],
    ) -> Arc<Scan> {
        if !parameters.is_empty() {
            return scan(text, complete, parameters).into();
        }
        if let Some(kept) = &mut self.0
            && kept.holds_for(text, complete)
        {
            return kept.scan.clone();
        }
        let fresh = Arc::new(scan(text, complete, &[]));
        if let Scan::Insert(Insert { source: Source::Data { offset, .. }, .. }) = *fresh
            && offset <= KEPT_BYTES_MAX
        {
            let (head, was_alone) = (text[..offset].to_vec(), complete && offset == text.len());
            self.0 = Some(Kept { head, scan: fresh.clone(), was_alone, ends_itself: None });
        }
        fresh
    }
}

impl Kept {
    fn holds_for(&mut self, text: &[u8], complete: bool) -> bool {
        let Some(data) = text.strip_prefix(&self.head[..]) else { return false };
        (self.was_alone && complete && data.is_empty())
            || *self.ends_itself.get_or_insert_with(|| scan(&self.head, false, &[]) == *self.scan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_head_shares_its_scan() {
        for [first, second] in [
            ["INSERT INTO t (a, b) VALUES"; 2],
            ["INSERT INTO t FORMAT CSV\n1", "INSERT INTO t FORMAT CSV\n2"],
        ] {
            let mut last = LastScan::default();
            let [first, second] = [first, second].map(|text| last.scan(text.as_bytes(), true, &[]));
            assert!(Arc::ptr_eq(&first, &second), "{first:?}");
        }
    }

    #[test]
    fn no_statement_changes_what_the_next_one_means() {
        let heads = ["t VALUES", "t FORMAT CSV", "u FORMAT CSV", "{t:Identifier} FORMAT CSV"];
        let tails =
            ["", " ", "\n", "\r", "\r\n1", "\n\n1", "WithNames\n", " (1)", " -- c\n(1)", ";"];
        let mut statements = Vec::new();
        for text in
            heads.iter().flat_map(|head| tails.map(|tail| format!("INSERT INTO {head}{tail}")))
        {
            let named = |table: &str| vec![("t".to_owned(), table.to_owned())];
            for parameters in [Vec::new(), named("t"), named("u")] {
                statements.extend(
                    [true, false].map(|complete| (text.clone(), complete, parameters.clone())),
                );
            }
        }
        for first in &statements {
            for second in &statements {
                let mut last = LastScan::default();
                for (text, complete, parameters) in [first, second, second] {
                    let wanted = scan(text.as_bytes(), *complete, parameters);
                    let found = last.scan(text.as_bytes(), *complete, parameters);
                    assert_eq!(*found, wanted, "{second:?} after {first:?}");
                }
            }
        }
    }
}
