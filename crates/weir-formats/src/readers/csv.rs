//! CSV. A tuple takes one field for each of its items.

use weir_columns::Column;

use super::header;
use super::header::{HeaderReader, Texts};
use super::positional::{RowReader, read_rows};
use super::progress::Progress;
use crate::builder::{Builder, Context};
use crate::format::Header;
use crate::scalar::Scalar;
use crate::settings::Csv;
use crate::shape::{Place, Shape};
use crate::text::escape::csv_string;
use crate::text::{Scanner, literal, shortcut};
use crate::unsure::UnsureCause;

pub(super) fn read(
    data: &[u8],
    header: Header,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let input = header::skip_bom(data, header, progress, rows.layout)?;
    let (settings, is_last) = (&rows.settings.csv, progress.is_last);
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
    settings: &'a Csv,
    scratch: Vec<u8>,
}

enum Field<'a> {
    Quoted(&'a [u8]),
    Bare(&'a [u8]),
    /// Bare, and blanks after it have been trimmed.
    Padded(&'a [u8]),
}

const NULL: &[u8] = b"\\N";

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

impl Reader<'_> {
    #[inline]
    fn field(&mut self) -> Result<Field<'_>, UnsureCause> {
        self.input.take_while(is_blank);
        match self.input.peek() {
            Some(b'"') => {
                let text = csv_string(&mut self.input, &mut self.scratch)?;
                self.input.take_while(is_blank);
                return Ok(Field::Quoted(text));
            }
            Some(b'\'') if self.settings.single_quotes => return Err(UnsureCause::Syntax),
            _ => {}
        }
        // Stopping at a quote makes the row unsure. The server takes one in a bare field, but
        // miscounts it when it cuts a large body into pieces.
        let delimiter = self.settings.delimiter;
        let text = self.input.take_while(|b| b != delimiter && !matches!(b, b'\n' | b'\r' | b'"'));
        let length = text.iter().rposition(|byte| !is_blank(*byte)).map_or(0, |last| last + 1);
        // Blanks at the very end of the data are kept by some versions.
        UnsureCause::Syntax.unless(length == text.len() || !self.input.rest.is_empty())?;
        Ok(if length == text.len() { Field::Bare(text) } else { Field::Padded(&text[..length]) })
    }

    #[inline(never)]
    fn any_cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        let empty_as_default = self.settings.empty_as_default;
        let (context, shape, column) = rows.cell(at);
        if !shape.items().is_empty() {
            return self.tuple(context, shape, column);
        }
        match self.field()? {
            Field::Bare(NULL) => rows.null(at),
            Field::Bare([]) if empty_as_default == Some(true) => rows.default(at),
            Field::Bare([]) if empty_as_default.is_none() => Err(UnsureCause::Default),
            field => value(field, context, shape, column),
        }
    }

    fn tuple(
        &mut self,
        context: &mut Context<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> Result<(), UnsureCause> {
        let Place::Tuple { items, columns, .. } = shape.begin(column) else {
            return Err(UnsureCause::Unsupported);
        };
        for (index, (item, column)) in items.iter().zip(columns).enumerate() {
            if index > 0 {
                self.between_cells()?;
            }
            if !item.items().is_empty() {
                self.tuple(context, item, column)?;
                continue;
            }
            match self.field()? {
                // A first NULL may be taken for the whole tuple.
                Field::Bare(NULL) if index == 0 => return Err(UnsureCause::Null),
                Field::Bare(NULL) => context.inner_null(item, column)?,
                Field::Bare([]) => return Err(UnsureCause::Default),
                field => value(field, context, item, column)?,
            }
        }
        Ok(())
    }
}

fn value(
    field: Field<'_>,
    context: &mut Context<'_>,
    shape: &Shape,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    let text = match (field, shape.scalar()) {
        (Field::Quoted(_), Some(Scalar::Bool))
        | (Field::Padded(_), Some(Scalar::Bool | Scalar::Moment(_) | Scalar::Time { .. }))
        | (Field::Padded(NULL), _) => return Err(UnsureCause::Value),
        (Field::Quoted(text) | Field::Bare(text) | Field::Padded(text), _) => text,
    };
    match shape.begin(column) {
        Place::Scalar(scalar, column) => scalar.push_field(text, context.rules, column),
        Place::Tuple { .. } => Err(UnsureCause::Unsupported),
        list => literal::whole(text, context, list),
    }
}

impl HeaderReader for Reader<'_> {
    fn is_empty(&self) -> bool {
        self.input.rest.is_empty()
    }

    fn texts(&mut self) -> Result<Texts, UnsureCause> {
        let mut texts = Texts::new();
        while texts.is_empty() || self.input.eat(self.settings.delimiter) {
            let (Field::Quoted(text) | Field::Bare(text) | Field::Padded(text)) = self.field()?;
            header::push_text(&mut texts, text)?;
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

    #[inline]
    fn between_cells(&mut self) -> Result<(), UnsureCause> {
        self.input.expect(self.settings.delimiter)
    }

    fn close_row(&mut self) -> Result<(), UnsureCause> {
        // The server takes LF CR for one line end too.
        let ended = self.is_empty()
            || self.input.eat_word(b"\r\n")
            || (self.input.eat(b'\n') && self.input.peek() != Some(b'\r'));
        UnsureCause::Syntax.unless(ended)
    }

    #[inline(always)]
    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        let (input, delimiter) = (&mut self.input, self.settings.delimiter);
        let (_, shape, column) = rows.cell(at);
        if input.peek() == Some(b'"') && shortcut::string(input, b'"', column) {
            input.take_while(is_blank);
            return Ok(());
        }
        let ends = |next| next == delimiter || next == b'\n';
        if shortcut::number(input, ends, shape, column) { Ok(()) } else { self.any_cell(rows, at) }
    }

    fn skip_cell(&mut self) -> Result<(), UnsureCause> {
        self.field().map(drop)
    }
}
