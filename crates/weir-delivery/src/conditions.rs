//! What an INSERT was acknowledged under. `proto/records.md` specifies the bytes.

use weir_columns::{Cursor, DecodeError, Put};
use weir_upstream::{ClientContext, TableInfo};
use xxhash_rust::xxh3::xxh3_64;

/// The client's user and settings, and the columns that the table had.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions {
    client: ClientContext,
    /// A hash of each name, in the table's order. Empty if they are not known.
    columns: Vec<u32>,
    /// How many columns the INSERT's column list stood for. 0 if that is not known.
    listed: usize,
    /// Every record repeats these bytes. Empty if nothing is known.
    encoded: Vec<u8>,
}

impl Conditions {
    pub fn new(client: ClientContext, table: &TableInfo) -> Self {
        let columns = table.columns.iter().map(|column| hash(&column.name)).collect();
        Self::assemble(client, columns, 0)
    }

    /// Says how many columns the INSERT's column list stands for.
    pub fn with_listed(self, listed: usize) -> Self {
        Self::assemble(self.client, self.columns, listed)
    }

    /// For rows of which only the client is known.
    pub fn of_client(client: ClientContext) -> Self {
        Self::assemble(client, Vec::new(), 0)
    }

    fn assemble(client: ClientContext, columns: Vec<u32>, listed: usize) -> Self {
        let mut encoded = Vec::new();
        if client != ClientContext::default() || !columns.is_empty() {
            encoded.put_string(client.initial_user.as_deref().unwrap_or_default());
            encoded.put_size(client.settings.len());
            for (name, value) in &client.settings {
                encoded.put_string(name);
                encoded.put_string(value);
            }
            encoded.put_size(listed);
            encoded.extend(columns.iter().flat_map(|hash| hash.to_le_bytes()));
        }
        Self { client, columns, listed, encoded }
    }

    pub fn client(&self) -> &ClientContext {
        &self.client
    }

    /// Where the table had this column. `None` if it had none, or its columns are not known.
    pub fn position(&self, column: &str) -> Option<usize> {
        let wanted = hash(column);
        self.columns.iter().position(|hash| *hash == wanted)
    }

    /// Whether rows with this many columns have a value for each that the INSERT listed.
    pub(crate) fn is_whole_list(&self, columns: usize) -> bool {
        self.listed == columns
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let input = &mut Cursor::new(bytes);
        let initial_user = Some(input.text()?.to_owned()).filter(|user| !user.is_empty());
        let count = input.size()?;
        let setting = |_| Ok((input.text()?.to_owned(), input.text()?.to_owned()));
        let settings = (0..count).map(setting).collect::<Result<_, DecodeError>>()?;
        let listed = input.size()?;
        let (hashes, []) = input.rest().as_chunks() else { return Err(DecodeError::Incomplete) };
        let columns = hashes.iter().copied().map(u32::from_le_bytes).collect();
        Ok(Self::assemble(ClientContext { initial_user, settings }, columns, listed))
    }
}

fn hash(name: &str) -> u32 {
    xxh3_64(name.as_bytes()) as u32
}
