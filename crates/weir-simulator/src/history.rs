//! What the clients have sent and were told, and which faults struck.

use std::collections::{BTreeMap, BTreeSet};

use weir_journal::Seq;

use crate::fault::Fault;
use crate::row::Row;
use crate::servers::{Outage, Trap};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Acknowledged(Seq),
    Refused,
    Unknown,
}

/// One INSERT of a client at one instance.
pub(crate) struct Offer {
    pub host: usize,
    pub at: Time,
    pub has_token: bool,
    pub rows: Vec<Row>,
    /// The table that bore the name at the time.
    pub table: usize,
    pub answer: Answer,
}

#[derive(Default)]
pub(crate) struct History {
    /// By serial.
    pub rows: Vec<Row>,
    pub offers: Vec<Offer>,
    pub requests: usize,
    /// The serials of rows that came under the same token as other rows.
    pub token_clashes: Vec<usize>,
    pub faults: Vec<Fault>,
    /// The serials of the rows that an INSERT has left in a part that was not committed.
    pub uncommitted: BTreeSet<usize>,
    /// The serial of each row whose one copy in the table went with a replica's disk.
    pub lost: Vec<usize>,
    /// Under `on_conflict`, each change once, in the order of its acknowledgement.
    pub changes: Vec<Row>,
    pub tokens: BTreeMap<String, Vec<Row>>,
}

impl History {
    /// Whether any fault struck, apart from one lost connection to Keeper that retries ride out.
    pub fn was_disturbed(&self) -> bool {
        !matches!(self.faults[..], [] | [Fault::Trap(Trap::KeeperCut(_, _, Outage::Brief))])
    }

    /// The offers that may have put a row in a journal.
    pub fn maybe_accepted(&self) -> impl Iterator<Item = (&Offer, &Row)> {
        let offers = self.offers.iter().filter(|offer| offer.answer != Answer::Refused);
        offers.flat_map(|offer| offer.rows.iter().map(move |row| (offer, row)))
    }

    pub fn times_accepted(&self, row: &Row) -> usize {
        self.maybe_accepted().filter(|(_, other)| other.serial == row.serial).count()
    }

    pub fn has_rival(&self, row: &Row) -> bool {
        self.rows.iter().any(|other| other.id == row.id && other.serial != row.serial)
    }

    /// An instance's acknowledged rows, in order.
    pub fn acknowledged(&self, host: usize) -> Vec<Row> {
        let seq = |offer: &Offer| match offer.answer {
            Answer::Acknowledged(seq) if offer.host == host => Some(seq),
            _ => None,
        };
        let offers: BTreeMap<_, _> =
            self.offers.iter().filter_map(|offer| Some((seq(offer)?, &offer.rows))).collect();
        offers.into_values().flatten().copied().collect()
    }
}
