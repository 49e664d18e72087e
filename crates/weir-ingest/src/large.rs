//! Takes an INSERT for a keyed table that is too large to decode at once.
//!
//! Its data has all arrived, and lies in a spool. It is decoded twice, a piece at a time: once to
//! find whatever would refuse it, and once into the journal. If weir is unsure of any piece, the
//! server parses the whole.

use std::io;
use std::io::Read;
use std::sync::Arc;

use tokio::task::block_in_place;
use tokio::time::Instant;
use weir_catalog::authorization::{Blob, Caller, Fallback, Schema, Spooled};
use weir_catalog::{Refusal, TableHandle};
use weir_delivery::Rows;
use weir_formats::{Pieces, UnsureReason};
use weir_wire::Exception;

use crate::admit::Admitted;
use crate::bounds::past;
use crate::budget::{Reservation, Spool};
use crate::decoding::{complete, cost, require, room, scattered};
use crate::payload::Unparsed;
use crate::receipt::Receipt;
use crate::server_parse::ServerParse;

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
        let reservation = self.ingest.budget.take(source.overhead() + cost(PIECE_BYTES)).await?;
        let entered = self.ingest.tables.enter(self.destination()).await;
        let (handle, gate) = entered.map_err(|error| Spool::failure(io::Error::other(error)))?;
        self.renew(caller, |_| true).await?;
        self.confirm(caller).await?;
        self.schema().map_err(|fallback| self.refusal(&fallback))?;

        let user = caller.user().to_owned();
        let receipt =
            match self.journal_decoded(&handle, &user, (format, source), reservation).await {
                Ok(receipt) => receipt,
                Err(Stop::Refused(refusal)) => return Err(refusal),
                Err(Stop::Unsure(fallback)) => {
                    self.ingest.counts.server_parsed(self.destination(), fallback.reason);
                    let spool: Arc<dyn Spooled> = Arc::new(self.spool(source).await?);
                    let payload = Unparsed { format, data: Blob::Spooled(&spool) };
                    Box::pin(self.journal_parsed(caller, &handle, payload, &fallback.detail))
                        .await?
                }
            };
        drop(gate);
        self.acknowledge(receipt, started).await
    }

    async fn journal_decoded(
        &self,
        handle: &Arc<TableHandle>,
        user: &str,
        (format, source): (&str, &dyn Source),
        mut reservation: Reservation,
    ) -> Result<Receipt, Stop> {
        let mut reader = PieceReader::new(self, format, source)?;
        while reader.next(&mut reservation).await?.is_some() {}
        self.ingest.counts.unknown_fields(self.destination(), &reader.skipped);
        drop(reader);

        let (mut reader, mut receipt) = (PieceReader::new(self, format, source)?, Receipt::empty());
        loop {
            let journaled = match reader.next(&mut reservation).await {
                Ok(Some(pieces)) => self.journal_pieces(handle, user, pieces, &mut receipt).await,
                Ok(None) => return Ok(receipt),
                Err(Stop::Refused(refusal)) => Err(refusal),
                Err(Stop::Unsure(fallback)) => Err(self.refusal(&fallback)),
            };
            journaled.map_err(|why| self.midway(why, &receipt))?;
        }
    }

    /// Has the server parse the data, and keeps the rows on disk until all are known to be good.
    pub(super) async fn journal_parsed(
        &self,
        caller: &mut dyn Caller,
        handle: &Arc<TableHandle>,
        payload: Unparsed<'_>,
        why: &str,
    ) -> Result<Receipt, Refusal> {
        let schema = self.schema().map_err(|fallback| self.refusal(&fallback))?;
        let parse = ServerParse { admitted: self, schema, payload };
        let (parsed, mut receipt) = (parse.download_all(caller, why).await?, Receipt::empty());
        let (_reservation, user) =
            (self.ingest.budget.take(parsed.cost()).await?, caller.user().to_owned());
        block_in_place(|| parsed.pieces(&parse).try_for_each(|pieces| pieces.map(drop)))?;
        let mut all = parsed.pieces(&parse);
        while let Some(pieces) = block_in_place(|| all.next()) {
            let journaled =
                async { self.journal_pieces(handle, &user, pieces?, &mut receipt).await }.await;
            journaled.map_err(|why| self.midway(why, &receipt))?;
        }
        Ok(receipt)
    }

    async fn journal_pieces(
        &self,
        handle: &Arc<TableHandle>,
        user: &str,
        pieces: Vec<Rows>,
        receipt: &mut Receipt,
    ) -> Result<(), Refusal> {
        for rows in pieces {
            let entry = self.entry(rows, Some(receipt.records().len()));
            self.journal(handle, user, entry, receipt).await?;
        }
        Ok(())
    }

    /// The data alone, and without its compression.
    async fn spool(&self, source: &dyn Source) -> Result<Spool, Refusal> {
        let _reservation = self.ingest.budget.take(source.overhead() + PIECE_BYTES).await?;
        let (mut spool, mut piece) = (Spool::new(&self.ingest.budget), vec![0; PIECE_BYTES]);
        let mut reader = block_in_place(|| source.open()).map_err(unreadable)?;
        while let read @ 1.. = block_in_place(|| reader.read(&mut piece)).map_err(unreadable)? {
            if spool.len() + read > self.ingest.config.limits.max_decompressed_bytes {
                return Err(past("the INSERT", "max_decompressed_bytes"));
            }
            spool.push(&piece[..read]).await?;
        }
        Ok(spool)
    }
}

