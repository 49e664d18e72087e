//! What is noted before a block is sent, so that its outcome can be found out afterwards.

use std::collections::BTreeMap;

use weir_columns::{Cursor, DecodeError, Put};
use weir_upstream::{Error, Part, Pinned, Survey, TableInfo, TableName, View};

use crate::context::Context;
use crate::parts::{Watermarks, visible};

/// Clocks differ, and a resend takes time too.
const WINDOW_MARGIN_SECONDS: u64 = 300;
/// A narrower window may have forgotten a block by the time of its resend.
const WIDE_WINDOW_BLOCKS: u64 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sending {
    /// Empty if the rows are only a part of the block that was sent.
    pub token: String,
    pub sent_ms: u64,
    /// Of the table by its identity, and of the target of each view by the view's UUID, as far as
    /// they are known. The block numbers of a table that has taken over the name are unrelated.
    pub watermarks: BTreeMap<String, Watermarks>,
}

/// A table that the INSERT writes to.
#[derive(Clone, Copy)]
struct Written<'a> {
    place: &'a str,
    name: &'a TableName,
    table: &'a TableInfo,
}

/// The table and then the targets of its views. `None` unless all of those drop a repeated block.
fn remembering<'a>(table: Written<'a>, views: &'a [View]) -> Option<Vec<Written<'a>>> {
    let (mut all, mut unexplored) = (vec![table], Vec::from_iter(views));
    while let Some(view) = unexplored.pop() {
        let target = view.target.as_ref()?;
        if target.table.engine != "Null" {
            all.push(Written { place: &view.uuid, name: &target.name, table: &target.table });
        }
        unexplored.extend(&target.views);
    }
    Some(all).filter(|all| all.iter().all(|written| written.table.remembers_blocks()))
}

/// Whether a resend under the same token can give the views a block that only the table has.
pub(crate) fn can_mend_views(name: &TableName, table: &TableInfo, views: &[View]) -> bool {
    let is_wide = |Written { table, .. }: &Written<'_>| {
        table.deduplication_window >= WIDE_WINDOW_BLOCKS
            && table.deduplication_seconds.is_none_or(|limit| limit > 2 * WINDOW_MARGIN_SECONDS)
    };
    remembering(Written { place: "", name, table }, views)
        .filter(|_| !table.is_null())
        .is_some_and(|all| all.iter().all(is_wide))
}

impl Sending {
    /// A replica that has only just taken the pin may lack weir's latest blocks, so then all are
    /// asked.
    pub async fn new(
        context: &Context,
        pinned: &mut Pinned,
        views: &[View],
        pin_is_new: bool,
    ) -> Result<Self, Error> {
        let (table, store) = (pinned.table.clone(), pinned.store.clone());
        let (name, table) =
            store.as_ref().map_or((context.name(), &*table), |it| (&it.name, &it.table));
        let identity = pinned.shared_identity().to_owned();
        let own = Written { place: &identity, name, table };
        let mut sending =
            Self { token: context.nonce(), sent_ms: (context.clock)(), ..Self::default() };
        for Written { place, name, .. } in remembering(own, views).unwrap_or_else(|| vec![own]) {
            let parts = match place == identity && pin_is_new && pinned.copies() > 1 {
                true => context.replicas.quorum(&pinned.pin_state()).await?.list_parts(name).await,
                false => pinned.session.list_parts(name).await.map(|parts| vec![parts]),
            };
            match visible(parts)? {
                Some(parts) => drop(
                    sending.watermarks.insert(place.into(), Watermarks::of(parts.iter().flatten())),
                ),
                None => pinned.session.ping().await?,
            }
        }
        Ok(sending)
    }

    /// Whether the table and all that its views write to are sure to drop the block if they have
    /// it.
    pub async fn is_remembered(
        &self,
        context: &Context,
        replicas: &mut Survey,
        pinned: &Pinned,
        views: &[View],
    ) -> Result<bool, Error> {
        let (identity, name) = (pinned.shared_identity(), pinned.stored_name(context.name()));
        let own = Written { place: identity, name, table: pinned.stored() };
        // In a table that has taken over the name, every block may have come since.
        let all_new = Watermarks::default();
        let all = remembering(own, views).filter(|_| !self.token.is_empty());
        let age = (context.clock)().saturating_sub(self.sent_ms) / 1000 + WINDOW_MARGIN_SECONDS;
        for Written { place, name, table } in all.iter().flatten() {
            let marks = self.watermarks.get(*place).or((*place == identity).then_some(&all_new));
            let Some(marks) = marks else { return Ok(false) };
            let Some(parts) = visible(replicas.list_parts(name).await)? else { return Ok(false) };
            // Half of the window is left for the blocks that come before the resend does.
            let is_crowded =
                |parts: &Vec<Part>| marks.new_blocks(parts) > table.deduplication_window / 2;
            if parts.iter().any(is_crowded)
                || table.deduplication_seconds.is_some_and(|limit| age > limit)
            {
                return Ok(false);
            }
        }
        Ok(all.is_some())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_string(&self.token);
        out.put_u64(self.sent_ms);
        for (place, marks) in &self.watermarks {
            out.put_string(place);
            marks.encode(out);
        }
    }

    pub fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let mut sending =
            Self { token: input.text()?.to_owned(), sent_ms: input.u64()?, ..Self::default() };
        while !input.is_empty() {
            sending.watermarks.insert(input.text()?.to_owned(), Watermarks::decode(input)?);
        }
        Ok(sending)
    }
}
