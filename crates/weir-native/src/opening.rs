//! What a native client is told before it sends an INSERT's blocks.

use weir_catalog::Refusal;
use weir_catalog::authorization::Caller;
use weir_columns::Block;
use weir_formats::sql::Insert;
use weir_ingest::{Admitted, Ingest};
use weir_wire::{Data, ServerPacket};

#[derive(Default)]
pub struct Opening {
    table_columns: Option<Vec<u8>>,
    pub header: Block,
}

impl Opening {
    pub fn packets(&self) -> Vec<ServerPacket> {
        let columns = self.table_columns.clone().map(ServerPacket::TableColumns);
        columns.into_iter().chain([ServerPacket::Data(Data::of(self.header.clone()))]).collect()
    }
}

/// `None` means that the INSERT passes through.
pub async fn prepare<'a>(
    ingest: &'a Ingest,
    caller: &mut dyn Caller,
    insert: &'a Insert,
    takes_blocks: bool,
) -> Result<Option<(Admitted<'a>, Opening)>, Refusal> {
    let Some(mut admitted) = ingest.admit(caller, insert).await? else { return Ok(None) };
    if !takes_blocks {
        return Ok(Some((admitted, Opening::default())));
    }
    // The client makes its blocks by the header, so an old one would give its values a new meaning.
    admitted.confirm(caller).await?;
    let fields = match admitted.schema() {
        Ok(schema) => schema.layout.fields().clone(),
        Err(fallback) => return admitted.decline(&fallback).map(|()| None),
    };
    let template = &admitted.authorization.template;
    let opening = match admitted.input_header(caller).await? {
        Some(header) => Opening { table_columns: None, header },
        None => Opening {
            table_columns: template.table_columns.clone(),
            header: template.header.clone().unwrap_or_else(|| Block::new(fields)),
        },
    };
    Ok(Some((admitted, opening)))
}
