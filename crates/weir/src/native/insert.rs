//! Takes a native INSERT's rows, as blocks or inline in its text.

use std::io;

use weir_columns::native::{Framing, write_block};
use weir_columns::{Block, Column, DecodeError};
use weir_formats::sql::Insert;
use weir_wire::{ClientPacket, Data, Feature, Query, ServerPacket};

use super::backend::NativeCaller;
use super::client::{Client, unexpected};
use super::relay::Answered;
use super::session::Session;
use crate::intake::{Admitted, Obstacle, Receipt, admit};

enum Blocks {
    /// All of them, in the Native format.
    Complete(Vec<u8>),
    Cancelled,
    /// The client is still sending.
    Unbatchable(Obstacle),
}

impl Session<'_> {
    /// Returns false if the INSERT must pass through. `answered` then says how far weir has already
    /// played the server's part.
    pub(super) async fn insert(
        &mut self,
        query: &Query,
        insert: &Insert,
        inline: Option<(&str, &[u8])>,
        answered: &mut Answered,
    ) -> io::Result<bool> {
        let (client, proxy) = (&mut self.client, &*self.front.proxy);
        let mut caller = NativeCaller { backend: &mut self.backend, query };
        let mut admitted = match admit(proxy, &mut caller, insert).await {
            Ok(Some(admitted)) => admitted,
            Ok(None) => return Ok(false),
            Err(refusal) => return client.refuse(refusal).await.map(|()| true),
        };
        let blocks;
        let (format, data) = match inline {
            Some(inline) => inline,
            None => {
                match receive_blocks(
                    client,
                    &admitted,
                    answered,
                    proxy.config.limits.max_insert_bytes,
                )
                .await?
                {
                    Blocks::Complete(complete) => {
                        blocks = complete;
                        ("Native", &blocks[..])
                    }
                    Blocks::Cancelled => {
                        return client.send(&[ServerPacket::EndOfStream]).await.map(|()| true);
                    }
                    Blocks::Unbatchable(obstacle) => {
                        let Err(refusal) = admitted.decline(&obstacle) else { return Ok(false) };
                        client.refuse(refusal).await?;
                        return client.discard_until_end(Vec::new()).await.map(|()| true);
                    }
                }
            }
        };
        match admitted.accept(&mut caller, format, data).await {
            Ok(None) => return Ok(false),
            Ok(Some(receipt)) => {
                let mut packets = Vec::from_iter(inline.map(|_| progress(receipt)));
                packets.extend(profile_events(client, &admitted));
                packets.push(ServerPacket::EndOfStream);
                client.send(&packets).await?;
            }
            Err(refusal) => client.refuse(refusal).await?,
        }
        Ok(true)
    }
}

fn progress(Receipt { rows, bytes }: Receipt) -> ServerPacket {
    ServerPacket::Progress([rows, bytes, 0, rows, bytes, 0].map(|count| count as u64))
}

/// Some clients wait for this packet after each block.
fn profile_events(client: &Client, admitted: &Admitted<'_>) -> Option<ServerPacket> {
    let expected = client.decoder.transport.revision.has(Feature::ProfileEventsInInsert);
    (expected && admitted.profile.sends_profile_events)
        .then(|| ServerPacket::ProfileEvents(Data::default()))
}

async fn receive_blocks(
    client: &mut Client,
    admitted: &Admitted<'_>,
    answered: &mut Answered,
    bytes_max: usize,
) -> io::Result<Blocks> {
    let manners = &admitted.permit.manners;
    let own = || admitted.schema().map(|schema| Block::new(schema.layout.fields().clone()));
    let header = manners.header.clone().or_else(|| own().ok()).unwrap_or_default();
    let mut opening = Vec::from_iter(manners.table_columns.clone().map(ServerPacket::TableColumns));
    opening.push(ServerPacket::Data(Data::of(header.clone())));
    client.send(&opening).await?;
    answered.header = true;

    let mut native = Vec::new();
    while native.len() <= bytes_max {
        match client.receive_more().await? {
            Ok(ClientPacket::Data(data)) if data.is_end() => return Ok(Blocks::Complete(native)),
            Ok(ClientPacket::Data(data)) => {
                if data.block.rows() > 0 {
                    write_block(&by_name(&header, data.block), Framing::Plain, &mut native);
                }
                if let Some(packet) = profile_events(client, admitted) {
                    client.send(&[packet]).await?;
                    answered.blocks += 1;
                }
            }
            Ok(ClientPacket::Cancel) => return Ok(Blocks::Cancelled),
            Err(DecodeError::TooLarge) => break,
            Err(DecodeError::Type(error)) => {
                return Ok(Blocks::Unbatchable(Obstacle::new("type", error.to_string())));
            }
            other => return Err(client.hang_up(unexpected(other)).await),
        }
    }
    Ok(Blocks::Unbatchable(Obstacle::too_large()))
}

/// On this wire the server drops a column that the header lacks, and fills a missing one with
/// zeros, not with its DEFAULT.
fn by_name(header: &Block, block: Block) -> Block {
    if block
        .fields
        .iter()
        .map(|field| &field.name)
        .eq(header.fields.iter().map(|field| &field.name))
    {
        return block;
    }
    let column = |wanted: &weir_columns::Field| match block.column(&wanted.name) {
        Some((field, column)) => (field.clone(), column.clone()),
        None => {
            let mut zeros = Column::new(&wanted.data_type);
            (0..block.rows()).for_each(|_| zeros.push_default(&wanted.data_type));
            (wanted.clone(), zeros)
        }
    };
    header.fields.iter().map(column).collect()
}
