//! Takes a native INSERT's rows, as blocks or inline in its text.

use std::io;

use weir_columns::native::{Framing, write_block};
use weir_columns::{Block, Column, DecodeError};
use weir_formats::sql::Insert;
use weir_wire::{ClientPacket, Code, Data, Feature, Query, ServerPacket};

use super::backend::NativeCaller;
use super::client::{Client, Received, Unread, unexpected};
use super::relay::Answered;
use super::session::Session;
use crate::budget::Spool;
use crate::intake::{Admitted, Obstacle, Receipt, admit, cost, past};
use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// A larger block is spooled in slices, each of which fits a piece of a large INSERT.
const SLICE_BYTES: usize = 512 << 10;

enum Blocks {
    /// All of them, in the Native format.
    Complete(Spool),
    Cancelled,
    /// The client is still sending, in this case and the next.
    Unbatchable(Obstacle),
    Refused(Refusal),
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
        let outcome = match inline {
            Some(inline) => accept(proxy, client, &mut admitted, &mut caller, inline).await,
            None => match receive_blocks(proxy, client, &admitted, answered).await? {
                Blocks::Complete(spool) => {
                    accept_blocks(proxy, client, &mut admitted, &mut caller, &spool).await
                }
                Blocks::Cancelled => {
                    return client.send(&[ServerPacket::EndOfStream]).await.map(|()| true);
                }
                Blocks::Unbatchable(obstacle) => match admitted.decline(&obstacle) {
                    Ok(()) => return Ok(false),
                    Err(refusal) => return refuse_midway(client, refusal).await,
                },
                Blocks::Refused(refusal) => return refuse_midway(client, refusal).await,
            },
        };
        match outcome {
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

async fn refuse_midway(client: &mut Client, refusal: Refusal) -> io::Result<bool> {
    client.decoder.reset();
    client.await_query();
    client.refuse(refusal).await?;
    client.discard_until_end(Vec::new()).await.map(|()| true)
}

async fn accept(
    proxy: &Proxy,
    client: &mut Client,
    admitted: &mut Admitted<'_>,
    caller: &mut NativeCaller<'_>,
    (format, data): (&str, &[u8]),
) -> Result<Option<Receipt>, Refusal> {
    proxy.budget.grow(&mut client.share, client.raw.len() + cost(data.len())).await?;
    admitted.accept(caller, (format, data), &mut client.share).await
}

async fn accept_blocks(
    proxy: &Proxy,
    client: &mut Client,
    admitted: &mut Admitted<'_>,
    caller: &mut NativeCaller<'_>,
    spool: &Spool,
) -> Result<Option<Receipt>, Refusal> {
    if spool.len() > proxy.config.limits.max_insert_bytes {
        if !admitted.is_keyed() {
            return admitted.decline(&Obstacle::too_large()).map(|()| None);
        }
        client.release();
        return Box::pin(admitted.accept_large(caller, "Native", spool)).await.map(Some);
    }
    proxy.budget.grow(&mut client.share, client.raw.len() + cost(spool.len())).await?;
    let data = spool.slice(0, spool.len()).map_err(Spool::failure)?;
    admitted.accept(caller, ("Native", &data), &mut client.share).await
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
    proxy: &Proxy,
    client: &mut Client,
    admitted: &Admitted<'_>,
    answered: &mut Answered,
) -> io::Result<Blocks> {
    let manners = &admitted.permit.manners;
    let own = || admitted.schema().map(|schema| Block::new(schema.layout.fields().clone()));
    let header = manners.header.clone().or_else(|| own().ok()).unwrap_or_default();
    let mut opening = Vec::from_iter(manners.table_columns.clone().map(ServerPacket::TableColumns));
    opening.push(ServerPacket::Data(Data::of(header.clone())));
    client.send(&opening).await?;
    answered.header = true;

    let (limits, is_keyed) = (&proxy.config.limits, admitted.is_keyed());
    if is_keyed {
        (client.keeps_raw, client.decoder.block_bytes_max) = (false, limits.max_block_bytes);
    }
    let mut spool = Spool::new(&proxy.budget);
    loop {
        if is_keyed && spool.len() > limits.max_decompressed_bytes {
            return Ok(Blocks::Refused(past("the INSERT", "max_decompressed_bytes")));
        }
        if !is_keyed && spool.len().max(client.raw.len()) > limits.max_insert_bytes {
            return Ok(Blocks::Unbatchable(Obstacle::too_large()));
        }
        match client.receive_more().await? {
            Ok(ClientPacket::Data(data)) if data.is_end() => return Ok(Blocks::Complete(spool)),
            Ok(ClientPacket::Data(data)) => {
                if let Err(refusal) = keep(by_name(&header, data.block), &mut spool).await {
                    return Ok(Blocks::Refused(refusal));
                }
                if is_keyed {
                    client.release();
                }
                if let Some(packet) = profile_events(client, admitted) {
                    client.send(&[packet]).await?;
                    answered.blocks += 1;
                }
            }
            Ok(ClientPacket::Cancel) => return Ok(Blocks::Cancelled),
            other => return give_up(client, other, is_keyed).await,
        }
    }
}

async fn give_up(client: &mut Client, received: Received, is_keyed: bool) -> io::Result<Blocks> {
    Ok(match received {
        Err(Unread::Undecodable(DecodeError::TooLarge)) if is_keyed => {
            Blocks::Refused(past("one block of this INSERT", "max_block_bytes"))
        }
        Err(Unread::Undecodable(DecodeError::TooLarge)) => {
            Blocks::Unbatchable(Obstacle::too_large())
        }
        Err(Unread::Undecodable(DecodeError::Type(error))) => {
            Blocks::Unbatchable(Obstacle::new("type", error.to_string()))
        }
        Err(Unread::Refused(refusal)) if refusal.code() == Code::MEMORY_LIMIT_EXCEEDED => {
            Blocks::Refused(refusal)
        }
        other => return Err(client.hang_up(unexpected(other)).await),
    })
}

async fn keep(block: Block, spool: &mut Spool) -> Result<(), Refusal> {
    let step = block.rows().div_ceil(1 + block.byte_size() / SLICE_BYTES);
    for start in (0..block.rows()).step_by(step.max(1)) {
        let rows = start..block.rows().min(start + step);
        let slice = (step < block.rows()).then(|| block.take(&Vec::from_iter(rows)));
        let mut bytes = Vec::new();
        write_block(slice.as_ref().unwrap_or(&block), Framing::Plain, &mut bytes);
        spool.push(&bytes).await?;
    }
    Ok(())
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