/// Why weir's own reading ends early.
enum Stop {
    Unsure(Fallback),
    Refused(Refusal),
}

impl From<Fallback> for Stop {
    fn from(fallback: Fallback) -> Self {
        Self::Unsure(fallback)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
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
    fn new(admitted: &'a Admitted<'_>, format: &str, source: &'a dyn Source) -> Result<Self, Stop> {
        let (schema, format) = admitted.reading(format)?;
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
    async fn next(&mut self, reservation: &mut Reservation) -> Result<Option<Vec<Rows>>, Stop> {
        let (ingest, mut bytes) = (self.admitted.ingest, PIECE_BYTES);
        while !(self.has_ended && self.data.is_empty()) {
            match block_in_place(|| self.cut(bytes))? {
                Some(rows) if rows.block.rows() == 0 => {}
                Some(rows) => return self.complete(rows).map(Some),
                None if bytes >= ingest.config.limits.max_insert_bytes => {
                    return Err(
                        past("one row or Native block of this INSERT", "max_insert_bytes").into()
                    );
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
    fn cut(&mut self, bytes: usize) -> Result<Option<weir_formats::Rows>, Stop> {
        let wanted = bytes.saturating_sub(self.data.len());
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.data);
        let read = read.map_err(unreadable)?;
        self.has_ended |= read < wanted;
        self.bytes_read += read;
        if self.bytes_read > self.admitted.ingest.config.limits.max_decompressed_bytes {
            return Err(past("the INSERT", "max_decompressed_bytes").into());
        }
        match self.pieces.next(&self.data, self.has_ended, room(bytes)) {
            Ok((_, 0)) if !self.data.is_empty() => Ok(None),
            Ok((rows, used)) => {
                self.data.drain(..used);
                Ok(Some(rows))
            }
            Err(why) if why.reason == UnsureReason::TooLarge => Ok(None),
            Err(why) => Err(Stop::Unsure(why.into())),
        }
    }

    fn complete(&mut self, rows: weir_formats::Rows) -> Result<Vec<Rows>, Stop> {
        let rows = require(self.schema, rows)?;
        self.admitted.check(&rows)?;
        if self.skipped.is_empty() {
            self.skipped = rows.skipped;
        }
        complete(self.schema, rows.block, rows.deferred).ok_or_else(|| scattered().into())
    }
}

fn unreadable(error: io::Error) -> Refusal {
    error.downcast::<Exception>().map_or_else(Spool::failure, Refusal::from)
}
