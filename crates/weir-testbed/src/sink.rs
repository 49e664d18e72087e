//! The requests of clickhouse-kafka-connect 1.3.9, and its way of reading the replies.

use std::io;
use std::sync::Mutex;

use crate::events::{Format, uuid};
use crate::group::Group;
use crate::http::{Connection, Reply, Request, ServerError, lz4};

const CHUNK_BYTES: usize = 8192;
const INSERT_SETTINGS: [(&str, &str); 4] = [
    ("input_format_skip_unknown_fields", "1"),
    ("wait_end_of_query", "1"),
    ("async_insert", "0"),
    ("send_progress_in_http_headers", "1"),
];
const RETRIABLE_CODES: [i32; 15] =
    [3, 107, 159, 164, 202, 203, 209, 210, 241, 242, 252, 285, 319, 425, 999];
/// What V1 reports for a refusal that names no code.
const UNKNOWN_EXCEPTION: i32 = 1002;

/// The Java client that the connector is configured to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// SQL in the body, a connection per request, and the error code from the reply's body.
    V1,
    /// SQL in the URL, kept-alive connections, and the error code from a header.
    V2,
}

impl Client {
    pub const ALL: [Self; 2] = [Self::V1, Self::V2];
}

#[derive(Debug, thiserror::Error)]
pub enum SinkError {
    #[error("no reply: {0}")]
    NoReply(#[from] io::Error),
    /// The code is the one that this client would have found.
    #[error("refused: {0}")]
    Refused(ServerError),
    #[error("unreadable reply: {0}")]
    Unreadable(#[from] lz4::FrameError),
}

impl SinkError {
    /// Whether the connector, with its default client, sends the records again.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::NoReply(_) => true,
            Self::Refused(error) => RETRIABLE_CODES.contains(&error.code),
            Self::Unreadable(_) => false,
        }
    }
}

/// A connector that writes to a loopback port. It never retries by itself. Threads may share it,
/// each playing one task.
#[derive(Debug)]
pub struct Sink {
    port: u16,
    client: Client,
    format: Format,
    database: String,
    user: String,
    password: String,
    settings: Vec<(String, String)>,
    idle: Mutex<Vec<Connection>>,
}

impl Sink {
    /// Writes JSONEachRow to the database `default`, as the user `sink`.
    pub fn new(port: u16, client: Client) -> Self {
        Self {
            port,
            client,
            format: Format::JsonEachRow,
            database: "default".to_owned(),
            user: "sink".to_owned(),
            password: "sink-secret".to_owned(),
            settings: INSERT_SETTINGS.map(|(name, value)| (name.into(), value.into())).into(),
            idle: Mutex::default(),
        }
    }

    pub fn format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    pub fn database(mut self, database: &str) -> Self {
        self.database = database.to_owned();
        self
    }

    pub fn user(mut self, user: &str, password: &str) -> Self {
        (self.user, self.password) = (user.to_owned(), password.to_owned());
        self
    }

    /// Adds or overrides a setting of every request, as `clickhouseSettings` does.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.retain(|(other, _)| other != name);
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Inserts the group into `events`.
    pub fn insert(&self, group: &Group) -> Result<Reply, SinkError> {
        self.send(&self.group_request(group))
    }

    /// The request that [`insert`](Self::insert) sends.
    pub fn group_request(&self, group: &Group) -> Request {
        let data = self.format.encode(&group.rows);
        let request = self.insert_request("events", self.format.name(), &data);
        match group.token() {
            Some(token) => request.param("insert_deduplication_token", &token),
            None => request,
        }
    }

    /// An INSERT of any bytes, with no token.
    pub fn insert_request(&self, table: &str, format: &str, data: &[u8]) -> Request {
        let request = self.request(format);
        match self.client {
            Client::V1 => {
                let line_end = if data.is_empty() { "" } else { "\n" };
                let sql = format!("INSERT INTO `{table}`\n FORMAT {format}{line_end}");
                request.body([sql.as_bytes(), data].concat())
            }
            Client::V2 => {
                let sql = format!("INSERT INTO `{table}` FORMAT {format}");
                request.param("query", &sql).body(data)
            }
        }
    }

    /// What a task asks before its first INSERT, for a database that holds `events`.
    pub fn start_up_requests(&self) -> [Request; 4] {
        const TYPED: &str = "RowBinaryWithNamesAndTypes";
        let (version_format, yes) = match self.client {
            Client::V1 => ("TabSeparated", "true"),
            Client::V2 => (TYPED, "1"),
        };
        let database = &self.database;
        let tables = format!(
            "select database, table, count(*) as col_count from system.columns \
             where database = '{database}' group by database, table"
        );
        let describe = self.request("JSONEachRow").param("describe_include_subcolumns", yes);
        [
            self.request("TabSeparated").body("SELECT 1 FORMAT TabSeparated"),
            self.request(version_format).body("SELECT VERSION()"),
            self.request(TYPED).body(tables),
            describe.body(format!("DESCRIBE TABLE `{database}`.`events`")),
        ]
    }

    /// A request with no SQL yet.
    pub fn request(&self, format: &str) -> Request {
        let query_id = uuid(&mut fastrand::Rng::new());
        let request = Request::post("/")
            .chunked(CHUNK_BYTES)
            .params(&[("compress", "1"), ("query_id", &query_id)])
            .basic_auth(&self.user, &self.password)
            .header("X-ClickHouse-Database", &self.database)
            .header("X-ClickHouse-Format", format)
            .header("Content-Type", "text/plain; charset=UTF-8");
        let request = match self.client {
            Client::V1 => request.param("extremes", "0"),
            Client::V2 => request.header("X-ClickHouse-Query-Id", &query_id),
        };
        let settings = self.settings.iter();
        settings.fold(request, |request, (name, value)| request.param(name, value))
    }

    /// Sends a request and judges the reply as this client does. The body comes back decompressed.
    pub fn send(&self, request: &Request) -> Result<Reply, SinkError> {
        let mut reply = self.exchange(request)?;
        if let Some(error) = self.refusal(&reply) {
            return Err(SinkError::Refused(error));
        }
        reply.body = lz4::decode(&reply.body)?;
        Ok(reply)
    }

    fn exchange(&self, request: &Request) -> io::Result<Reply> {
        let idle = || self.idle.lock().expect("nothing panics under this lock");
        let pooled = idle().pop();
        let mut connection = pooled.map_or_else(|| Connection::open(self.port), Ok)?;
        let reply = connection.send(request)?;
        let closes = reply.header("Connection").is_some_and(|v| v.eq_ignore_ascii_case("close"));
        if self.client == Client::V2 && !closes {
            idle().push(connection);
        }
        Ok(reply)
    }

    fn refusal(&self, reply: &Reply) -> Option<ServerError> {
        let (status, header_code) = (reply.status, reply.exception_code());
        let is_good_status = match self.client {
            Client::V1 => status == 200,
            Client::V2 => status < 400,
        };
        if is_good_status && header_code.is_none() {
            return None;
        }
        let message = reply.text().trim().to_owned();
        let is_legible = lz4::decode(&reply.body).is_ok() || str::from_utf8(&reply.body).is_ok();
        let code = match self.client {
            Client::V1 if is_legible && !message.is_empty() => {
                code_in(&message).unwrap_or(UNKNOWN_EXCEPTION)
            }
            Client::V1 => header_code.unwrap_or(UNKNOWN_EXCEPTION),
            Client::V2 => header_code.unwrap_or(0),
        };
        Some(ServerError { status, code, message })
    }
}

fn code_in(message: &str) -> Option<i32> {
    let (_, rest) = message.split_once("Code: ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
