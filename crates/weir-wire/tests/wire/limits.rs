//! What a peer declares costs nothing until it has sent the bytes, and large blocks stream.

use std::sync::Arc;

use weir_columns::{Block, Column, Cursor, DecodeError, Field, Put};
use weir_wire::frame::{self, FrameError};
use weir_wire::{ClientDecoder, ClientPacket, Data};

const BYTES_MAX: usize = 1 << 20;

/// A Data packet of one column, up to its values.
fn head(type_name: &str, rows: usize) -> Vec<u8> {
    let mut bytes = vec![2, 0, 0, 1];
    bytes.put_size(rows);
    bytes.put_string("a");
    bytes.put_string(type_name);
    bytes.push(0);
    bytes
}

fn decode(bytes: &[u8]) -> Result<ClientPacket, DecodeError> {
    ClientDecoder::new(BYTES_MAX).decode(&mut Cursor::new(bytes))
}

#[test]
fn an_expected_block_shares_its_fields_and_keeps_to_the_same_limit() {
    let fields: Arc<[Field]> = [Field::new("a", "String").unwrap()].into();
    let bytes = [head("String", 1000), vec![0; 1000]].concat();
    let decode = |bytes_max, expected: Option<&Arc<[Field]>>| {
        let mut decoder = ClientDecoder::new(bytes_max);
        decoder.expected = expected.cloned();
        decoder.decode(&mut Cursor::new(&bytes))
    };
    let least = (0..BYTES_MAX).find(|bytes_max| decode(*bytes_max, None).is_ok()).unwrap();
    assert_eq!(decode(least - 1, Some(&fields)), Err(DecodeError::TooLarge));
    let Ok(ClientPacket::Data(data)) = decode(least, Some(&fields)) else { panic!("no block") };
    assert!(Arc::ptr_eq(&data.block.fields, &fields));
    assert_eq!(Ok(ClientPacket::Data(data)), decode(least, None));
}

#[test]
fn values_are_taken_as_they_arrive() {
    let field = Field::new("a", "Array(Tuple(Nullable(String), LowCardinality(String)))").unwrap();
    let mut column = Column::new(&field.data_type);
    let Column::Array { ends, items } = &mut column else { panic!("not an array") };
    let Column::Tuple(items) = &mut **items else { panic!("not a tuple") };
    for row in 0..2000 {
        items.iter_mut().for_each(|item| item.push_scalar(format!("text {row}").as_bytes()));
        ends.push(row + 1);
    }
    let packet = ClientPacket::Data(Data::of(Block::from_iter([(field, column)])));
    let (mut decoder, mut bytes, mut waiting) = (ClientDecoder::new(BYTES_MAX), vec![], vec![]);
    packet.encode(decoder.transport, &mut bytes);
    let mut decoded = Err(DecodeError::Incomplete);
    for piece in bytes.chunks(7) {
        assert!(decoded == Err(DecodeError::Incomplete) && waiting.len() < 100);
        waiting.extend_from_slice(piece);
        let mut input = Cursor::new(&waiting);
        decoded = decoder.decode(&mut input);
        waiting = input.rest().to_vec();
    }
    assert!(decoded == Ok(packet));
}

#[test]
fn a_string_past_the_limit_is_refused_by_its_length() {
    let mut bytes = head("String", 1);
    bytes.put_size(BYTES_MAX + 1);
    assert_eq!(decode(&bytes), Err(DecodeError::TooLarge));
}

#[test]
fn a_dictionary_cannot_expand_past_the_limit() {
    for index in [0, 1] {
        let mut bytes = head("LowCardinality(Nullable(FixedString(1000)))", 10_000);
        [1, 0x600, 2].into_iter().for_each(|word| bytes.put_u64(word));
        bytes.extend([0; 2000]);
        bytes.put_u64(10_000);
        bytes.extend([index; 10_000]);
        assert_eq!(decode(&bytes), Err(DecodeError::TooLarge));
    }
}

#[test]
fn the_types_that_a_name_stands_for_count() {
    let bytes = head(&format!("Tuple({}Ring)", "Polygon,".repeat(9000)), 0);
    assert_eq!(decode(&bytes), Err(DecodeError::TooLarge));
}

#[test]
fn a_frame_gets_no_memory_for_sizes_that_it_only_declares() {
    let read = |method: u8, size: u32, raw_size: u32| {
        let frame = [&[method][..], &size.to_le_bytes(), &raw_size.to_le_bytes(), &[0; 8]].concat();
        let sum = cityhash_rs::cityhash_102_128(&frame).rotate_left(64).to_le_bytes();
        let mut out = Vec::new();
        let read = frame::read(&mut Cursor::new(&[&sum, &*frame].concat()), BYTES_MAX, &mut out);
        (read, out.capacity())
    };
    for method in [0x02, 0x82, 0x90] {
        assert_eq!(read(method, 17, 1 << 20), (Err(FrameError::Corrupt), 0));
        assert_eq!(read(method, 1 << 29, 1), (Err(FrameError::TooLarge), 0));
    }
}
