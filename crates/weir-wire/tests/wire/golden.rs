//! Conversations captured from real peers. `proto/native.md` says what each holds.

use std::sync::Arc;

use proptest::prelude::*;
use weir_columns::{Cursor, DecodeError};
use weir_wire::frame::{self, FrameError};
use weir_wire::{
    ClientDecoder, ClientHello, ClientPacket, Revision, ServerDecoder, ServerPacket, SettingValue,
    Transport,
};

const BYTES_MAX: usize = 1 << 20;
const CAPTURES: [(&str, u64, bool); 4] = [
    ("debian-54412-lz4", 54412, true),
    ("python-54429-lz4", 54429, true),
    ("python-54460-plain", 54460, false),
    ("python-54460-zstd", 54460, true),
];

struct Capture {
    transport: Transport,
    client: Vec<u8>,
    server: Vec<u8>,
}

fn captures() -> [Capture; 4] {
    CAPTURES.map(|(name, revision, compressed)| {
        let [client, server] = ["client", "server"].map(|side| {
            let path =
                format!("{}/../../proto/golden/{name}.{side}.hex", env!("CARGO_MANIFEST_DIR"));
            let dump = std::fs::read_to_string(path).unwrap();
            let pairs =
                dump.lines().flat_map(|line| line.split_once('|').unwrap().0.split_whitespace());
            pairs.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect()
        });
        Capture {
            transport: Transport { revision: Revision(revision), compressed },
            client,
            server,
        }
    })
}

