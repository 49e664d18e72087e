//! Data parts, and what their names say.

/// A part's name is `PARTITION_MIN_MAX_LEVEL`, and then its last mutation if it has had one. Each
/// INSERT takes a block number that is higher than all earlier ones of its partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartName {
    pub partition: String,
    pub min_block: u64,
    pub max_block: u64,
}

impl PartName {
    pub fn parse(name: &[u8]) -> Option<Self> {
        let mut pieces = str::from_utf8(name).ok()?.split('_');
        let partition = pieces.next()?.to_owned();
        let mut number = || pieces.next()?.parse().ok();
        Some(Self { partition, min_block: number()?, max_block: number()? })
    }

    /// Whether this part has all the blocks of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.partition == other.partition
            && self.min_block <= other.min_block
            && other.max_block <= self.max_block
    }

    /// The level does not tell: a fresh part has level 1 where an INSERT combines its own rows.
    pub fn is_merged(&self) -> bool {
        self.min_block < self.max_block
    }
}

/// A row of `system.parts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: PartName,
    pub rows: u64,
    /// A part stays listed for some minutes after a merge has replaced it.
    pub active: bool,
}
