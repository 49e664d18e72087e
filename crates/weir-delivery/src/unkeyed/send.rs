//! Sends one parcel of the outbox, under its token.

use weir_upstream::{Error, Insert, Pinned};
use weir_wire::Code;

use super::outbox::{Parcel, Step};
use crate::context::{Context, lock};
use crate::fault::{Fault, blames_rows, is_from_view};
use crate::views::ViewWatch;
use crate::{DropReason, Dropped};

pub(super) async fn send(
    context: &Context,
    pinned: &mut Pinned,
    views: &mut ViewWatch,
    parcel: &mut Parcel,
) -> Result<Step, Fault> {
    let partition = views.partition(pinned, &parcel.block).await?;
    let mut ignore_view_errors = false;
    loop {
        // A resend that the server drops succeeds at once, even if the original has one copy or
        // none. The first wait outlasts an original that is lost, and the second covers a late one.
        let may_be_dropped = parcel.was_sent && pinned.table.remembers_blocks;
        await_copies(context, pinned, may_be_dropped).await?;
        let (token, fresh) = (parcel.token.clone(), context.insert(pinned, &parcel.block));
        let insert = Insert { token, ignore_view_errors, ..fresh };
        context.open(pinned, &insert, &parcel.block).await?;
        partition.iter().try_for_each(|partition| views.doubt(partition))?;
        parcel.was_sent = true;
        let Err(error) = context.finish(pinned, Some(&parcel.block)).await else {
            await_copies(context, pinned, may_be_dropped).await?;
            context.confirm_table(pinned).await?;
            context.metrics.note_block(parcel.seqs.len());
            context.books().tally.stored += parcel.seqs.len() as u64;
            return Ok(Step::Done);
        };
        warn_of_stray_part(context, pinned, &error);
        let in_view = partition.is_some() && is_from_view(&error);
        if let Some(partition) = partition.as_ref().filter(|_| in_view || may_be_stored(&error)) {
            views.gap(context.name(), partition)?;
        }
        let Some(refusal) = blames_rows(&error) else { return Err(error.into()) };
        pinned.session.ping().await?;
        // A view's error may leave the block in the table, so other tokens would store it twice.
        if in_view && pinned.table.remembers_blocks && !ignore_view_errors {
            ignore_view_errors = true;
        } else if in_view || parcel.seqs.len() == 1 {
            let mut reason = refusal.clone();
            reason.message += if in_view { " (weir: the table may hold these rows)" } else { "" };
            let seqs = parcel.seqs.iter().copied();
            let letter = Some(context.dead_letter(parcel.block.clone(), seqs, &reason)?);
            let line = Dropped::new((context.clock)(), DropReason::Refused, b"", parcel.seqs.len());
            lock(&context.drops).extend([Dropped { letter, ..line }]);
            return Ok(Step::Done);
        } else {
            return Ok(Step::Split);
        }
    }
}

async fn await_copies(context: &Context, pinned: &mut Pinned, needed: bool) -> Result<(), Error> {
    let (copies, vantage) = (pinned.copies(), pinned.vantage());
    if !needed || copies < 2 {
        return Ok(());
    }
    context.replicas.quorum(&vantage).await?.await_copies(copies).await
}

/// Without a key, weir cannot look for a part that one replica shows and Keeper never committed.
fn warn_of_stray_part(context: &Context, pinned: &Pinned, error: &Error) {
    if error.code() == Some(Code::UNKNOWN_STATUS_OF_INSERT) {
        tracing::warn!(
            table = %context.name(),
            replica = pinned.session.server(),
            "if this replica comes to count more rows than the others, restart it"
        );
    }
}

fn may_be_stored(error: &Error) -> bool {
    blames_rows(error).is_none() && error.code() != Some(Code::TOO_MANY_PARTS)
}
