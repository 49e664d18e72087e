//! Patterns, encoded once. A row is then a copy of its pattern's bytes with the holes filled.

use weir_columns::Put;

use super::hole::{Hole, Numbers};
use super::pattern::{Cell, UNITS_PER_CENT};
use super::row::Row;
use super::schema::COLUMNS;

/// Shares no factor with the number of columns, so stepping by it visits each of them once.
const JSON_KEY_STRIDE: usize = 13;
const UNITS_PER_WHOLE: u128 = 100 * UNITS_PER_CENT as u128;

/// One piece of bytes for each pattern: a whole row, or its cell of one column.
pub struct Templates {
    numbers: Numbers,
    bytes: Vec<u8>,
    /// Each with its offset in `bytes`.
    holes: Vec<(u32, Hole)>,
    /// Where each piece starts in `bytes` and in `holes`, and where the last one ends.
    bounds: Vec<(u32, u32)>,
}

impl Templates {
    pub fn new(numbers: Numbers) -> Self {
        Self { numbers, bytes: Vec::new(), holes: Vec::new(), bounds: vec![(0, 0)] }
    }

    pub fn write(&self, rows: &[Row], out: &mut Vec<u8>) {
        for row in rows {
            let (from, first_hole) = self.bounds[row.pattern];
            let (to, end_hole) = self.bounds[row.pattern + 1];
            let start = out.len();
            out.extend_from_slice(&self.bytes[from as usize..to as usize]);
            for (offset, hole) in &self.holes[first_hole as usize..end_hole as usize] {
                hole.fill(row, self.numbers, &mut out[start + (offset - from) as usize..]);
            }
        }
    }

    /// Keys are not in the table's order, since the Kafka sink's are not.
    pub fn add_json(&mut self, cells: &[Cell]) {
        let mut separator = '{';
        for column in (1..=cells.len()).map(|step| step * JSON_KEY_STRIDE % cells.len()) {
            if matches!(cells[column], Cell::Default(_)) {
                continue;
            }
            self.put(format!("{separator}\"{}\":", COLUMNS[column].0));
            separator = ',';
            match &cells[column] {
                Cell::Text(text) => self.put(serde_json::Value::from(text.as_str()).to_string()),
                Cell::Null => self.put("null"),
                Cell::Hole(hole) if hole.is_string() => {
                    self.put("\"");
                    self.leave(*hole);
                    self.put("\"");
                }
                number => self.put_tab_separated(number),
            }
        }
        self.put("}\n");
        self.end_piece();
    }

    pub fn add_tab_separated(&mut self, cells: &[Cell]) {
        for (column, cell) in cells.iter().enumerate() {
            self.put_tab_separated(cell);
            self.put(if column + 1 < cells.len() { "\t" } else { "\n" });
        }
        self.end_piece();
    }

    pub fn add_row_binary(&mut self, cells: &[Cell]) {
        for (cell, (_, type_name, _)) in cells.iter().zip(COLUMNS) {
            let is_null = matches!(cell, Cell::Null);
            if is_nullable(type_name) {
                self.put([u8::from(is_null)]);
            }
            if !is_null {
                self.put_binary(cell);
            }
        }
        self.end_piece();
    }

    pub fn add_native_value(&mut self, cell: &Cell) {
        self.put_binary(cell);
        self.end_piece();
    }

    pub fn add_native_null_flag(&mut self, cell: &Cell) {
        self.put([u8::from(matches!(cell, Cell::Null))]);
        self.end_piece();
    }

    fn put_tab_separated(&mut self, cell: &Cell) {
        match cell {
            Cell::Text(text) => self.put(text.replace('\\', "\\\\").replace('\t', "\\t")),
            Cell::Integer(number, _) => self.put(number.to_string()),
            Cell::Decimal(units) => self.put(decimal(*units)),
            Cell::Null => self.put("\\N"),
            Cell::Hole(hole) => self.leave(*hole),
            Cell::Default(value) => self.put_tab_separated(value),
        }
    }

    fn put_binary(&mut self, cell: &Cell) {
        match cell {
            Cell::Text(text) => self.bytes.put_string(text),
            Cell::Integer(number, width) => self.put(&number.to_le_bytes()[..*width]),
            Cell::Decimal(units) => self.put(units.to_le_bytes()),
            // What a Native column holds under a NULL.
            Cell::Null => self.bytes.put_u64(0),
            Cell::Hole(hole) => {
                if hole.is_string() {
                    self.bytes.put_size(hole.width(self.numbers));
                }
                self.leave(*hole);
            }
            Cell::Default(value) => self.put_binary(value),
        }
    }

    fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(bytes.as_ref());
    }

    fn leave(&mut self, hole: Hole) {
        self.holes.push((self.bytes.len() as u32, hole));
        self.bytes.resize(self.bytes.len() + hole.width(self.numbers), 0);
    }

    fn end_piece(&mut self) {
        self.bounds.push((self.bytes.len() as u32, self.holes.len() as u32));
    }
}

pub fn is_nullable(type_name: &str) -> bool {
    type_name.starts_with("Nullable")
}

fn decimal(units: i128) -> String {
    let (sign, size) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
    let text = format!("{sign}{}.{:08}", size / UNITS_PER_WHOLE, size % UNITS_PER_WHOLE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
