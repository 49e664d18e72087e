//! Native packets. An input is a byte of options, the size of a socket's reads, then the stream.

use std::fmt::Debug;
use std::sync::Arc;

use weir_columns::{Cursor, DecodeError};
use weir_wire::{
    ClientDecoder, ClientHello, ClientPacket, Data, Revision, ServerDecoder, ServerPacket,
    Transport,
};

use crate::{BYTES_MAX, bounded};

const REVISIONS: [u64; 4] = [54412, 54429, 54454, 54460];

fn transport(options: u8) -> Transport {
    let revision = if options & 0x80 == 0 {
        Revision(REVISIONS[usize::from(options & 3)])
    } else {
        Revision::OURS
    };
    Transport { revision, compressed: options & 4 != 0 }
}

pub fn client_packets(input: &[u8]) -> bool {
    let [options, piece, stream @ ..] = input else { return false };
    let decoder = |transport, bytes_max| {
        let mut decoder = ClientDecoder::new(bytes_max);
        decoder.transport = transport;
        decoder.text_settings = Arc::new(["load_balancing".to_owned()].into());
        decoder
    };
    let transport = transport(*options);
    let packets = in_any_pieces(stream, *piece, || {
        let (mut decoder, mut addendum_due) = (decoder(transport, BYTES_MAX), false);
        move |input| {
            if addendum_due {
                ClientHello::decode_addendum(transport.revision, input)?;
                addendum_due = false;
            }
            let packet = decoder.decode(input)?;
            addendum_due = matches!(packet, ClientPacket::Hello(_));
            Ok(packet)
        }
    });
    for packet in &packets {
        let mut bytes = Vec::new();
        packet.encode(transport, &mut bytes);
        let mut again = Cursor::new(&bytes);
        assert_eq!(decoder(transport, usize::MAX).decode(&mut again).as_ref(), Ok(packet));
        assert!(again.is_empty());
        if let ClientPacket::Data(data) = packet {
            check_block(data);
            check_expecting(data, &bytes, transport);
            let is_plain_end = data.is_end() && data.table.is_empty();
            assert!(!is_plain_end || ClientPacket::ends_stream(&bytes, transport));
        }
    }
    !packets.is_empty()
}

pub fn server_packets(input: &[u8]) -> bool {
    let [options, piece, stream @ ..] = input else { return false };
    let transport = transport(*options);
    let decoder = |bytes_max| {
        let mut decoder = ServerDecoder::new(bytes_max);
        decoder.transport = transport;
        decoder
    };
    let packets = in_any_pieces(stream, *piece, || {
        let mut decoder = decoder(BYTES_MAX);
        move |input| decoder.decode(input)
    });
    for packet in packets.iter().filter(|packet| **packet != ServerPacket::Aside) {
        let mut bytes = Vec::new();
        packet.encode(transport, &mut bytes);
        let mut again = Cursor::new(&bytes);
        assert_eq!(decoder(usize::MAX).decode(&mut again).as_ref(), Ok(packet));
        assert!(again.is_empty());
        if let ServerPacket::Data(data) | ServerPacket::ProfileEvents(data) = packet {
            check_block(data);
        }
    }
    !packets.is_empty()
}

fn check_block(Data { block, .. }: &Data) {
    assert!(block.byte_size() <= BYTES_MAX);
    assert!(block.columns.iter().all(|column| column.len() == block.rows()));
}

/// What a decoder expects changes nothing that it reads, whether the packet is whole, cut or damaged.
fn check_expecting(Data { block, .. }: &Data, packet: &[u8], transport: Transport) {
    let (middle, mut damaged) = (packet.len() / 2, packet.to_vec());
    damaged[middle] ^= 1;
    let reversed = block.fields.iter().rev().cloned().collect();
    let expectations = [None, Some(block.fields.clone()), Some(reversed)];
    for bytes in [packet, &packet[..middle], &packet[..packet.len() - 1], &damaged] {
        let [plain, same, other] = expectations.clone().map(|expected| {
            let (mut decoder, mut input) = (ClientDecoder::new(BYTES_MAX), Cursor::new(bytes));
            (decoder.transport, decoder.expected) = (transport, expected);
            (bounded(bytes, || decoder.decode(&mut input)), input.rest().len())
        });
        assert_eq!([&same, &other], [&plain; 2]);
    }
}

/// The packets of a stream, which must not depend on how it arrives.
fn in_any_pieces<T, D>(stream: &[u8], piece: u8, decoder: impl Fn() -> D) -> Vec<T>
where
    T: PartialEq + Debug,
    D: FnMut(&mut Cursor<'_>) -> Result<T, DecodeError>,
{
    let whole = feed(stream, usize::MAX, decoder());
    assert_eq!(feed(stream, usize::from(piece) + 1, decoder()), whole);
    whole
}

fn feed<T>(
    stream: &[u8],
    piece: usize,
    mut decode: impl FnMut(&mut Cursor<'_>) -> Result<T, DecodeError>,
) -> Vec<T> {
    let (mut packets, mut waiting) = (Vec::new(), Vec::new());
    for piece in stream.chunks(piece) {
        waiting.extend_from_slice(piece);
        let mut input = Cursor::new(&waiting);
        loop {
            match bounded(stream, || decode(&mut input)) {
                Ok(packet) => packets.push(packet),
                Err(DecodeError::Incomplete) => break,
                Err(_) => return packets,
            }
        }
        waiting = input.rest().to_vec();
    }
    packets
}
