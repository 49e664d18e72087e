//! A client's own connection to ClickHouse, and the questions that weir asks on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;
use weir_catalog::Refusal;
use weir_catalog::authorization::{
    Blob, Caller, EXTERNAL, External, LARGE_PARSE_TIME_MAX, ResponseTemplate, Sink, TOKEN_SETTING,
    shapes_results, stand_in,
};
use weir_catalog::cache::{Key, KeyBuilder};
use weir_columns::Block;
use weir_columns::native::{Framing, write_block};
use weir_upstream::{Connection, Error};
use weir_wire::{ClientHello, ClientPacket, Data, Query, ServerPacket, Setting, SettingValue};

use crate::front_end::FrontEnd;

const PIECE_BYTES: usize = 512 << 10;
const ANSWER_TIME_MAX: Duration = Duration::from_secs(20);
/// What a Hello has in place of a user's name, or ahead of it, when a further exchange follows.
const UNRELAYABLE: [(&str, &str); 3] = [
    (" SSH KEY AUTHENTICATION ", "a login by SSH key"),
    (" JWT AUTHENTICATION ", "a login by JWT on the native port"),
    (" INTERSERVER SECRET ", "a login by inter-server secret"),
];

pub struct Backend {
    front: Arc<FrontEnd>,
    pub hello: ClientHello,
    pub quota_key: Vec<u8>,
    /// Absent while it is in use, so that one dropped in the middle of an exchange is never reused.
    pub connection: Option<Connection>,
    /// Which of the configured addresses the connection goes to.
    address: usize,
    /// Zero until a statement may have changed the session. Then it is unique to its state.
    state: u64,
}

impl Backend {
    pub fn new(front: Arc<FrontEnd>, hello: ClientHello) -> Self {
        Self { front, hello, quota_key: Vec::new(), connection: None, address: 0, state: 0 }
    }

    /// After `USE`, `SET` or a temporary table, no other connection can stand in for this one.
    pub fn note_session_change(&mut self) {
        static STATES: AtomicU64 = AtomicU64::new(1);
        self.state = STATES.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the client relies on session state that is gone.
    pub fn has_lost_session(&self) -> bool {
        self.state != 0 && self.connection.is_none()
    }

    /// The connection. It moves to the address `wanted`, unless a session ties it to where it is.
    pub async fn take(&mut self, wanted: Option<usize>) -> Result<Connection, Error> {
        if self.has_lost_session() {
            return Err(Error::Unreachable("the session was lost".into()));
        }
        let stays = self.state != 0 || wanted.is_none_or(|wanted| wanted == self.address);
        if let Some(connection) = self.connection.take().filter(|_| stays) {
            return Ok(connection);
        }
        if let Some((_, form)) =
            UNRELAYABLE.iter().find(|login| self.hello.user.starts_with(login.0))
        {
            return Err(Refusal::unrelayable(form).exception.into());
        }
        let mut failure = Error::Unreachable("no replica is configured".into());
        for address in self.front.cluster.addresses(wanted) {
            self.address = address;
            let address = &self.front.endpoints[address];
            match Connection::open(address, &self.hello, &self.quota_key).await {
                Err(error @ Error::Unreachable(_)) => failure = error,
                opened => return opened,
            }
        }
        Err(failure)
    }

    /// Keeps the connection if the exchange ended in step. It does after most of the server's own
    /// errors, but a server that refuses one of a query's settings may hang up.
    async fn put_back<T>(
        &mut self,
        mut connection: Connection,
        outcome: Result<T, Error>,
    ) -> Result<T, Refusal> {
        let is_in_step = match &outcome {
            Ok(_) => true,
            Err(Error::Refused(_)) => connection.ping().await.is_ok(),
            Err(_) => false,
        };
        self.connection = is_in_step.then_some(connection);
        Ok(outcome?)
    }
}

pub struct NativeCaller<'a> {
    pub backend: &'a mut Backend,
    pub query: &'a Query,
}

impl NativeCaller<'_> {
    /// As [`Self::question`], for one whose result must have all its rows.
    pub fn question_for_rows(&self, sql: &str) -> Query {
        let mut query = self.question(sql);
        query.settings.retain(|setting| !shapes_results(&setting.name));
        query
    }

    pub fn question(&self, sql: &str) -> Query {
        let mut query = self.query.with_text(sql);
        for setting in &mut query.settings {
            if let Some(text) = stand_in_for(setting) {
                setting.value = SettingValue::Text(text.into());
            }
        }
        query
    }
}

fn stand_in_for(setting: &Setting) -> Option<&'static str> {
    let SettingValue::Text(text) = &setting.value else { return None };
    stand_in(&setting.name, text)
}

