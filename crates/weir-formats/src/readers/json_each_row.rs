//! JSONEachRow: one object a row, with anything from nothing to a comma between them.

use super::Progress;
use crate::builder::Builder;
use crate::text::escape::json_string;
use crate::text::{Scanner, json, json_syntax};
use crate::unsure::Doubt;

pub(super) fn read(
    data: &[u8],
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), Doubt> {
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
) -> Result<(), Doubt> {
    let mut objects = Objects::new(rows.layout.shapes.len());
    input.skip_space();
    while input.peek() == Some(b'{') {
        objects.read(input, rows)?;
        input.skip_space();
        let has_comma = input.eat(b',');
        input.skip_space();
        Doubt::Syntax.unless(match (input.peek(), progress.in_array) {
            (Some(b'{'), true) => has_comma,
            (Some(b'{') | None, _) => true,
            _ => !has_comma,
        })?;
        progress.end_rows(1, input.rest.len(), rows)?;
    }
    if progress.in_array {
        input.expect(b']')?;
    }
    Doubt::Syntax.unless(input.at_end_of_statement()?)
}

/// What one object's keys tell about the next object's.
struct Objects {
    /// Entry 0 is the column that came first, and entry `at + 1` the one that followed column
    /// `at`. Clients repeat their order, so one comparison mostly takes the place of hashing.
    followers: Vec<usize>,
    /// For each column, the last row that gave it.
    given_in: Vec<usize>,
    scratch: Vec<u8>,
}

impl Objects {
    fn new(columns: usize) -> Self {
        let followers = (0..=columns).map(|at| at % columns).collect();
        Self { followers, given_in: vec![usize::MAX; columns], scratch: Vec::new() }
    }

    fn read(&mut self, input: &mut Scanner<'_>, rows: &mut Builder<'_>) -> Result<(), Doubt> {
        rows.begin_row()?;
        let (layout, row) = (rows.layout, rows.row());
        let (fields, mut slot, mut given) = (&layout.fields()[..], 0, 0);
        input.list(*b"{}", |input| {
            let key = json_string(input, &mut self.scratch)?;
            input.punctuation(b':')?;
            let mut at = self.followers[slot];
            if fields[at].name.as_bytes() != key {
                let Some(found) = layout.position(key) else {
                    rows.skip_field(key)?;
                    return json_syntax::skip(input, &mut self.scratch).map(drop);
                };
                (at, self.followers[slot]) = (found, found);
            }
            Doubt::RepeatedField.unless(self.given_in[at] != row)?;
            (self.given_in[at], slot, given) = (row, at + 1, given + 1);
            json::cell(input, rows, at)
        })?;
        if given < fields.len() {
            let mut omitted = (0..fields.len()).filter(|at| self.given_in[*at] != row);
            omitted.try_for_each(|at| rows.omitted(at))?;
        }
        Ok(())
    }
}
