//! The body of a Data packet: a table name and a block, which may be inside compressed frames.

use weir_columns::native::{self, Framing};
use weir_columns::{Block, Column, Cursor, DataType, DecodeError, Field, Put};

use crate::{Feature, Revision, atomically, frame};

/// Field 1 (not an overflow block), field 2 (no bucket), end of fields.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0];

/// How a query's blocks travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transport {
    pub revision: Revision,
    pub compressed: bool,
}

impl Transport {
    fn framing(self) -> Framing {
        if self.revision.has(Feature::SerializationFlag) {
            Framing::WithSerializationFlag
        } else {
            Framing::Plain
        }
    }

    pub(crate) fn uncompressed(self) -> Self {
        Self { compressed: false, ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    /// Empty, except for an external table.
    pub table: String,
    /// In a block without rows, a type that weir does not support stands as `Nothing`.
    pub block: Block,
}

impl Data {
    pub fn of(block: Block) -> Self {
        Self { table: String::new(), block }
    }

    /// A block without columns ends a stream. One that only has no rows does not.
    pub fn is_end(&self) -> bool {
        self.block.columns.is_empty()
    }

    pub(crate) fn encode(&self, transport: Transport, out: &mut Vec<u8>) {
        out.put_string(&self.table);
        let mut raw = Vec::new();
        let target = if transport.compressed { &mut raw } else { &mut *out };
        target.reserve(self.block.byte_size());
        target.extend_from_slice(&BLOCK_INFO);
        native::write_block(&self.block, transport.framing(), target);
        frame::write(&raw, out);
    }
}

/// Reads one packet's block across calls, keeping the columns that are complete.
///
/// Nothing marks a block's last frame: it shows only when the last column has been read.
#[derive(Debug)]
pub(crate) struct DataReader {
    table: String,
    compressed: bool,
    /// Decompressed, and not yet part of a complete column.
    raw: Vec<u8>,
    block: PartialBlock,
}

impl DataReader {
    pub(crate) fn start(
        input: &mut Cursor<'_>,
        transport: Transport,
        bytes_max: usize,
    ) -> Result<Self, DecodeError> {
        let block = PartialBlock {
            framing: transport.framing(),
            dimensions: None,
            columns: Vec::new(),
            bytes_left: bytes_max,
        };
        let table = input.text()?.to_owned();
        Ok(Self { table, compressed: transport.compressed, raw: Vec::new(), block })
    }

    pub(crate) fn read(&mut self, input: &mut Cursor<'_>) -> Result<Data, DecodeError> {
        let block = if self.compressed { self.read_frames(input) } else { self.block.read(input) }?;
        Ok(Data { table: std::mem::take(&mut self.table), block })
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.block.columns.iter().map(|(_, column)| column.byte_size()).sum::<usize>()
            + self.raw.len()
    }

    fn read_frames(&mut self, input: &mut Cursor<'_>) -> Result<Block, DecodeError> {
        loop {
            let room = self.block.bytes_left.saturating_sub(self.raw.len());
            frame::read(input, room, &mut self.raw)?;
            let mut raw = Cursor::new(&self.raw);
            match self.block.read(&mut raw) {
                Err(DecodeError::Incomplete) => {
                    let used = self.raw.len() - raw.rest().len();
                    self.raw.drain(..used);
                }
                Ok(_) if !raw.is_empty() => {
                    return Err(DecodeError::invalid("a frame goes on after its block"));
                }
                done => return done,
            }
        }
    }
}

#[derive(Debug)]
struct PartialBlock {
    framing: Framing,
    dimensions: Option<(usize, usize)>,
    columns: Vec<(Field, Column)>,
    bytes_left: usize,
}

impl PartialBlock {
    fn read(&mut self, input: &mut Cursor<'_>) -> Result<Block, DecodeError> {
        let (columns, rows) = match self.dimensions {
            Some(dimensions) => dimensions,
            None => *self.dimensions.insert(atomically(input, read_head)?),
        };
        while self.columns.len() < columns {
            let mut ahead = Cursor::with_expansion(input.rest(), self.bytes_left);
            let (field, column) = match rows {
                0 => read_empty_column(&mut ahead, self.framing)?,
                _ => native::read_named_column(&mut ahead, rows, self.framing)?,
            };
            let size = column.byte_size() + field.name.len() + field.type_name.len();
            self.bytes_left = self.bytes_left.checked_sub(size).ok_or(DecodeError::TooLarge)?;
            self.columns.push((field, column));
            input.take(input.rest().len() - ahead.rest().len())?;
        }
        Ok(self.columns.drain(..).collect())
    }
}

fn read_head(input: &mut Cursor<'_>) -> Result<(usize, usize), DecodeError> {
    loop {
        match input.varint()? {
            0 => return native::read_dimensions(input),
            1 => input.take(1)?,
            2 => input.take(4)?,
            other => return Err(DecodeError::invalid(format!("unknown block field {other}"))),
        };
    }
}

fn read_empty_column(
    input: &mut Cursor<'_>,
    framing: Framing,
) -> Result<(Field, Column), DecodeError> {
    let (name, type_name) = (input.text()?.to_owned(), input.text()?.to_owned());
    if framing == Framing::WithSerializationFlag && input.u8()? != 0 {
        return Err(DecodeError::invalid("custom serialization"));
    }
    let data_type = type_name.parse().unwrap_or(DataType::Nothing);
    let column = Column::new(&data_type);
    Ok((Field { name, type_name, data_type }, column))
}
