//! Why records went to the dead letters, for the clients that wait for their commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_journal::Seq;
use weir_wire::{Code, Exception};

/// Longer than a client is kept waiting.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Refusals {
    reasons: BTreeMap<Seq, Arc<Exception>>,
    /// Oldest first.
    noted: VecDeque<(Instant, Seq)>,
    /// The highest record whose refusal has been forgotten.
    forgotten: Option<Seq>,
}

impl Refusals {
    pub fn note(&mut self, seqs: &[Seq], reason: &Exception) {
        while let Some((_, seq)) = self.noted.pop_front_if(|(when, _)| when.elapsed() > MEMORY) {
            self.reasons.remove(&seq);
            self.forgotten = self.forgotten.max(Some(seq));
        }
        let (reason, now) = (Arc::new(reason.clone()), Instant::now());
        for seq in seqs {
            self.reasons.entry(*seq).or_insert_with(|| {
                self.noted.push_back((now, *seq));
                reason.clone()
            });
        }
    }

    /// Of a settled record. It is a success only if no refusal of it can have been forgotten.
    pub fn outcome(&self, seq: Seq) -> Result<(), Exception> {
        match self.reasons.get(&seq) {
            Some(reason) => Err((**reason).clone()),
            None if Some(seq) <= self.forgotten => Err(Exception::new(
                Code::UNKNOWN_STATUS_OF_INSERT,
                "weir: the rows are in the table or in the dead letters",
            )),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_refusal_is_never_taken_for_a_success() {
        let (mut refusals, reason) = (Refusals::default(), Exception::new(Code(469), "no"));
        refusals.note(&Vec::from_iter(1..10_000), &reason);
        assert_eq!([1, 0].map(|seq| refusals.outcome(seq)), [Err(reason.clone()), Ok(())]);
        tokio::time::advance(MEMORY * 2).await;
        refusals.note(&[20_000], &reason);
        assert_eq!(refusals.outcome(1).unwrap_err().code, Code::UNKNOWN_STATUS_OF_INSERT);
        assert_eq!((refusals.outcome(10_000), refusals.reasons.len()), (Ok(()), 1));
    }
}
