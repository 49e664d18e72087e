//! One native client, from its Hello to its last query.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use weir_catalog::Refusal;
use weir_catalog::cache::KeyBuilder;
use weir_formats::sql::{Insert, Kind, LastScan, Scan, Source, has_inline_data, outline};
use weir_ingest::{Forwarded, Payload, plain_insert};
use weir_listener::{EXCESS_TIME_MAX, too_many_connections};
use weir_upstream::Connection;
use weir_wire::{
    ClientHello, ClientPacket, Code, Feature, Query, Revision, ServerPacket, SettingValue,
};

use crate::backend::{Backend, NativeCaller};
use crate::client::{Client, HELLO_BYTES_MAX, Received, unexpected};
use crate::front_end::FrontEnd;
use crate::relay::{Answered, relay};

const HELLO_TIME_MAX: Duration = Duration::from_secs(10);
/// What weir has to say to a client that speaks HTTP here.
const WRONG_PORT: &str =
    "HTTP/1.0 400 Bad Request\r\n\r\nThis is weir's native port. Use its HTTP port.\r\n";

pub struct Session<'a> {
    pub(super) front: &'a FrontEnd,
    pub(super) client: Client,
    pub(super) backend: Backend,
    /// A reply is being copied undecoded. Its end shows only when the client speaks again.
    copying: bool,
    last_scan: LastScan,
}

impl FrontEnd {
    pub async fn serve(self: Arc<Self>, accepted: weir_listener::Connection) {
        if let Err(error) = Session::run(&self, accepted).await {
            tracing::debug!("a native connection ended: {error}");
        }
    }
}

impl<'a> Session<'a> {
    async fn run(front: &'a Arc<FrontEnd>, accepted: weir_listener::Connection) -> io::Result<()> {
        let mut client = Client::new(front.budget.clone(), front.limits, accepted.stream);
        let patience = if accepted.is_excess { EXCESS_TIME_MAX } else { HELLO_TIME_MAX };
        let hello = match timeout(patience, client.receive()).await?? {
            Ok(_) if accepted.is_excess => return client.refuse(too_many_connections()).await,
            Ok(ClientPacket::Hello(hello)) => hello,
            _ if client.link.buffered().starts_with(b"GET ")
                || client.link.buffered().starts_with(b"POST ") =>
            {
                return client.write(WRONG_PORT.as_bytes()).await;
            }
            other => return client.refuse(unexpected(other)).await,
        };
        let backend = Backend::new(front.clone(), hello);
        let mut session =
            Self { front, client, backend, copying: false, last_scan: LastScan::default() };
        match session.log_in().await {
            Ok(hello) => session.greet(hello).await?,
            Err(refusal) => return session.client.refuse(refusal).await,
        }
        session.serve().await
    }

    async fn log_in(&mut self) -> Result<weir_wire::ServerHello, Refusal> {
        let hello = &mut self.backend.hello;
        if hello.revision < Revision::OLDEST {
            return Err(Refusal::new(
                Code::NOT_IMPLEMENTED,
                "the client is older than ClickHouse 18.16",
            ));
        }
        hello.revision = hello.revision.min(Revision::OURS);
        let mut key = KeyBuilder::default();
        key.add(&hello.user)
            .add(&hello.password)
            .add(&hello.database)
            .add(hello.revision.0.to_le_bytes());
        let (user, FrontEnd { authorizer, logins, .. }) = (hello.user.clone(), self.front);
        let connect = async {
            let connection = self.backend.take(None).await?;
            Ok(self.backend.connection.insert(connection).hello.clone())
        };
        let login = authorizer.cached(logins, key.finish(), &user, |_| true, connect);
        Ok((*login.await?).clone())
    }

    async fn greet(&mut self, hello: weir_wire::ServerHello) -> io::Result<()> {
        let revision = hello.revision;
        (self.client.decoder.transport.revision, self.backend.hello.revision) =
            (revision, revision);
        if !revision.has(Feature::TextSettings) {
            self.client.decoder.text_settings = self.front.text_settings().await;
        }
        self.client.send(&[ServerPacket::Hello(hello)]).await?;
        let addendum =
            |input: &mut weir_columns::Cursor<'_>| ClientHello::decode_addendum(revision, input);
        let quota_key =
            timeout(HELLO_TIME_MAX, self.client.link.read(HELLO_BYTES_MAX, addendum, |_| ()));
        self.backend.quota_key = quota_key.await??.map_err(io::Error::other)?;
        if !self.backend.quota_key.is_empty() {
            // The connection that judged the login was opened without it.
            self.backend.connection = None;
        }
        Ok(())
    }

    async fn serve(&mut self) -> io::Result<()> {
        while !self.backend.has_lost_session() {
            self.client.await_query();
            match self.next_packet().await? {
                Ok(ClientPacket::Cancel) => {
                    if let Some(connection) =
                        self.backend.connection.as_mut().filter(|_| self.copying)
                    {
                        connection.link.write(&self.client.raw).await?;
                    }
                }
                Ok(ClientPacket::Ping) => {
                    self.copying = false;
                    self.client.send(&[ServerPacket::Pong]).await?;
                }
                Ok(ClientPacket::Query(query)) => {
                    self.copying = false;
                    Box::pin(self.query(&query)).await?;
                }
                other => return Err(self.client.hang_up(unexpected(other)).await),
            }
        }
        Ok(())
    }

