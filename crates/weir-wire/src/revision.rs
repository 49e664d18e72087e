//! Protocol revisions. Fields are positional, so both sides must agree on which ones exist.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);

/// A change to the wire, by the revision that brought it.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    WrittenInProgress = 54420,
    TextSettings = 54429,
    InterserverSecret = 54441,
    TraceContext = 54442,
    ForwardedFor = 54443,
    Referer = 54447,
    DistributedDepth = 54448,
    QueryStartTime = 54449,
    ParallelReplicas = 54453,
    SerializationFlag = 54454,
    ProfileEventsInInsert = 54456,
    HelloAddendum = 54458,
    Parameters = 54459,
    ElapsedInProgress = 54460,
    PasswordRules = 54461,
    Nonce = 54462,
    TotalBytesInProgress = 54463,
    RowsBeforeAggregation = 54469,
    Chunking = 54470,
    ParallelReplicasVersion = 54471,
    ExternalRoles = 54472,
}

impl Revision {
    /// That of clickhouse-client 18.16, the oldest client that weir serves.
    pub const OLDEST: Self = Self(54412);
    /// The first with today's layouts of `Dynamic` and `JSON`. Newer peers step down to it.
    pub const OURS: Self = Self(54473);

    pub fn has(self, feature: Feature) -> bool {
        self.0 >= feature as u64
    }
}
