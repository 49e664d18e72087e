//! JSONCompactEachRow: one array a row.

use super::header;
use super::header::{HeaderReader, Texts};
use super::positional::{RowReader, read_rows};
use super::progress::Progress;
use crate::builder::Builder;
use crate::format::Header;
use crate::text::escape::json_string;
use crate::text::{Scanner, json, json_syntax};
use crate::unsure::UnsureCause;

pub(super) fn read(
    data: &[u8],
    header: Header,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let input = header::skip_bom(data, header, progress, rows.layout)?;
    let mut reader = Reader { input, scratch: Vec::new() };
    read_rows(&mut reader, |reader, rows| header::declared(reader, header, rows), progress, rows)
}

#[derive(Clone)]
struct Reader<'a> {
    input: Scanner<'a>,
    scratch: Vec<u8>,
}

impl HeaderReader for Reader<'_> {
    fn is_empty(&self) -> bool {
        self.input.rest.is_empty()
    }

    fn texts(&mut self) -> Result<Texts, UnsureCause> {
        let mut texts = Texts::new();
        self.input.skip_space();
        self.input.list(*b"[]", |input| {
            header::push_text(&mut texts, json_string(input, &mut self.scratch)?)
        })?;
        Ok(texts)
    }
}

impl RowReader for Reader<'_> {
    fn unread(&self) -> usize {
        self.input.rest.len()
    }

    fn open_row(&mut self) -> Result<bool, UnsureCause> {
        self.input.skip_space();
        if self.is_empty() {
            return Ok(false);
        }
        self.input.punctuation(b'[').map(|()| true)
    }

    fn between_cells(&mut self) -> Result<(), UnsureCause> {
        self.input.punctuation(b',')
    }

    fn close_row(&mut self) -> Result<(), UnsureCause> {
        self.input.punctuation(b']')?;
        self.input.eat(b',');
        Ok(())
    }

    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        json::cell(&mut self.input, rows, at)
    }

    fn skip_cell(&mut self) -> Result<(), UnsureCause> {
        json_syntax::skip(&mut self.input, &mut self.scratch).map(drop)
    }
}
