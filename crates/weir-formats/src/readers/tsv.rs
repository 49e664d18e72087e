//! TabSeparated.

use memchr::memchr3;

use super::header;
use super::header::{HeaderReader, Texts};
use super::positional::{RowReader, read_rows};
use super::progress::Progress;
use crate::builder::Builder;
use crate::format::Header;
use crate::settings::Tsv;
use crate::shape::Place;
use crate::text::escape::tsv_string;
use crate::text::{Scanner, literal, shortcut};
use crate::unsure::UnsureCause;

const NULL: &[u8] = b"\\N";

pub(super) fn read(
    data: &[u8],
    header: Header,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let input = header::skip_bom(data, header, progress, rows.layout)?;
    let (settings, is_last) = (&rows.settings.tsv, progress.is_last);
    let detect = settings.detect_header;
    read_rows(
        &mut Reader { input, settings, scratch: Vec::new() },
        |reader, rows| header::declared_or_detected(reader, header, detect, is_last, rows),
        progress,
        rows,
    )
}

#[derive(Clone)]
struct Reader<'a> {
    input: Scanner<'a>,
    settings: &'a Tsv,
    scratch: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// A field with its escapes unresolved. One that escapes a real tab or line end is cut short
    /// after the backslash, which no reader of a field accepts.
    #[inline]
    fn field(&mut self) -> Result<&'a [u8], UnsureCause> {
        let rest = self.input.rest;
        UnsureCause::Cut.unless(!rest.is_empty())?;
        Ok(self.input.take(memchr3(b'\t', b'\n', b'\r', rest).unwrap_or(rest.len())))
    }

    fn text(&mut self) -> Result<&[u8], UnsureCause> {
        match self.field()? {
            NULL => Ok(&[]),
            field => tsv_string(field, &mut self.scratch),
        }
    }
}

impl HeaderReader for Reader<'_> {
    fn is_empty(&self) -> bool {
        self.input.rest.is_empty()
    }

    fn texts(&mut self) -> Result<Texts, UnsureCause> {
        let mut texts = Texts::new();
        while texts.is_empty() || self.input.eat(b'\t') {
            header::push_text(&mut texts, self.text()?)?;
        }
        self.close_row().map(|()| texts)
    }
}

impl RowReader for Reader<'_> {
    fn unread(&self) -> usize {
        self.input.rest.len()
    }

    fn open_row(&mut self) -> Result<bool, UnsureCause> {
        Ok(!self.is_empty())
    }

    fn between_cells(&mut self) -> Result<(), UnsureCause> {
        self.input.expect(b'\t')
    }

    fn close_row(&mut self) -> Result<(), UnsureCause> {
        let line_end: &[u8] = if self.settings.crlf { b"\r\n" } else { b"\n" };
        UnsureCause::Syntax.unless(self.is_empty() || self.input.eat_word(line_end))
    }

    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        let (_, shape, column) = rows.cell(at);
        if shortcut::number(&mut self.input, |next| matches!(next, b'\t' | b'\n'), shape, column) {
            return Ok(());
        }
        let field = match self.field()? {
            NULL => return rows.null(at),
            [] if self.settings.empty_as_default => {
                // The server does not see that a field is empty before a carriage return.
                UnsureCause::Default.unless(self.input.peek() != Some(b'\r'))?;
                return rows.default(at);
            }
            field => field,
        };
        let (context, shape, column) = rows.cell(at);
        match shape.begin(column) {
            Place::Scalar(scalar, column) if scalar.is_text() => {
                scalar.push_field(tsv_string(field, &mut self.scratch)?, context.rules, column)
            }
            Place::Scalar(scalar, column) => scalar.push(field, context.rules, column),
            composite => literal::whole(field, context, composite),
        }
    }

    fn skip_cell(&mut self) -> Result<(), UnsureCause> {
        self.text().map(drop)
    }
}
