//! Takes a native INSERT's rows, as blocks or inline in its text.

use std::io;

use weir_catalog::Refusal;
use weir_catalog::authorization::{Fallback, FallbackReason};
use weir_columns::DecodeError;
use weir_formats::sql::Insert;
use weir_ingest::{Admitted, Blocks, Payload, Receipt, Spool, cost, past};
use weir_wire::{ClientPacket, Code, Data, Feature, Query, ServerPacket};

use crate::backend::NativeCaller;
use crate::client::{Client, Received, Unread, unexpected};
use crate::front_end::FrontEnd;
use crate::opening::{Opening, prepare};
use crate::relay::Answered;
use crate::session::Session;
use crate::states::States;

/// How the wait for an INSERT's blocks has ended.
enum Upload {
    Complete(Blocks),
    Cancelled,
    /// The client is still sending, in this case and the next.
    Unbatchable(Fallback),
    Refused(Refusal),
}

impl Session<'_> {
    /// Returns false if the INSERT must pass through. `answered` then says how far weir has already
    /// played the server's part.
    pub(super) async fn insert(
        &mut self,
        query: &Query,
        insert: &Insert,
        inline: Option<Payload<'_>>,
        answered: &mut Answered,
    ) -> io::Result<bool> {
        let (client, front) = (&mut self.client, self.front);
        let mut caller = NativeCaller { backend: &mut self.backend, query };
        let prepared = prepare(&front.ingest, &mut caller, insert, inline.is_none()).await;
        let (mut admitted, opening) = match prepared {
            Ok(Some(prepared)) => prepared,
            Ok(None) => return Ok(false),
            Err(refusal) => return client.refuse(refusal).await.map(|()| true),
        };
        let outcome = match inline {
            Some(inline) => accept(front, client, &mut admitted, &mut caller, inline).await,
            None if opening.header.fields.iter().any(|field| field.data_type.has_state()) => {
                let mut states =
                    States { caller: &mut caller, admitted: &admitted, header: &opening.header };
                match states.prepare().await {
                    Err(_) if admitted.may_pass() => {
                        let fallback = Fallback::new(
                            FallbackReason::Type,
                            "the client can make no temporary table",
                        );
                        admitted.decline(&fallback).map(|()| None)
                    }
                    Err(refusal) => Err(refusal),
                    Ok(()) => {
                        client.send(&opening.packets()).await?;
                        let (mut spool, most) =
                            (Spool::new(&front.budget), front.limits.max_decompressed_bytes);
                        let Some(received) =
                            Box::pin(states.receive(client, &mut spool, most)).await?
                        else {
                            return Ok(true);
                        };
                        admitted.forbid_passing();
                        match received {
                            Ok(()) => {
                                accept_spooled(front, client, &mut admitted, &mut caller, &spool)
                                    .await
                            }
                            Err(refusal) => Err(refusal),
                        }
                    }
                }
            }
            None => match receive_blocks(front, client, &admitted, &opening, answered).await? {
                Upload::Complete(blocks) => {
                    accept_blocks(front, client, &mut admitted, &mut caller, blocks).await
                }
                Upload::Cancelled => {
                    return client.send(&[ServerPacket::EndOfStream]).await.map(|()| true);
                }
                Upload::Unbatchable(fallback) => match admitted.decline(&fallback) {
                    Ok(()) => return Ok(false),
                    Err(refusal) => return refuse_midway(client, refusal).await,
                },
                Upload::Refused(refusal) => return refuse_midway(client, refusal).await,
            },
        };
        match outcome {
            Ok(None) => return Ok(false),
            Ok(Some(receipt)) => {
                let mut packets = Vec::from_iter(inline.map(|_| progress(&receipt)));
                for _ in 0..1 + usize::from(answered.owes_block) {
                    packets.extend(profile_events(client, &admitted));
                }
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
    front: &FrontEnd,
    client: &mut Client,
    admitted: &mut Admitted<'_>,
    caller: &mut NativeCaller<'_>,
    payload: Payload<'_>,
) -> Result<Option<Receipt>, Refusal> {
    front.budget.grow(&mut client.reservation, client.raw.len() + cost(payload.data.len())).await?;
    admitted.accept(caller, payload, &mut client.reservation).await
}

async fn accept_blocks(
    front: &FrontEnd,
    client: &mut Client,
    admitted: &mut Admitted<'_>,
    caller: &mut NativeCaller<'_>,
    mut blocks: Blocks,
) -> Result<Option<Receipt>, Refusal> {
    let Some(block) = blocks.take_only() else {
        return accept_spooled(front, client, admitted, caller, &blocks.spool).await;
    };
    front.budget.grow(&mut client.reservation, client.raw.len() + cost(block.byte_size())).await?;
    admitted.accept_block(caller, block, &mut client.reservation).await
}

async fn accept_spooled(
    front: &FrontEnd,
    client: &mut Client,
    admitted: &mut Admitted<'_>,
    caller: &mut NativeCaller<'_>,
    spool: &Spool,
) -> Result<Option<Receipt>, Refusal> {
    if spool.len() > front.limits.max_insert_bytes {
        if admitted.may_pass() {
            return admitted.decline(&Fallback::too_large()).map(|()| None);
        }
        client.release();
        return Box::pin(admitted.accept_large(caller, "Native", spool)).await.map(Some);
    }
    front.budget.grow(&mut client.reservation, client.raw.len() + cost(spool.len())).await?;
    let data = spool.slice(0, spool.len()).map_err(Spool::failure)?;
    admitted
        .accept(caller, Payload { format: "Native", data: &data }, &mut client.reservation)
        .await
}

fn progress(receipt: &Receipt) -> ServerPacket {
    let (rows, bytes) = (receipt.rows(), receipt.bytes());
    ServerPacket::Progress([rows, bytes, 0, rows, bytes, 0].map(|count| count as u64))
}

/// Some clients wait for this packet after each block.
fn profile_events(client: &Client, admitted: &Admitted<'_>) -> Option<ServerPacket> {
    let expected = client.decoder.transport.revision.has(Feature::ProfileEventsInInsert);
    (expected && admitted.profile.sends_profile_events)
        .then(|| ServerPacket::ProfileEvents(Data::default()))
}

async fn receive_blocks(
    front: &FrontEnd,
    client: &mut Client,
    admitted: &Admitted<'_>,
    opening: &Opening,
    answered: &mut Answered,
) -> io::Result<Upload> {
    client.send(&opening.packets()).await?;
    answered.header = true;
    client.decoder.expected = Some(opening.header.fields.clone());

    let (limits, is_keyed) = (&front.limits, admitted.is_keyed());
    if is_keyed {
        (client.keeps_raw, client.decoder.block_bytes_max) = (false, limits.max_block_bytes);
    }
    let mut blocks = Blocks::new(&front.budget);
    loop {
        let spooled = blocks.spool.len();
        if is_keyed && spooled > limits.max_decompressed_bytes {
            return Ok(Upload::Refused(past("the INSERT", "max_decompressed_bytes")));
        }
        if !is_keyed && spooled.max(client.raw.len()) > limits.max_insert_bytes {
            return Ok(Upload::Unbatchable(Fallback::too_large()));
        }
        match client.receive_more().await? {
            Ok(ClientPacket::Data(data)) if data.is_end() => return Ok(Upload::Complete(blocks)),
            Ok(ClientPacket::Data(data)) => {
                if let Err(refusal) =
                    admitted.add_block(&opening.header, data.block, &mut blocks).await
                {
                    return Ok(Upload::Refused(refusal));
                }
                if is_keyed {
                    client.release();
                }
                // A client that has sent the end already is not waiting, so one write will do.
                answered.owes_block =
                    ClientPacket::is_end(client.link.buffered(), client.decoder.transport);
                if let Some(packet) =
                    profile_events(client, admitted).filter(|_| !answered.owes_block)
                {
                    client.send(&[packet]).await?;
                    answered.blocks += 1;
                }
            }
            Ok(ClientPacket::Cancel) => return Ok(Upload::Cancelled),
            other => return give_up(client, other, is_keyed).await,
        }
    }
}

async fn give_up(client: &mut Client, received: Received, is_keyed: bool) -> io::Result<Upload> {
    Ok(match received {
        Err(Unread::Undecodable(DecodeError::TooLarge)) if is_keyed => {
            Upload::Refused(past("one block of this INSERT", "max_block_bytes"))
        }
        Err(Unread::Undecodable(DecodeError::TooLarge)) => {
            Upload::Unbatchable(Fallback::too_large())
        }
        Err(Unread::Undecodable(DecodeError::Type(error))) => {
            Upload::Unbatchable(Fallback::new(FallbackReason::Type, error.to_string()))
        }
        Err(Unread::Refused(refusal)) if refusal.code() == Code::MEMORY_LIMIT_EXCEEDED => {
            Upload::Refused(refusal)
        }
        other => return Err(client.hang_up(unexpected(other)).await),
    })
}
