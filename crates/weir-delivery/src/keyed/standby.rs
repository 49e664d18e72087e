//! A second INSERT under an attempt's token, which finishes the views if the quorum fails.
//!
//! The server fails a quorum INSERT once its replica has joined Keeper anew, and by then the table
//! may have the block while the views do not. Sent again under its token, the block reaches only
//! those that lack it. That is safe only if no other instance can have stored the keys in between.
//! So the standby is opened on the same replica before the rows leave, and announces the attempt
//! without a break.

use std::pin::pin;
use std::time::Duration;

use tokio::time::sleep;
use weir_columns::Block;
use weir_upstream::{Error, Insert, Pinned, PooledSession, View};
use weir_wire::Code;

use crate::context::{Context, keeper_retries};
use crate::sending::Sending;

pub(super) const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// The server takes an INSERT's life in whole seconds.
const LIFE_MIN: Duration = Duration::from_secs(2);
/// What a quorum INSERT ends in when its replica has been out of Keeper.
const QUORUM_CODES: [Code; 5] = [
    Code::READONLY,
    Code::TABLE_IS_READ_ONLY,
    Code::UNEXPECTED_ZOOKEEPER_ERROR,
    Code::TOO_FEW_LIVE_REPLICAS,
    Code::UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE,
];

pub(super) struct Standby {
    /// `None` once it has failed.
    session: Option<PooledSession>,
    header: Block,
    sending: Sending,
}

impl Standby {
    /// `original` is open, and has `life` left. The standby ends no later.
    pub async fn open(
        context: &Context,
        server: &str,
        original: &Insert,
        life: Duration,
        sending: Sending,
    ) -> Option<Self> {
        assert_eq!(original.token, sending.token, "the server must take the two for one INSERT");
        let life = Some(life).filter(|life| *life >= LIFE_MIN)?;
        let query_id = format!("{}.standby", original.query_id);
        let insert =
            Insert { query_id, life, keeper_retries: keeper_retries(life), ..original.clone() };
        let mut session = context.replicas.cluster().session(&|name| name == server).await.ok()?;
        let header = session.open(context.name(), &insert).await.ok()?;
        Some(Self { session: Some(session), header, sending })
    }

    /// Sends the block in the original INSERT, and once more if that fails its quorum.
    pub async fn send(
        mut self,
        context: &Context,
        pinned: &mut Pinned,
        views: &[View],
        block: &Block,
    ) -> Result<(), Error> {
        let sent = self.stay_open(context.finish(pinned, Some(block), None)).await;
        let pin_state = pinned.pin_state();
        let sending = self.sending.clone();
        let is_remembered = async {
            let mut replicas = context.replicas.quorum(&pin_state).await?;
            sending.is_remembered(context, &mut replicas, pinned, views).await
        };
        let resends = sent.as_ref().is_err_and(is_of_quorum)
            && matches!(self.stay_open(is_remembered).await, Ok(true));
        // Dropping the connection ends the standby too, without a wait for a silent server.
        let has_ended = sent.as_ref().err().is_none_or(Error::was_answered);
        let Some(mut session) = self.session.filter(|_| has_ended) else { return sent };
        match context.end_insert(&mut *session, resends.then_some(block)).await {
            // The table may have dropped the block, so its quorum says nothing of the copies.
            Ok(()) | Err(Error::QuorumUnconfirmed) if resends => Err(Error::QuorumUnconfirmed),
            _ => sent,
        }
    }

    async fn stay_open<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        while let Some(session) = &mut self.session {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                () = sleep(KEEP_ALIVE_INTERVAL) => if session.keep_alive(&self.header).await.is_err() {
                    self.session = None;
                },
            }
        }
        work.await
    }
}

/// A part of unknown status does not count: the replica keeps it, and would show a resend twice.
fn is_of_quorum(error: &Error) -> bool {
    let Error::Refused(why) = error else { return false };
    QUORUM_CODES.contains(&why.code)
        || (why.code == Code::UNKNOWN_STATUS_OF_INSERT && why.message.contains("quorum"))
}
