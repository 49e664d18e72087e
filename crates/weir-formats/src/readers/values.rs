//! Values, as long as it holds only literals that the server reads without its SQL parser.

use super::positional::{Order, RowReader, read_rows};
use crate::builder::Builder;
use crate::scalar::Scalar;
use crate::shape::Kind;
use crate::text::{Scanner, literal};
use crate::unsure::Doubt;

pub(super) fn read(data: &[u8], rows: &mut Builder<'_>) -> Result<(), Doubt> {
    read_rows(Reader(Scanner::after_bom(data)), &Order::of_layout(rows.layout), rows)
}

struct Reader<'a>(Scanner<'a>);

impl RowReader for Reader<'_> {
    fn open_row(&mut self) -> Result<bool, Doubt> {
        if self.0.at_end_of_statement()? {
            return Ok(false);
        }
        self.0.punctuation(b'(').map(|()| true)
    }

    fn between_cells(&mut self) -> Result<(), Doubt> {
        self.0.punctuation(b',')
    }

    fn close_row(&mut self) -> Result<(), Doubt> {
        self.0.punctuation(b')')?;
        self.0.eat(b',');
        Ok(())
    }

    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), Doubt> {
        if literal::eat_null(&mut self.0) {
            // For an enum the server turns to its SQL parser, which may be switched off.
            let is_enum = matches!(rows.cell(at).1.kind, Kind::Scalar(Scalar::Enum(_)));
            return if is_enum { Err(Doubt::Null) } else { rows.null(at) };
        }
        if self.0.eat_word(b"DEFAULT") || self.0.eat_word(b"default") {
            return rows.default(at);
        }
        let (context, shape, column) = rows.cell(at);
        literal::value(&mut self.0, context, shape.begin(column))
    }
}