    /// Copies the server's bytes to the client until the client speaks.
    async fn next_packet(&mut self) -> io::Result<Received> {
        loop {
            tokio::select! {
                packet = self.client.receive() => return packet,
                () = sleep(self.front.limits.native_idle_timeout) => return Err(io::Error::other("it was idle")),
                () = stopped(&self.front.stopping, self.copying) => return Err(io::Error::other("weir stops")),
                heard = hear(self.backend.connection.as_mut()) => match &mut self.backend.connection {
                    Some(connection) if self.copying => {
                        heard?;
                        self.client.write(connection.link.buffered()).await?;
                        connection.link.consume(connection.link.buffered().len());
                    }
                    // Anything from an idle server means that it is closing the connection.
                    connection => *connection = None,
                },
            }
            if self.backend.has_lost_session() {
                return Err(io::Error::other("ClickHouse ended the session"));
            }
        }
    }

    async fn query(&mut self, query: &Query) -> io::Result<()> {
        let mut has_tables = false;
        loop {
            match self.client.receive_more().await? {
                Ok(ClientPacket::Data(data)) if data.is_end() => break,
                Ok(ClientPacket::Data(_)) => has_tables = true,
                other => return Err(self.client.hang_up(unexpected(other)).await),
            }
        }
        let parameters = parameters(query);
        let scan = self.last_scan.scan(&query.text, true, &parameters);
        let mut answered = Answered::default();
        let batchable = match (&*scan, plain_insert(&scan)) {
            _ if has_tables => None,
            (_, Some((insert, format, offset))) => {
                let inline = || Payload { format, data: &query.text[offset..] };
                Some((insert, has_inline_data(&query.text, insert).then(inline)))
            }
            (Scan::Insert(insert @ Insert { table: Some(_), source: Source::File, .. }), _) => {
                Some((insert, None))
            }
            _ => None,
        };
        if let Some((insert, inline)) = batchable
            && self.insert(query, insert, inline, &mut answered).await?
        {
            return Ok(());
        }
        let outline = outline(&query.text, &parameters);
        let was_declined = batchable.is_some();
        let statement =
            Forwarded { scan: &scan, outline: &outline, was_declined, unreadable: None };
        self.pass(query, statement, answered).await
    }

    async fn pass(
        &mut self,
        query: &Query,
        statement: Forwarded<'_>,
        answered: Answered,
    ) -> io::Result<()> {
        let Forwarded { scan, outline, .. } = statement;
        let entering = async {
            let mut caller = NativeCaller { backend: &mut self.backend, query };
            let passthrough = self.front.ingest.pass_through(&mut caller, statement).await?;
            let connection = self.backend.take(passthrough.address).await?;
            Ok::<_, Refusal>((passthrough, connection))
        };
        let (passthrough, mut connection) = match entering.await {
            Ok(entered) => entered,
            Err(refusal) if answered.header => return Err(self.client.hang_up(refusal).await),
            Err(refusal) => return self.client.refuse(refusal).await,
        };
        if connection.revision() != self.backend.hello.revision {
            let refusal =
                Refusal::unreachable("this replica speaks an older protocol: connect again");
            return Err(self.client.hang_up(refusal).await);
        }
        if matches!(outline.kind, Kind::Read | Kind::Metadata) && *scan == Scan::Other {
            connection.link.write(&self.client.raw).await?;
            self.copying = true;
        } else {
            connection.decoder.transport = self.client.decoder.transport;
            relay(&mut self.client, &mut connection, scan, answered, passthrough).await?;
        }
        let temporary = outline.names.iter().any(|word| word.eq_ignore_ascii_case("TEMPORARY"));
        if outline.kind == Kind::Session || (outline.kind == Kind::Change && temporary) {
            self.backend.note_session_change();
        }
        self.backend.connection = Some(connection);
        Ok(())
    }
}

/// A running query sends progress several times a second, so a silent one has ended.
async fn stopped(stopping: &CancellationToken, copying: bool) {
    stopping.cancelled().await;
    if copying {
        sleep(Duration::from_secs(1)).await;
    }
}

async fn hear(connection: Option<&mut Connection>) -> io::Result<()> {
    match connection {
        Some(connection) => connection.link.fill().await,
        None => std::future::pending().await,
    }
}

/// The parameters that are plain quoted strings, which is all that a name needs.
fn parameters(query: &Query) -> Vec<(String, String)> {
    let plain = |parameter: &weir_wire::Setting| {
        let SettingValue::Text(text) = &parameter.value else { return None };
        let value = str::from_utf8(text).ok()?.strip_prefix('\'')?.strip_suffix('\'')?;
        (!value.contains(['\\', '\''])).then(|| (parameter.name.clone(), value.to_owned()))
    };
    query.parameters.iter().filter_map(plain).collect()
}