#[async_trait]
impl Caller for NativeCaller<'_> {
    fn identity(&self) -> Key {
        let Backend { hello, quota_key, state, .. } = &*self.backend;
        let mut key = KeyBuilder::default();
        key.add("native").add(&hello.user).add(&hello.password).add(&hello.database).add(quota_key);
        key.add(hello.revision.0.to_le_bytes()).add(state.to_le_bytes());
        for setting in &self.query.settings {
            key.add(&setting.name).add(setting.flags.to_le_bytes());
            match &setting.value {
                SettingValue::Text(text) => {
                    key.add(stand_in_for(setting).map_or(&text[..], str::as_bytes))
                }
                SettingValue::Number(number) => key.add(number.to_le_bytes()),
            };
        }
        key.finish()
    }

    fn user(&self) -> &str {
        Some(self.backend.hello.user.as_str()).filter(|user| !user.is_empty()).unwrap_or("default")
    }

    fn may_write(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<&str> {
        self.query.settings.iter().map(|setting| setting.name.as_str()).collect()
    }

    fn token(&self) -> Option<&[u8]> {
        match &self.query.settings.iter().rfind(|setting| setting.name == TOKEN_SETTING)?.value {
            SettingValue::Text(token) => Some(token),
            SettingValue::Number(_) => None,
        }
    }

    async fn select(
        &mut self,
        sql: &str,
        external: Option<External<'_>>,
    ) -> Result<Block, Refusal> {
        let data = match external {
            None => None,
            Some(External::Blob(data)) => Some(data),
            // The native protocol carries no unparsed tables, so no error can be found this way.
            Some(External::Parsed { .. }) => return Ok(Block::default()),
        };
        let (mut connection, query) = (self.backend.take(None).await?, self.question(sql));
        let exchange = async {
            start(&mut connection, query, data).await?;
            connection.result().await
        };
        let patience = ANSWER_TIME_MAX + external.map(|it| it.extra_time()).unwrap_or_default();
        let rows = timeout(patience, exchange).await;
        self.backend.put_back(connection, rows.map_err(Error::from).flatten()).await
    }

    async fn download(
        &mut self,
        sql: &str,
        data: Blob<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Refusal> {
        let (mut connection, query) = (self.backend.take(None).await?, self.question_for_rows(sql));
        let exchange = async {
            start(&mut connection, query, Some(data)).await?;
            let mut kept = Ok(());
            while let Some(block) = connection.next_block().await? {
                let mut bytes = Vec::new();
                write_block(&block, Framing::Plain, &mut bytes);
                if kept.is_ok() {
                    kept = sink.push(&bytes).await;
                }
            }
            Ok(kept)
        };
        let outcome = timeout(LARGE_PARSE_TIME_MAX, exchange).await;
        self.backend.put_back(connection, outcome.map_err(Error::from).flatten()).await?
    }

    async fn insert_nothing(&mut self, head: &str) -> Result<ResponseTemplate, Refusal> {
        let (mut connection, query) =
            (self.backend.take(None).await?, self.question(&format!("{head} VALUES")));
        let exchange = async {
            let mut template = ResponseTemplate::default();
            connection.start(query, Vec::new()).await?;
            loop {
                match connection.receive().await? {
                    ServerPacket::TableColumns(text) => template.table_columns = Some(text),
                    ServerPacket::Data(header) => {
                        template.header = Some(header.block);
                        connection.send(vec![ClientPacket::Data(Data::default())]).await?;
                    }
                    ServerPacket::EndOfStream => return Ok(template),
                    _ => {}
                }
            }
        };
        let template = timeout(ANSWER_TIME_MAX, exchange).await;
        self.backend.put_back(connection, template.map_err(Error::from).flatten()).await
    }
}

/// Sends a query, with `data` as the table [`EXTERNAL`].
async fn start(
    connection: &mut Connection,
    query: Query,
    data: Option<Blob<'_>>,
) -> Result<(), Error> {
    let Some(data) = data else { return connection.start(query, Vec::new()).await };
    connection.decoder.transport.compressed = query.compressed;
    connection.send(vec![ClientPacket::Query(query)]).await?;
    let (transport, mut out) = (connection.decoder.transport, Vec::new());
    ClientPacket::begin_blob(EXTERNAL, "data", data.bytes(), transport, &mut out);
    for start in (0..data.bytes()).step_by(PIECE_BYTES) {
        match data {
            Blob::Held(bytes) => {
                transport.write(&bytes[start..bytes.len().min(start + PIECE_BYTES)], &mut out)
            }
            Blob::Spooled(spooled) => {
                transport.write(&spooled.slice(start, PIECE_BYTES)?, &mut out)
            }
        }
        connection.link.write(&std::mem::take(&mut out)).await?;
    }
    ClientPacket::Data(Data::default()).encode(transport, &mut out);
    Ok(connection.link.write(&out).await?)
}
