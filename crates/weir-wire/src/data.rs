//! The body of a Data packet: a table name and a block, which may be inside compressed frames.

use std::ops::Range;
use std::sync::Arc;

use weir_columns::native::{self, ColumnReader, Framing, Serialization};
use weir_columns::{Block, Column, Cursor, DataType, DecodeError, Field, Put};

use crate::{Feature, Revision, frame};

/// Field 1 (not an overflow block), field 2 (no bucket), end of fields.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0];
/// Smaller columns share a part, and with it a frame.
const PART_BYTES_MIN: usize = 64 << 10;
/// More than this is read column by column, with the limit on its size checked after each.
const AT_ONCE_BYTES_MAX: usize = 128 << 10;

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

    /// Adds bytes of a block, in frames if need be.
    pub fn write(self, raw: &[u8], out: &mut Vec<u8>) {
        if self.compressed { frame::write(raw, out) } else { out.extend_from_slice(raw) }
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
        let mut parts = BlockParts::new(&self.block, transport);
        while parts.next_bytes().is_some() {
            parts.write_next(out);
        }
    }
}

/// Encodes a Data packet's block a few columns at a time, so that it is never held a second time.
pub struct BlockParts<'a> {
    block: &'a Block,
    transport: Transport,
    /// The first column of the next part. `None` after the last part.
    next: Option<usize>,
    uncompressed: Vec<u8>,
}

impl<'a> BlockParts<'a> {
    pub(crate) fn new(block: &'a Block, transport: Transport) -> Self {
        Self { block, transport, next: Some(0), uncompressed: Vec::new() }
    }

    /// About how large the next part is before compression, if there is one.
    pub fn next_bytes(&self) -> Option<usize> {
        self.next_columns().map(|(_, bytes)| bytes)
    }

    pub fn write_next(&mut self, out: &mut Vec<u8>) {
        let Some((columns, _)) = self.next_columns() else { return };
        let Self { block, transport, .. } = *self;
        self.next = Some(columns.end).filter(|end| *end < block.columns.len());
        self.uncompressed.clear();
        let raw = if transport.compressed { &mut self.uncompressed } else { &mut *out };
        if columns.start == 0 {
            raw.extend_from_slice(&BLOCK_INFO);
            native::write_dimensions(block, raw);
        }
        for at in columns {
            native::write_named_column(
                &block.fields[at],
                &block.columns[at],
                transport.framing(),
                raw,
            );
        }
        frame::write(&self.uncompressed, out);
    }

    fn next_columns(&self) -> Option<(Range<usize>, usize)> {
        let (mut columns, mut bytes) = (self.next?..self.next?, 0);
        while bytes < PART_BYTES_MIN
            && let Some(column) = self.block.columns.get(columns.end)
        {
            (columns.end, bytes) = (columns.end + 1, bytes + column.byte_size());
        }
        Some((columns, bytes))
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
        expected: Option<&Arc<[Field]>>,
    ) -> Result<Self, DecodeError> {
        let block = PartialBlock {
            framing: transport.framing(),
            expected: expected.cloned(),
            dimensions: None,
            columns: Vec::new(),
            reader: None,
            whole: None,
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
    /// The fields that it is likely to have. They are tried once, when the dimensions have come.
    expected: Option<Arc<[Field]>>,
    dimensions: Option<(usize, usize)>,
    columns: Vec<(Field, Column)>,
    /// Present while the last column is being read.
    reader: Option<ColumnReader>,
    /// Present in its place if that column can be read only once it has all arrived.
    whole: Option<Serialization>,
    /// Not counting the values of that column.
    bytes_left: usize,
}

impl PartialBlock {
    fn read(&mut self, input: &mut Cursor<'_>) -> Result<Block, DecodeError> {
        let (columns, rows) = match self.dimensions {
            Some(dimensions) => dimensions,
            None => *self.dimensions.insert(input.atomically(read_head)?),
        };
        if let Some(block) = self.read_as_expected(input, (columns, rows)) {
            return Ok(block);
        }
        self.read_values(input)?;
        while self.columns.len() < columns {
            let (field, serialization) = input.atomically(|input| match rows {
                0 => read_any_field(input, self.framing),
                _ => native::read_field(input, self.framing),
            })?;
            self.spend(field_bytes(&field))?;
            match serialization {
                Serialization::Plain => {
                    self.reader = Some(ColumnReader::new(&field.data_type, 0..rows))
                }
                other => self.whole = Some(other),
            }
            let column = Column::new(&field.data_type);
            self.columns.push((field, column));
            self.read_values(input)?;
        }
        Ok(self.columns.drain(..).collect())
    }

    /// Takes a block that has all arrived and has the expected fields, without parsing its types.
    /// Any other is left unread, and so are its errors.
    fn read_as_expected(
        &mut self,
        input: &mut Cursor<'_>,
        dimensions: (usize, usize),
    ) -> Option<Block> {
        let expected = self.expected.take().filter(|fields| fields.len() == dimensions.0)?;
        // In a header, `Nothing` may stand for a type that weir cannot read.
        let is_unknown = |field: &Field| field.data_type == DataType::Nothing;
        if input.rest().len() > AT_ONCE_BYTES_MAX || expected.iter().any(is_unknown) {
            return None;
        }
        let room = self.bytes_left.checked_sub(expected.iter().map(field_bytes).sum())?;
        let mut ahead = Cursor::with_expansion(input.rest(), room);
        let block = native::read_columns_like(&mut ahead, self.framing, &expected, dimensions);
        let block = block.ok()?.filter(|block| block.byte_size() <= room)?;
        input.take(input.rest().len() - ahead.rest().len()).ok().map(|_| block)
    }

    /// Goes on with the last column, unless it is complete.
    fn read_values(&mut self, input: &mut Cursor<'_>) -> Result<(), DecodeError> {
        let mut ahead = Cursor::with_expansion(input.rest(), self.room());
        if let (Some(whole), Some((_, rows)), Some((field, column))) =
            (&self.whole, self.dimensions, self.columns.last_mut())
        {
            let (values, as_text) = whole.read(&mut ahead, field, rows)?;
            input.take(input.rest().len() - ahead.rest().len())?;
            let bytes = values.byte_size();
            (*field, *column, self.whole) = (as_text.unwrap_or(field.clone()), values, None);
            return self.spend(bytes);
        }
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

fn field_bytes(field: &Field) -> usize {
    field.name.len() + field.type_name.len() + field.data_type.inner_bytes()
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
fn read_any_field(
    input: &mut Cursor<'_>,
    framing: Framing,
) -> Result<(Field, Serialization), DecodeError> {
    let (name, type_name) = (input.text()?.to_owned(), input.text()?.to_owned());
    let data_type = type_name.parse().unwrap_or(DataType::Nothing);
    framing.read(input, &data_type)?;
    Ok((Field { name, type_name, data_type }, Serialization::Plain))
}

/// The start of a block whose one cell is a string of `bytes` bytes, which come next.
pub(crate) fn blob_head(column: &str, bytes: usize, transport: Transport) -> Vec<u8> {
    let mut raw = [&BLOCK_INFO[..], &[1, 1]].concat();
    [column, "String"].iter().for_each(|text| raw.put_string(text));
    raw.extend((transport.framing() == Framing::WithSerializationFlag).then_some(0));
    raw.put_size(bytes);
    raw
}
