//! JSONEachRow: one object a row, with anything from nothing to a comma between them.

use super::progress::Progress;
use crate::builder::Builder;
use crate::text::escape::json_string;
use crate::text::{Scanner, json, json_syntax};
use crate::unsure::UnsureCause;

pub(super) fn read(
    data: &[u8],
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let mut input = Scanner::new(data);
    if !progress.has_begun {
        input = Scanner::after_bom(data);
        input.skip_space();
        progress.in_array = input.eat(b'[');
    }
    let read = read_objects(&mut input, progress, rows);
    progress.unread = input.rest.len();
    read
}

fn read_objects(
    input: &mut Scanner<'_>,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let columns = rows.layout.shapes.len();
    let mut objects = Objects {
        given_in: vec![usize::MAX; columns],
        held: (0..columns).filter(|at| rows.is_held(*at)).collect(),
        has_skipped: false,
        scratch: Vec::new(),
    };
    input.skip_space();
    while input.peek() == Some(b'{') {
        objects.read(input, rows)?;
        input.skip_space();
        let has_comma = input.eat(b',');
        input.skip_space();
        UnsureCause::Syntax.unless(match (input.peek(), progress.in_array) {
            (Some(b'{'), true) => has_comma,
            (Some(b'{') | None, _) => true,
            _ => !has_comma,
        })?;
        progress.end_rows(1, input.rest.len(), rows)?;
    }
    if progress.in_array {
        input.expect(b']')?;
    }
    UnsureCause::Syntax.unless(input.at_end_of_statement()?)
}

struct Objects {
    /// For each column, the last row that gave it.
    given_in: Vec<usize>,
    /// The columns in which every row needs a cell.
    held: Vec<usize>,
    /// Whether this row has a field that matches no column.
    has_skipped: bool,
    scratch: Vec<u8>,
}

impl Objects {
    fn read(&mut self, input: &mut Scanner<'_>, rows: &mut Builder<'_>) -> Result<(), UnsureCause> {
        rows.begin_row()?;
        let row = rows.row();
        if input.apart(|input| self.members(input, rows))? < self.held.len() {
            let mut omitted = self.held.iter().filter(|at| self.given_in[**at] != row);
            omitted.try_for_each(|at| rows.omitted(*at))?;
        }
        if std::mem::take(&mut self.has_skipped) {
            rows.note_missed_keys(|at| self.given_in[at] != row);
        }
        Ok(())
    }

    /// Returns how many columns were given.
    #[inline(always)]
    fn members(
        &mut self,
        input: &mut Scanner<'_>,
        rows: &mut Builder<'_>,
    ) -> Result<usize, UnsureCause> {
        let (order, row) = (&rows.layout.key_order, rows.row());
        let (mut slot, mut given) = (0, 0);
        input.punctuation(b'{')?;
        if input.eat(b'}') {
            return Ok(0);
        }
        loop {
            let column = match order.predicted(slot, input.rest) {
                Some((at, length)) => {
                    input.take(length);
                    Some(at)
                }
                None => input.apart(|input| self.any_key(input, slot, rows))?,
            };
            if let Some(at) = column {
                UnsureCause::RepeatedField.unless(self.given_in[at] != row)?;
                if !rows.is_held(at) {
                    rows.name_column(at)?;
                    self.held.push(at);
                }
                (self.given_in[at], slot, given) = (row, at + 1, given + 1);
                input.skip_space();
                json::cell(input, rows, at)?;
            }
            if !input.eat(b',') {
                input.skip_space();
                if !input.eat(b',') {
                    return input.expect(b'}').map(|()| given);
                }
            }
            input.skip_space();
        }
    }

    /// Reads a key and its colon. If the key matches no column, its value is skipped too.
    #[inline(never)]
    fn any_key(
        &mut self,
        input: &mut Scanner<'_>,
        slot: usize,
        rows: &mut Builder<'_>,
    ) -> Result<Option<usize>, UnsureCause> {
        let layout = rows.layout;
        let key = json_string(input, &mut self.scratch)?;
        input.punctuation(b':')?;
        let is_key = |at: &usize| layout.fields()[*at].name.as_bytes() == key;
        let column = layout
            .key_order
            .likely(slot)
            .into_iter()
            .find(is_key)
            .or_else(|| layout.position(key).inspect(|at| layout.key_order.learn(slot, *at)));
        if column.is_none() {
            self.has_skipped = true;
            rows.skip_field(key)?;
            json_syntax::skip(input, &mut self.scratch)?;
        }
        Ok(column)
    }
}
