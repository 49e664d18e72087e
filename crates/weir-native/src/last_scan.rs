//! A connection's last statement. Drivers send the same INSERT, with all its columns, for each block.

use std::sync::Arc;

use weir_formats::sql::{Scan, scan};

/// What is kept counts against no budget.
const TEXT_BYTES_MAX: usize = 2 << 10;

#[derive(Default)]
pub struct LastScan(Option<(Vec<u8>, Arc<Scan>)>);

impl LastScan {
    pub fn scan(&mut self, text: &[u8], parameters: &[(String, String)]) -> Arc<Scan> {
        let fresh = || Arc::new(scan(text, true, parameters));
        if text.len() > TEXT_BYTES_MAX || !parameters.is_empty() {
            return fresh();
        }
        self.0.take_if(|(last, _)| last != text);
        self.0.get_or_insert_with(|| (text.to_vec(), fresh())).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_text_without_parameters_shares_a_scan() {
        let (mut last, named) = (LastScan::default(), b"INSERT INTO {t:Identifier} VALUES");
        let first = last.scan(b"INSERT INTO a VALUES", &[]);
        assert!(Arc::ptr_eq(&first, &last.scan(b"INSERT INTO a VALUES", &[])));
        let other = last.scan(b"INSERT INTO b VALUES", &[]);
        assert_ne!(other, first);
        for (table, wanted) in [("a", first), ("b", other)] {
            let scans = [last.scan(named, &[("t".into(), table.into())]), wanted];
            let [found, wanted] = scans.map(|scan| match &*scan {
                Scan::Insert(insert) => insert.table.clone(),
                other => panic!("{other:?}"),
            });
            assert_eq!(found, wanted);
        }
    }
}
