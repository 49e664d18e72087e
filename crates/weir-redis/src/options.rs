//! Where Redis is, and how to log in. Nothing here is `Debug`, since it holds secrets.

#[derive(Clone, Default, PartialEq, Eq)]
pub struct RedisOptions {
    /// One server, some nodes of a cluster, or the sentinels.
    pub urls: Vec<String>,
    pub sentinel: Option<Sentinel>,
    /// For the servers that hold the data.
    pub login: Login,
    /// The authorities to trust in place of the system's, as PEM.
    pub authorities: Option<Vec<u8>>,
    /// A client certificate's chain and its key, as PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// How all keys start.
    pub namespace: String,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Sentinel {
    pub master_name: String,
    pub login: Login,
}

/// What is given here replaces what a URL says.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}
