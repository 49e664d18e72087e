//! A server, and the account to use there.

use weir_net::Connector;

use super::link::Link;
use super::url::Url;
use crate::error::Error;
use crate::options::ConnectionOptions;

/// A server, and whom to log in as.
pub struct Endpoint {
    pub url: Url,
    server: weir_net::Endpoint,
    pub user: String,
    pub password: String,
}

impl Endpoint {
    pub fn new(url: &Url, options: &ConnectionOptions) -> Result<Self, Error> {
        let tls = url.is_secure().then(|| Connector::new(options.ca_file.clone(), None));
        let tls = tls.transpose().map_err(|error| Error::Usage(error.to_string()))?;
        let password = options.password.clone().or(std::env::var("CLICKHOUSE_PASSWORD").ok());
        Ok(Self {
            url: url.clone(),
            server: weir_net::Endpoint { address: url.address.clone(), tls },
            user: options.user.clone(),
            password: password.unwrap_or_default(),
        })
    }

    pub async fn connect(&self) -> Result<Link, Error> {
        Ok(Link::new(self.server.connect().await?))
    }
}
