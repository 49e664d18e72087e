//! Values, as long as it holds literals, and the few expressions that JDBC drivers write.

use super::order::Order;
use super::positional::{RowReader, read_rows};
use super::progress::Progress;
use crate::builder::Builder;
use crate::scalar::Scalar;
use crate::shape::{Kind, Place};
use crate::text::{Scanner, literal, shortcut};
use crate::unsure::UnsureCause;

pub(super) fn read(
    data: &[u8],
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let input = if progress.has_begun { Scanner::new(data) } else { Scanner::after_bom(data) };
    // A row that is cut and read again marks the same columns again.
    let mut reader = Reader { input, has_expression: std::mem::take(&mut progress.has_expression) };
    reader.has_expression.resize(rows.layout.fields().len(), false);
    let read = read_rows(&mut reader, |_, rows| Ok(Order::of_layout(rows.layout)), progress, rows);
    progress.has_expression = reader.has_expression;
    read
}

struct Reader<'a> {
    input: Scanner<'a>,
    has_expression: Vec<bool>,
}

impl Reader<'_> {
    #[inline(never)]
    fn any_cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        if self.expression(rows, at)? {
            return Ok(());
        }
        if self.has_expression[at] {
            UnsureCause::Value
                .unless(rows.cell(at).1.is_nullable() && literal::eat_null(&mut self.input))?;
            return rows.null(at);
        }
        if literal::eat_null(&mut self.input) {
            // For an enum the server turns to its SQL parser, which may be switched off.
            let is_enum = matches!(rows.cell(at).1.kind, Kind::Scalar(Scalar::Enum(_)));
            return if is_enum { Err(UnsureCause::Null) } else { rows.null(at) };
        }
        if self.input.eat_word(b"DEFAULT") || self.input.eat_word(b"default") {
            return rows.default(at);
        }
        let (context, shape, column) = rows.cell(at);
        literal::value(&mut self.input, context, shape.begin(column))
    }

    /// Reads the cell and returns true, if it is an expression.
    fn expression(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<bool, UnsureCause> {
        let (context, shape, column) = rows.cell(at);
        let is_quoted_number =
            self.input.peek() == Some(b'\'') && shape.scalar().is_some_and(Scalar::is_number);
        if !is_quoted_number && !self.input.eat_word(b"fromUnixTimestamp64Nano(") {
            return Ok(false);
        }
        UnsureCause::Value.unless(context.rules.settings.values_take_expressions)?;
        let Place::Scalar(scalar, column) = shape.begin(column) else {
            return Err(UnsureCause::Value);
        };
        if is_quoted_number {
            scalar.push_quoted_number(self.input.verbatim(b'\'')?, context.rules, column)?;
        } else {
            scalar.push_nanoseconds(self.input.word(), column)?;
            self.input.expect(b')')?;
        }
        self.has_expression[at] = true;
        Ok(true)
    }
}

impl RowReader for Reader<'_> {
    fn unread(&self) -> usize {
        self.input.rest.len()
    }

    fn open_row(&mut self) -> Result<bool, UnsureCause> {
        if self.input.at_end_of_statement()? {
            return Ok(false);
        }
        self.input.punctuation(b'(').map(|()| true)
    }

    #[inline]
    fn between_cells(&mut self) -> Result<(), UnsureCause> {
        self.input.punctuation(b',')
    }

    fn close_row(&mut self) -> Result<(), UnsureCause> {
        self.input.punctuation(b')')?;
        self.input.eat(b',');
        Ok(())
    }

    #[inline(always)]
    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        let (input, has_expression) = (&mut self.input, &mut self.has_expression[at]);
        let (context, shape, column) = rows.cell(at);
        let is_done = match input.peek() {
            Some(b'\'')
                if context.rules.settings.values_take_expressions
                    && shortcut::quoted_number(input, b'\'', shape, column) =>
            {
                *has_expression = true;
                true
            }
            _ if *has_expression => false,
            Some(b'\'') => shortcut::string(input, b'\'', column),
            _ => shortcut::number(input, |next| matches!(next, b',' | b')'), shape, column),
        };
        if is_done { Ok(()) } else { self.any_cell(rows, at) }
    }
}
