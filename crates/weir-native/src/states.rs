//! Takes blocks with aggregate states, whose ends only the server can find.
//!
//! They are copied blindly into the external table of a query that selects them back, with each
//! state as a string.

use std::io;

use tokio::time::timeout;
use weir_catalog::Refusal;
use weir_columns::Block;
use weir_ingest::{Admitted, Spool, past, with_fields};
use weir_upstream::{Connection, Error, carried, quote_name};
use weir_wire::{ClientPacket, Code, ServerPacket};

use crate::backend::NativeCaller;
use crate::client::{Client, SILENCE_MAX};

/// What the server calls an external table that has no name, as an INSERT's blocks have none.
const UNNAMED: &str = "_data";

/// The blocks in the Native format. After a refusal the client has been told, and is cut off.
pub async fn receive(
    client: &mut Client,
    caller: &mut NativeCaller<'_>,
    admitted: &Admitted<'_>,
    header: &Block,
    (mut spool, bytes_max): (Spool, usize),
) -> io::Result<Spool> {
    let values =
        Vec::from_iter(header.fields.iter().map(|field| carried(&quote_name(&field.name), field)));
    let clause = admitted.profile.select_clause(&admitted.profile.result_resets);
    let query = caller.question(&format!("SELECT {} FROM {UNNAMED}{clause}", values.join(", ")));
    let mut tail = Vec::new();
    let exchange = async {
        let mut server = caller.backend.take(None).await?;
        server.decoder.transport.compressed = query.compressed;
        server.send(vec![ClientPacket::Query(query)]).await?;
        let mut packet = copy_until_answer(client, &mut server, &mut tail, bytes_max).await;
        // Only the client's end mark shows that the server has had all of the INSERT.
        if packet.is_ok() && !ClientPacket::ends_stream(&tail, client.decoder.transport) {
            return Err(Refusal::new(Code::UNEXPECTED_PACKET_FROM_CLIENT, "unexpected packet"));
        }
        loop {
            match packet {
                Ok(ServerPacket::EndOfStream) => break,
                Ok(ServerPacket::Data(data)) if data.block.rows() > 0 => {
                    let block = with_fields(data.block.columns, header.fields.to_vec());
                    let block = block.ok_or(Refusal::new(
                        Code::TYPE_MISMATCH,
                        "the blocks do not have the header's types",
                    ))?;
                    admitted.spool_block(header, &block, &mut spool).await?;
                }
                Ok(_) => {}
                // The client has sent no block at all.
                Err(refusal)
                    if refusal.code() == Code::UNKNOWN_TABLE && server.ping().await.is_ok() =>
                {
                    break;
                }
                Err(refusal) => return Err(refusal),
            }
            packet = timeout(SILENCE_MAX, server.receive())
                .await
                .map_err(Error::from)
                .flatten()
                .map_err(Refusal::from);
        }
        caller.backend.connection = Some(server);
        Ok(())
    };
    match exchange.await {
        Ok(()) => Ok(spool),
        Err(refusal) => {
            let error = io::Error::other(refusal.exception.clone());
            client.refuse(refusal).await?;
            client.discard_until_end(tail).await?;
            Err(error)
        }
    }
}

/// The server says nothing before the end mark, unless it refuses the blocks.
async fn copy_until_answer(
    client: &mut Client,
    server: &mut Connection,
    tail: &mut Vec<u8>,
    bytes_max: usize,
) -> Result<ServerPacket, Refusal> {
    let mut copied = 0;
    loop {
        let mut bytes = Vec::new();
        client.take_undecoded(&mut bytes, tail);
        copied += bytes.len();
        if copied > bytes_max {
            return Err(past("the INSERT", "max_decompressed_bytes"));
        }
        timeout(SILENCE_MAX, server.link.write(&bytes))
            .await
            .map_err(Error::from)?
            .map_err(Error::from)?;
        tokio::select! {
            biased;
            packet = server.receive() => return Ok(packet?),
            filled = timeout(SILENCE_MAX, client.link.fill()) => filled.map_err(Error::from)?.map_err(Error::from)?,
        }
    }
}
