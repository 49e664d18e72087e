//! The body of a Data packet: a table name and a block, which may be inside compressed frames.

use weir_columns::native::{self, ColumnReader, Framing};
use weir_columns::{Block, Column, Cursor, DataType, DecodeError, Field, Put};

use crate::{Feature, Revision, frame};

/// Field 1 (not an overflow block), field 2 (no bucket), end of fields.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0];
/// Smaller columns share a frame.
const FRAME_BYTES_MIN: usize = 64 << 10;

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
        if !transport.compressed {
            out.reserve(self.block.byte_size());
            out.extend_from_slice(&BLOCK_INFO);
            return native::write_block(&self.block, transport.framing(), out);
        }
        // Compressed as it is written, so that the block is never held a second time.
        let mut raw = BLOCK_INFO.to_vec();
        native::write_block_in_parts(&self.block, transport.framing(), &mut raw, |raw| {
            if raw.len() >= FRAME_BYTES_MIN {
                frame::write(raw, out);
                raw.clear();
            }
        });
        frame::write(&raw, out);
    }
}

/// Reads one packet's block across calls, keeping the values that have arrived.
///
/// Nothing marks a block's last frame: it shows only when the last column has been read.
#[derive(Debug)]
pub(crate) struct DataReader {
    table: String,
    compressed: bool,
    /// Decompressed, and not yet part of a column.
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
            reader: None,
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
        let PartialBlock { columns, reader, .. } = &self.block;
        let values: usize = columns.iter().map(|(_, column)| column.byte_size()).sum();
        values + reader.as_ref().map_or(0, ColumnReader::dictionary_bytes) + self.raw.len()
    }

    fn read_frames(&mut self, input: &mut Cursor<'_>) -> Result<Block, DecodeError> {
        loop {
            let room = self.block.room().saturating_sub(self.raw.len());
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
    /// Present while the last column is being read.
    reader: Option<ColumnReader>,
    /// Not counting the values of that column.
    bytes_left: usize,
}

impl PartialBlock {
    fn read(&mut self, input: &mut Cursor<'_>) -> Result<Block, DecodeError> {
        let (columns, rows) = match self.dimensions {
            Some(dimensions) => dimensions,
            None => *self.dimensions.insert(input.atomically(read_head)?),
        };
        self.read_values(input)?;
        while self.columns.len() < columns {
            let field = input.atomically(|input| match rows {
                0 => read_any_field(input, self.framing),
                _ => native::read_field(input, self.framing),
            })?;
            self.spend(field.name.len() + field.type_name.len() + field.data_type.inner_bytes())?;
            self.reader = Some(ColumnReader::new(&field.data_type, 0..rows));
            let column = Column::new(&field.data_type);
            self.columns.push((field, column));
            self.read_values(input)?;
        }
        Ok(self.columns.drain(..).collect())
    }

    /// Goes on with the last column, unless it is complete.
    fn read_values(&mut self, input: &mut Cursor<'_>) -> Result<(), DecodeError> {
        let mut ahead = Cursor::with_expansion(input.rest(), self.room());
        let (Some(reader), Some((field, column))) = (&mut self.reader, self.columns.last_mut())
        else {
            return Ok(());
        };
        let read = reader.read(&mut ahead, &field.data_type, column);
        let read = read.map_err(|error| error.in_column(&field.name));
        input.take(input.rest().len() - ahead.rest().len())?;
        if self.unfinished_bytes() > self.bytes_left {
            return Err(DecodeError::TooLarge);
        }
        read?;
        self.bytes_left = self.room();
        self.reader = None;
        Ok(())
    }

    fn unfinished_bytes(&self) -> usize {
        let unfinished = self.reader.as_ref().zip(self.columns.last());
        unfinished.map_or(0, |(reader, (_, column))| reader.dictionary_bytes() + column.byte_size())
    }

    fn room(&self) -> usize {
        self.bytes_left.saturating_sub(self.unfinished_bytes())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(DecodeError::TooLarge)?;
        Ok(())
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

/// A column without rows may be of any type.
fn read_any_field(input: &mut Cursor<'_>, framing: Framing) -> Result<Field, DecodeError> {
    let (name, type_name) = (input.text()?.to_owned(), input.text()?.to_owned());
    framing.read(input)?;
    let data_type = type_name.parse().unwrap_or(DataType::Nothing);
    Ok(Field { name, type_name, data_type })
}
