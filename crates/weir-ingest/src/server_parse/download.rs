//! Keeps what the server has parsed on disk, where it is too much to hold.

use std::ops::Range;

use async_trait::async_trait;
use tokio::task::block_in_place;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, Sink};
use weir_columns::native::{Framing, read_block};
use weir_columns::{Block, Cursor, DecodeError, Field};
use weir_delivery::Rows;
use weir_upstream::{carried, quote_name};

use super::defaults::{SecondParse, Tally};
use super::omissions::Omissions;
use super::parse::ServerParse;
use super::query::{TYPE_CODES, format_call, with_fields};
use crate::bounds::past;
use crate::budget::Spool;
use crate::decoding::cost;

/// The rows in a block of the result. If wide rows make one too large, the next number is tried.
const BLOCK_ROWS: [&str; 3] = ["8192", "128", "1"];
const BLOCK_BYTES_MAX: usize = 8 << 20;
const FIRST_READ_BYTES: usize = 1 << 20;
/// A compressed file may parse to this many times `max_decompressed_bytes`.
const EXPANSION_MAX: usize = 4;

/// A result in the Native format.
struct Download {
    spool: Spool,
    bytes_max: usize,
    fields: Vec<Field>,
    /// Where each block with rows lies.
    blocks: Vec<Range<usize>>,
}

#[async_trait]
impl Sink for Download {
    async fn push(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        if self.spool.len() + bytes.len() > self.bytes_max {
            return Err(past(
                "a quarter of what ClickHouse parses this INSERT into",
                "max_decompressed_bytes",
            ));
        }
        self.spool.push(bytes).await
    }
}

impl Download {
    /// The block at `start` and its end. `None` if it is longer than `bytes`.
    fn read(&self, start: usize, bytes: usize) -> Result<Option<(Block, usize)>, Refusal> {
        let data = self.spool.slice(start, bytes).map_err(Spool::failure)?;
        let mut input = Cursor::new(&data);
        match read_block(&mut input, Framing::Plain) {
            Ok(block) => {
                let block =
                    with_fields(block.columns, self.fields.clone()).ok_or_else(unreadable)?;
                Ok(Some((block, start + data.len() - input.rest().len())))
            }
            Err(DecodeError::Incomplete) if start + data.len() < self.spool.len() => Ok(None),
            Err(_) => Err(unreadable()),
        }
    }

