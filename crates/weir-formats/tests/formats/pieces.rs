//! However a body is cut into pieces, it gives the rows that it gives whole.

use std::sync::Arc;

use weir_columns::{Block, Field};
use weir_formats::{Fill, Format, Layout, Pieces, Rows, Settings, Unsure, decode};

use crate::generate::Generator;
use crate::oracle::{BYTES_MAX, Table, scale, settings};
use crate::robustness::FORMATS;

pub struct Case<'a> {
    pub format: Format,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub body: &'a [u8],
}

impl Case<'_> {
    /// `cuts` ascend. Each is where the data that has arrived ends.
    fn in_pieces(
        &self,
        cuts: impl IntoIterator<Item = usize>,
        bytes_max: usize,
    ) -> Result<Rows, Unsure> {
        let block = Block::new(self.layout.fields().clone());
        let deferred = vec![Vec::new(); block.columns.len()];
        let mut all = Rows {
            block,
            deferred,
            skipped: Vec::new(),
            missed_keys: Vec::new(),
            lacks_key: false,
        };
        let mut pieces = Pieces::new(self.format, self.layout, self.settings);
        let (mut cuts, mut start) = (cuts.into_iter(), 0);
        loop {
            let cut = cuts.next();
            let data = &self.body[start..cut.unwrap_or(self.body.len())];
            let (rows, taken) = pieces.next(data, cut.is_none(), bytes_max)?;
            for (omitted, more) in all.deferred.iter_mut().zip(rows.deferred) {
                omitted.extend(more.iter().map(|row| all.block.rows() + row));
            }
            all.block.append(&rows.block);
            start += taken;
            match cut {
                None if taken == data.len() => return Ok(all),
                None => assert!(taken > 0),
                Some(_) => {}
            }
        }
    }

    #[track_caller]
    pub fn assert_alike(
        &self,
        whole: &Result<Rows, Unsure>,
        cuts: impl IntoIterator<Item = usize>,
        bytes_max: usize,
    ) {
        let cuts = Vec::from_iter(cuts);
        let joined = self.in_pieces(cuts.iter().copied(), bytes_max);
        let is_alike = match (whole, &joined) {
            (Ok(a), Ok(b)) => a.block == b.block && a.deferred == b.deferred,
            (a, b) => a.is_err() && b.is_err(),
        };
        let (format, body) = (self.format, self.body.escape_ascii());
        assert!(is_alike, "{format:?} cut at {cuts:?}: {body}\n{whole:?}\n{joined:?}");
    }
}

#[test]
fn any_split_of_a_generated_body_gives_the_same_rows() {
    let settings = &settings(&[]);
    for seed in 0..4 * scale() as u64 {
        let mut generator = Generator::new(seed);
        let table = Table::new(&generator.columns());
        table.fill(&mut generator);
        for name in FORMATS.split_whitespace() {
            let (format, sound) = (Format::from_name(name).unwrap(), table.dump(name, &[]));
            for round in 0..10 {
                let body = &if round == 0 { sound.clone() } else { generator.damage(&sound) };
                let whole = decode(format, body, &table.layout, settings, BYTES_MAX);
                let step = if round == 0 { 1 } else { generator.rng.usize(20..200) };
                let case = Case { format, layout: &table.layout, settings, body };
                case.assert_alike(&whole, (0..=body.len()).step_by(step), BYTES_MAX);
            }
        }
    }
}

fn layout() -> Layout {
    let fields = [("a", "UInt32"), ("b", "String")]
        .map(|(name, type_name)| Field::new(name, type_name).unwrap());
    Layout::new(Arc::from(fields), vec![Fill::TypeDefault, Fill::Deferred], "UTC")
}

#[test]
fn separators_marks_and_headers_may_be_cut_anywhere() {
    let (layout, settings) = (&layout(), &settings(&[]));
    for (name, body, rows) in [
        ("JSONEachRow", "\u{FEFF} [ {\"a\":12} , {\"b\":\"\\ud83d\\ude00\"} ] ; ", Some(2)),
        ("JSONEachRow", "{\"a\":1},{\"a\":2}, ", Some(2)),
        ("JSONEachRow", "[{\"a\":1},]", None),
        ("JSONEachRow", "[{\"a\":1} {\"a\":2}]", None),
        ("JSONEachRow", "[{\"a\":1},{\"a\":2}", None),
        ("JSONEachRow", "{\"a\":1};{\"a\":2}", None),
        ("JSONEachRow", "{\"a\":1}\u{FEFF}{\"a\":2}", None),
        ("CSV", "b,a\nString,UInt32\n\"x\"\"\n\",12\r\ny ,345", Some(2)),
        ("TSV", "z\ta_column_that_the_table_does_not_have\ta\tb\n1\t2\t3\tx\n", Some(1)),
        ("CSV", "1,x\na,b\n", None),
        ("CSV", "1,x\n\r2,y\n", None),
        ("TSVWithNames", "b\n\u{FEFF}x\n\u{FEFF}y\n\n", Some(3)),
        ("Values", "(1,'a''b') , (23,DEFAULT);", Some(2)),
        ("Values", "('1','a'),(2,'b')", None),
    ] {
        let (format, body) = (Format::from_name(name).unwrap(), body.as_bytes());
        let whole = decode(format, body, layout, settings, BYTES_MAX);
        assert_eq!(
            whole.as_ref().ok().map(|rows| rows.block.rows()),
            rows,
            "{}",
            body.escape_ascii()
        );
        let case = Case { format, layout, settings, body };
        for cut in 0..=body.len() {
            case.assert_alike(&whole, [cut], BYTES_MAX);
            case.assert_alike(&whole, cut..=body.len(), 20);
        }
    }
}

#[test]
fn a_piece_stops_at_its_limit_and_a_bad_row_is_reported_before_the_end() {
    let (layout, settings) = (layout(), settings(&[]));
    let body = format!("{0}x\tx\n{0}", "7\tx\n".repeat(10)).into_bytes();
    let mut pieces = Pieces::new(Format::Tsv, &layout, &settings);
    let (rows, taken) = pieces.next(&body, false, 4 * 12).unwrap();
    assert_eq!((rows.block.rows(), taken), (4, 16));
    let unsure = pieces.next(&body[taken..], false, BYTES_MAX).unwrap_err();
    assert!(unsure.detail.starts_with("row 11: column \"a\""), "{unsure}");
}
