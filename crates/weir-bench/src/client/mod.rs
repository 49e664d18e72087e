//! A client for both of ClickHouse's protocols.

mod http;
mod link;
mod native;
mod url;

use weir_net::Connector;

use self::link::Link;
pub use self::url::Url;
use crate::options::ConnectionOptions;
use crate::rows::{Encoder, Format, Row};
use crate::{Error, Options, table};

/// What the Kafka sink sends with each INSERT.
const SINK_SETTINGS: [(&str, &str); 3] = [
    ("input_format_skip_unknown_fields", "1"),
    ("wait_end_of_query", "1"),
    ("send_progress_in_http_headers", "1"),
];
/// Newer servers turn it on by default.
const SYNCHRONOUS: (&str, &str) = ("async_insert", "0");

/// A server, and whom to log in as.
pub struct Endpoint {
    pub url: Url,
    server: weir_net::Endpoint,
    user: String,
    password: String,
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

    async fn connect(&self) -> Result<Link, Error> {
        Ok(Link::new(self.server.connect().await?))
    }
}

/// What all INSERTs of a run share.
#[derive(Default)]
pub struct Statement {
    text: String,
    settings: Vec<(String, String)>,
    has_tokens: bool,
    compress: bool,
    reconnect: bool,
}

impl Statement {
    pub fn new(options: &Options, format: Format) -> Result<Self, Error> {
        let Options { url, shape, .. } = options;
        let usual = SINK_SETTINGS.iter().filter(|_| !url.is_native()).chain([&SYNCHRONOUS]);
        let usual = usual.filter(|(name, _)| shape.settings.iter().all(|(given, _)| given != name));
        let usual = usual.map(|(name, value)| (name.to_string(), value.to_string()));
        Ok(Self {
            text: format.statement(&table::quote(&options.table.name)?),
            settings: usual.chain(shape.settings.iter().cloned()).collect(),
            has_tokens: shape.has_tokens(),
            compress: shape.compress,
            reconnect: options.connection.reconnect,
        })
    }
}

pub struct Insert<'a> {
    pub statement: &'a Statement,
    pub encoder: &'a Encoder,
    /// Its query id, and its token.
    pub id: &'a str,
    pub rows: &'a [Row],
}

/// Connects when it has to. A connection is taken out for each exchange and put back only after
/// one that ended well, so an error or a dropped future leaves none that is out of step.
pub struct Client<'a> {
    endpoint: &'a Endpoint,
    spelling: http::Spelling,
    request: http::Request,
    http: Option<Link>,
    native: Option<native::Session>,
}

impl<'a> Client<'a> {
    pub fn new(endpoint: &'a Endpoint, statement: &Statement) -> Self {
        let spelling = http::Spelling::new(endpoint, statement);
        Self { endpoint, spelling, request: http::Request::default(), http: None, native: None }
    }

    pub async fn insert(&mut self, insert: &Insert<'_>) -> Result<(), Error> {
        if self.endpoint.url.is_native() {
            let mut session = self.session().await?;
            session.insert(insert).await?;
            self.native = (!insert.statement.reconnect).then_some(session);
        } else {
            self.request.make_insert(&self.spelling, insert);
            self.exchange().await?;
            self.http.take_if(|_| insert.statement.reconnect);
        }
        Ok(())
    }

    /// Runs a statement that gives nothing, or one string.
    pub async fn query(&mut self, sql: &str) -> Result<String, Error> {
        let bytes = if self.endpoint.url.is_native() {
            self.session().await?.query(sql).await?
        } else {
            self.request.make_query(&self.spelling, sql);
            self.exchange().await?
        };
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    async fn session(&mut self) -> Result<native::Session, Error> {
        match self.native.take() {
            Some(session) => Ok(session),
            None => native::Session::open(self.endpoint.connect().await?, self.endpoint).await,
        }
    }

    async fn exchange(&mut self) -> Result<Vec<u8>, Error> {
        let mut link = match self.http.take() {
            Some(link) => link,
            None => self.endpoint.connect().await?,
        };
        let (body, is_reusable) = self.request.send(&mut link).await?;
        self.http = is_reusable.then_some(link);
        Ok(body)
    }
}