    /// Finds the blocks, and returns false if one is longer than `bytes_max`.
    fn index(&mut self, bytes_max: usize) -> Result<bool, Refusal> {
        let (mut start, mut bytes) = (0, FIRST_READ_BYTES);
        while start < self.spool.len() {
            match self.read(start, bytes.min(bytes_max))? {
                Some((block, end)) => {
                    self.blocks.extend((block.rows() > 0).then_some(start..end));
                    start = end;
                }
                None if bytes < bytes_max => bytes *= 2,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn block(&self, number: usize) -> Result<Block, Refusal> {
        let place = self.blocks.get(number).ok_or_else(unreadable)?;
        Ok(self.read(place.start, place.len())?.ok_or_else(unreadable)?.0)
    }
}

fn unreadable() -> Refusal {
    Refusal::unreachable("ClickHouse's parse of the INSERT is cut short or unreadable")
}

/// All rows of a large INSERT.
#[derive(Default)]
pub struct Parsed {
    blank: Option<Download>,
    filled: Option<(SecondParse, Download)>,
    omissions: Omissions,
}

impl Parsed {
    /// The memory that it takes to read one piece.
    pub fn cost(&self) -> usize {
        let downloads = self.blank.iter().chain(self.filled.iter().map(|(_, filled)| filled));
        cost(downloads.filter_map(|it| it.blocks.iter().map(Range::len).max()).sum())
    }

    /// It reads from disk.
    pub fn pieces(
        &self,
        parse: &ServerParse<'_>,
    ) -> impl Iterator<Item = Result<Vec<Rows>, Refusal>> {
        self.blank.iter().flat_map(move |blank| {
            (0..blank.blocks.len()).map(move |number| self.piece(parse, blank, number))
        })
    }

    fn piece(
        &self,
        parse: &ServerParse<'_>,
        blank: &Download,
        number: usize,
    ) -> Result<Vec<Rows>, Refusal> {
        let (mut block, mut omitted) = (blank.block(number)?, Vec::new());
        if let Some((second, filled)) = &self.filled {
            let blank = std::mem::replace(&mut block, filled.block(number)?);
            omitted = parse.left_to_defaults(second, &blank, &block)?;
        }
        self.omissions.apply(block.rows(), &mut omitted);
        parse.finish(block, omitted, &self.omissions.unknown)
    }
}

impl ServerParse<'_> {
    /// As [`Self::rows`], for any number of them.
    pub async fn download_all(
        &self,
        caller: &mut dyn Caller,
        why: &str,
    ) -> Result<Parsed, Refusal> {
        let structure = self.structure(caller).await?;
        let count = format!(
            "SELECT count() FROM {}",
            format_call(&self.admitted.profile, self.payload, Some(&structure.with_constants()))
        );
        let counted = match self.select(caller, &count, &[]).await {
            Ok(answer) => answer
                .columns
                .first()
                .filter(|_| answer.rows() == 1)
                .and_then(|it| it.integer(0, false)),
            Err(refusal) => {
                return self
                    .explain(caller, &structure, refusal, why)
                    .await
                    .map(|()| Parsed::default());
            }
        };
        let fields = self.fields_in_use(caller, &structure).await?;
        for block_rows in BLOCK_ROWS {
            let Some(blank) =
                self.download(caller, &structure.with_constants(), &fields, block_rows).await?
            else {
                continue;
            };
            let tally = self.tally(&blank).await?;
            // No setting of the client's may cut the result short unnoticed.
            if counted != Some(tally.rows as i128) {
                return Err(self.unsteady());
            }
            self.check_fields(caller, &structure, &tally).await?;
            let mut filled = None;
            if let Some(second) = self.second_parse(&tally)? {
                match self
                    .download(caller, &structure.with_all_defaults(), &second.fields, block_rows)
                    .await?
                {
                    Some(download) if download.blocks.len() == blank.blocks.len() => {
                        filled = Some((second, download))
                    }
                    Some(_) => return Err(self.unsteady()),
                    None => continue,
                }
            }
            let fields = filled.as_ref().map_or(&fields, |(second, _)| &second.fields);
            let omissions = self.find_omissions(caller, fields, &tally).await?;
            if !omissions.by_row.is_empty() {
                let what =
                    format!("under `on_conflict`, an INSERT that weir cannot read itself ({why})");
                return Err(past(&what, "max_insert_bytes"));
            }
            return Ok(Parsed { blank: Some(blank), filled, omissions });
        }
        Err(past("one row of this INSERT", "max_insert_bytes"))
    }

    async fn tally(&self, blank: &Download) -> Result<Tally, Refusal> {
        let longest = blank.blocks.iter().map(Range::len).max().unwrap_or(0);
        let (_reservation, mut tally) =
            (self.admitted.ingest.budget.take(cost(longest)).await?, Tally::default());
        let count = |number| blank.block(number).map(|block| self.count(&block, &mut tally));
        block_in_place(|| (0..blank.blocks.len()).try_for_each(count))?;
        Ok(tally)
    }

    /// `None` if a block of that many rows is too large.
    async fn download(
        &self,
        caller: &mut dyn Caller,
        structure: &str,
        fields: &[Field],
        block_rows: &str,
    ) -> Result<Option<Download>, Refusal> {
        let (ingest, profile) = (self.admitted.ingest, &self.admitted.profile);
        let limits = &ingest.config.limits;
        let block_bytes_max =
            if block_rows == "1" { limits.max_insert_bytes } else { BLOCK_BYTES_MAX };
        let values =
            Vec::from_iter(fields.iter().map(|field| carried(&quote_name(&field.name), field)));
        // `format()` gives one block, and ARRAY JOIN is what cuts that to `max_block_size`.
        let from = format_call(&self.admitted.profile, self.payload, Some(structure));
        let query = format!("SELECT {} FROM {from} ARRAY JOIN [0] AS _weir_cut", values.join(", "));
        let mut overrides = self.overrides(&[("max_block_size", block_rows), ("max_threads", "1")]);
        overrides.extend(&profile.result_resets);
        let empty = || Download {
            spool: Spool::new(&ingest.budget),
            bytes_max: limits.max_decompressed_bytes.saturating_mul(EXPANSION_MAX),
            fields: fields.to_vec(),
            blocks: Vec::new(),
        };
        let (mut download, sql) =
            (empty(), |overrides: &[_]| format!("{query}{}", profile.select_clause(overrides)));
        match caller.download(&sql(&overrides), self.payload.data, &mut download).await {
            Err(refusal) if TYPE_CODES.contains(&refusal.code()) => {
                overrides.extend(profile.type_switches.iter().map(|name| (*name, "1")));
                download = empty();
                caller.download(&sql(&overrides), self.payload.data, &mut download).await?;
            }
            outcome => outcome?,
        }
        let _reservation = ingest.budget.take(cost(block_bytes_max)).await?;
        Ok(block_in_place(|| download.index(block_bytes_max))?.then_some(download))
    }
}
