//! A client for both of ClickHouse's protocols.

mod endpoint;
mod http;
mod link;
mod native;
mod statement;
mod url;

pub use self::endpoint::Endpoint;
use self::link::Link;
pub use self::statement::{Insert, Statement};
pub use self::url::Url;
use crate::error::Error;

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