/// Feeds `bytes` in pieces, as a socket would. Returns the packets, and why decoding stopped.
fn feed<T>(
    bytes: &[u8],
    piece: usize,
    mut decode: impl FnMut(&mut Cursor<'_>) -> Result<T, DecodeError>,
) -> (Vec<T>, DecodeError) {
    let (mut packets, mut waiting) = (Vec::new(), Vec::new());
    for piece in bytes.chunks(piece) {
        waiting.extend_from_slice(piece);
        let mut input = Cursor::new(&waiting);
        loop {
            match decode(&mut input) {
                Ok(packet) => packets.push(packet),
                Err(DecodeError::Incomplete) => break,
                Err(error) => return (packets, error),
            }
        }
        waiting = input.rest().to_vec();
    }
    (packets, DecodeError::Incomplete)
}

fn from_client(
    transport: Transport,
    bytes: &[u8],
    piece: usize,
) -> (Vec<ClientPacket>, DecodeError) {
    let (mut decoder, mut addendum_due) = (ClientDecoder::new(BYTES_MAX), false);
    decoder.transport = transport;
    decoder.text_settings = Arc::new(["load_balancing".to_owned()].into());
    feed(bytes, piece, |input| {
        if addendum_due {
            ClientHello::decode_addendum(transport.revision, input)?;
            addendum_due = false;
        }
        decoder
            .decode(input)
            .inspect(|packet| addendum_due = matches!(packet, ClientPacket::Hello(_)))
    })
}

fn from_server(
    transport: Transport,
    bytes: &[u8],
    piece: usize,
) -> (Vec<ServerPacket>, DecodeError) {
    let mut decoder = ServerDecoder::new(BYTES_MAX);
    decoder.transport = transport;
    feed(bytes, piece, |input| decoder.decode(input))
}

#[test]
fn each_client_sends_the_same_two_rows() {
    for Capture { transport, client, .. } in captures() {
        let (packets, _) = from_client(transport, &client, usize::MAX);
        let mut packets =
            packets.into_iter().filter(|packet| *packet != ClientPacket::Ping).skip(1);
        let Some(ClientPacket::Query(query)) = packets.next() else { panic!("no query") };
        assert_eq!((&query.id[..], query.compressed), (&b"golden"[..], transport.compressed));
        assert!(query.text.starts_with(b"INSERT INTO golden VALUES"));
        let threads =
            &query.settings.iter().find(|setting| setting.name == "max_threads").unwrap().value;
        assert!([SettingValue::Number(1), SettingValue::Text(b"1".into())].contains(threads));

        let Some(ClientPacket::Data(data)) = packets.nth(1) else { panic!("no block") };
        let mut cells = Vec::new();
        for row in 0..data.block.rows() {
            data.block.columns.iter().for_each(|column| column.write_cell(row, &mut cells));
        }
        assert_eq!(cells, b"\x01\0\0\0\x03\x01a\x01b\x01a\x01\x02\0\0\0\0\0\x01x");
        assert!(ClientPacket::ends_stream(&client, transport));
    }
}

#[test]
fn the_server_sends_a_header_and_ends_each_query() {
    for (Capture { transport, server, .. }, (name, ..)) in captures().into_iter().zip(CAPTURES) {
        let (mut packets, _) = from_server(transport, &server, usize::MAX);
        packets.retain(|packet| {
            !matches!(packet, ServerPacket::Pong | ServerPacket::ProfileEvents(_))
        });
        let [
            ServerPacket::Hello(hello),
            ServerPacket::TableColumns(_),
            ServerPacket::Data(header),
            ServerPacket::EndOfStream,
            rest @ ..,
        ] = &packets[..]
        else {
            panic!("{name}: {packets:?}");
        };
        assert_eq!((hello.version[0], &*hello.time_zone), (26, "Asia/Shanghai"));
        assert_eq!(header.block.fields[1].type_name, "Array(LowCardinality(String))");
        let failed = matches!(rest, [ServerPacket::Exception(error)] if error.code.0 == 47);
        assert_eq!(failed, name.starts_with("python"));
    }
}

#[test]
fn every_prefix_needs_more_and_any_split_gives_the_same_packets() {
    fn check<T: PartialEq + std::fmt::Debug>(
        bytes: &[u8],
        decode: impl Fn(&[u8], usize) -> (Vec<T>, DecodeError),
    ) {
        let (whole, _) = decode(bytes, usize::MAX);
        for length in 1..bytes.len() {
            let (packets, stop) = decode(&bytes[..length], usize::MAX);
            assert!(
                stop == DecodeError::Incomplete && packets.len() < whole.len(),
                "{length}: {stop}"
            );
            assert_eq!(packets, whole[..packets.len()]);
        }
        for piece in [1, 2, 7, 64] {
            assert_eq!(decode(bytes, piece).0, whole);
        }
    }
    for Capture { transport, client, server } in captures() {
        check(&client, |bytes, piece| from_client(transport, bytes, piece));
        check(&server, |bytes, piece| from_server(transport, bytes, piece));
    }
}

#[test]
fn a_query_is_written_back_as_its_client_wrote_it() {
    for Capture { transport, client, .. } in captures() {
        let (packets, _) = from_client(transport, &client, usize::MAX);
        for packet in packets.iter().filter(|packet| !matches!(packet, ClientPacket::Data(_))) {
            let mut bytes = Vec::new();
            packet.encode(transport, &mut bytes);
            assert!(client.windows(bytes.len()).any(|window| window == bytes), "{packet:?}");
        }
    }
}

#[test]
fn a_frame_is_refused_before_it_is_expanded_past_the_limit() {
    let mut framed = Vec::new();
    frame::write(&[0; 1000], &mut framed);
    let mut out = Vec::new();
    assert_eq!(frame::read(&mut Cursor::new(&framed), 999, &mut out), Err(FrameError::TooLarge));
    assert_eq!(frame::read(&mut Cursor::new(&framed), 1000, &mut out), Ok(()));
    assert_eq!(out, [0; 1000]);
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn damage_never_panics(number in 0..4_usize, edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        static ALL: std::sync::LazyLock<[Capture; 4]> = std::sync::LazyLock::new(captures);
        let Capture { transport, client, server } = &ALL[number];
        let [client, server] = [client, server].map(|bytes| {
            let mut damaged = bytes.clone();
            edits.iter().for_each(|(at, byte)| damaged[at.index(bytes.len())] = *byte);
            damaged
        });
        let (packets, _) = from_client(*transport, &client, 100);
        for packet in packets {
            if let ClientPacket::Data(data) = packet {
                prop_assert!(data.block.columns.iter().all(|column| column.len() == data.block.rows()));
            }
        }
        from_server(*transport, &server, 100);
    }
}
