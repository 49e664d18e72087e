//! Takes an INSERT for a keyed table that is too large to decode at once.
//!
//! Its data has all arrived, and lies in a spool. It is decoded twice, a piece at a time: once to
//! find whatever would refuse it, and once into the journal.

use std::io;
use std::io::Read;

use tokio::task::block_in_place;
use tokio::time::Instant;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, Fallback, Schema};
use weir_delivery::Rows;
use weir_formats::{Pieces, UnsureReason};
use weir_wire::{Code, Exception};

use crate::admit::Admitted;
use crate::bounds::past;
use crate::budget::{Reservation, Spool};
use crate::decoding::{complete, cost, require, room, scattered};
use crate::receipt::Receipt;

const PIECE_BYTES: usize = 1 << 20;

pub type Reader<'a> = Box<dyn Read + Send + 'a>;

/// An INSERT's data, which can be read more than once. An error that carries an [`Exception`] is
/// the client's fault.
pub trait Source: Sync {
    fn open(&self) -> io::Result<Reader<'_>>;

    /// The memory that reading takes.
    fn overhead(&self) -> usize {
        0
    }
}

impl Source for Spool {
    fn open(&self) -> io::Result<Reader<'_>> {
        Ok(Box::new(self.reader()))
    }
}

impl Source for &[u8] {
    fn open(&self) -> io::Result<Reader<'_>> {
        Ok(Box::new(*self))
    }
}

impl Admitted<'_> {
    /// The caller holds as little of the budget as it can, since this waits for a reservation.
    pub async fn accept_large(
        &mut self,
        caller: &mut dyn Caller,
        format: &str,
        source: &dyn Source,
    ) -> Result<Receipt, Refusal> {
        if self.insert.input.is_some() {
            return Err(self.refusal(&Fallback::too_large()));
        }
        self.accept_in_pieces(caller, format, source).await
    }

    pub(super) async fn accept_in_pieces(
        &mut self,
        caller: &mut dyn Caller,
        format: &str,
        source: &dyn Source,
    ) -> Result<Receipt, Refusal> {
        let started = Instant::now();
        let mut reservation =
            self.ingest.budget.take(source.overhead() + cost(PIECE_BYTES)).await?;
        let entered = self.ingest.tables.enter(&self.table).await;
        let (handle, gate) = entered.map_err(|error| Spool::failure(io::Error::other(error)))?;
        self.renew(caller, |_| true).await?;
        self.confirm(caller).await?;
        self.schema().map_err(|fallback| self.refusal(&fallback))?;

        let mut reader = PieceReader::new(self, format, source)?;
        while reader.next(&mut reservation).await?.is_some() {}
        self.ingest.counts.unknown_fields(&self.table, &reader.skipped);
        drop(reader);

        let (mut reader, mut receipt) = (PieceReader::new(self, format, source)?, Receipt::empty());
        let user = caller.user().to_owned();
        let journaling = async {
            while let Some(pieces) = reader.next(&mut reservation).await? {
                for rows in pieces {
                    let entry = self.entry(rows, Some(receipt.records().len()));
                    self.journal(&handle, &user, entry, &mut receipt).await?;
                }
            }
            Ok(())
        };
        journaling
            .await
            .map_err(|why| if receipt.records().is_empty() { why } else { in_part(&why) })?;
        drop((reader, reservation, gate));
        self.await_commit(&handle, &receipt).await?;
        self.ingest.counts.reply(&self.table, started.elapsed());
        Ok(receipt)
    }
}

pub(super) fn in_part(why: &Refusal) -> Refusal {
    let message = format!(
        "only a part of this INSERT is journaled. Send it again: its key keeps rows from being \
         stored twice. {}",
        why.exception.message
    );
    Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
}

/// One pass over the data.
struct PieceReader<'a> {
    admitted: &'a Admitted<'a>,
    schema: &'a Schema,
    pieces: Pieces<'a>,
    reader: Reader<'a>,
    overhead: usize,
    /// Read, and not yet decoded.
    data: Vec<u8>,
    bytes_read: usize,
    has_ended: bool,
    skipped: Vec<String>,
}

impl<'a> PieceReader<'a> {
    fn new(
        admitted: &'a Admitted<'_>,
        format: &str,
        source: &'a dyn Source,
    ) -> Result<Self, Refusal> {
        let (schema, format) =
            admitted.reading(format).map_err(|fallback| unsure(admitted, &fallback))?;
        Ok(Self {
            pieces: Pieces::new(format, &schema.layout, &admitted.profile.parsing),
            reader: block_in_place(|| source.open()).map_err(unreadable)?,
            overhead: source.overhead(),
            data: Vec::new(),
            bytes_read: 0,
            has_ended: false,
            skipped: Vec::new(),
            admitted,
            schema,
        })
    }

    /// A piece grows until it holds a whole row.
    async fn next(&mut self, reservation: &mut Reservation) -> Result<Option<Vec<Rows>>, Refusal> {
        let (ingest, mut bytes) = (self.admitted.ingest, PIECE_BYTES);
        while !(self.has_ended && self.data.is_empty()) {
            match block_in_place(|| self.cut(bytes))? {
                Some(rows) if rows.block.rows() == 0 => {}
                Some(rows) => return self.complete(rows).map(Some),
                None if bytes >= ingest.config.limits.max_insert_bytes => {
                    return Err(past("one row or Native block of this INSERT", "max_insert_bytes"));
                }
                None => {
                    bytes *= 2;
                    ingest.budget.grow(reservation, self.overhead + cost(bytes)).await?;
                }
            }
        }
        Ok(None)
    }

    /// `None` if this many bytes hold nothing whole.
    fn cut(&mut self, bytes: usize) -> Result<Option<weir_formats::Rows>, Refusal> {
        let wanted = bytes.saturating_sub(self.data.len());
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.data);
        let read = read.map_err(unreadable)?;
        self.has_ended |= read < wanted;
        self.bytes_read += read;
        if self.bytes_read > self.admitted.ingest.config.limits.max_decompressed_bytes {
            return Err(past("the INSERT", "max_decompressed_bytes"));
        }
        match self.pieces.next(&self.data, self.has_ended, room(bytes)) {
            Ok((_, 0)) if !self.data.is_empty() => Ok(None),
            Ok((rows, used)) => {
                self.data.drain(..used);
                Ok(Some(rows))
            }
            Err(why) if why.reason == UnsureReason::TooLarge => Ok(None),
            Err(why) => Err(unsure(self.admitted, &why.into())),
        }
    }

    fn complete(&mut self, rows: weir_formats::Rows) -> Result<Vec<Rows>, Refusal> {
        let unsure = |fallback| unsure(self.admitted, &fallback);
        let rows = require(self.schema, rows).map_err(unsure)?;
        self.admitted.check(&rows)?;
        if self.skipped.is_empty() {
            self.skipped = rows.skipped;
        }
        complete(self.schema, rows.block, rows.deferred).ok_or_else(|| unsure(scattered()))
    }
}

fn unsure(admitted: &Admitted<'_>, fallback: &Fallback) -> Refusal {
    let why = format!(
        "weir cannot read them itself ({}), and has ClickHouse parse no INSERT that is larger \
         than [limits] max_insert_bytes",
        fallback.detail
    );
    Refusal::unchecked(&admitted.table, why)
}

fn unreadable(error: io::Error) -> Refusal {
    error.downcast::<Exception>().map_or_else(Spool::failure, Refusal::from)
}
