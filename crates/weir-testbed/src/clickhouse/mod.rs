//! A real ClickHouse, from a chdb wheel, in a Python process.

mod builder;
mod version;

use std::fs;
use std::sync::OnceLock;

use rustix::process::Signal;

pub use self::builder::ClickHouseBuilder;
pub use self::version::Version;
use crate::http::{Reply, Request, ServerError};
use crate::port::Port;
use crate::process::Supervised;

/// A server with its own data and ports, and with `system.part_log` and `system.query_log`.
///
/// | User | Password | May |
/// |---|---|---|
/// | `default` | none | do anything |
/// | `sink` | `sink-secret` | INSERT, SELECT and SHOW |
/// | `reader` | `reader-secret` | read (`readonly = 1`) |
pub struct ClickHouse {
    server: Supervised,
    version: Version,
    http: Port,
    native: Port,
}

impl ClickHouse {
    /// Starts a server in UTC.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// One server in UTC for all tests of this process, which must keep to their own tables and
    /// neither kill nor freeze it.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<ClickHouse> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn http_port(&self) -> u16 {
        self.http.number()
    }

    pub fn native_port(&self) -> u16 {
        self.native.number()
    }

    pub fn http_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.http_port())
    }

    pub fn native_url(&self) -> String {
        format!("tcp://127.0.0.1:{}", self.native_port())
    }

    /// The `[clickhouse]` section of weir's configuration.
    pub fn weir_config(&self) -> String {
        crate::clickhouse_section(&[(self.http_port(), self.native_port())])
    }

    /// Runs one statement as `default` and returns its output, trimmed. Panics on an error.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let output = self.query_bytes(sql);
        String::from_utf8_lossy(&output).trim().to_owned()
    }

    /// As [`query`](Self::query), for a statement that yields one unsigned integer.
    #[track_caller]
    pub fn query_u64(&self, sql: &str) -> u64 {
        let output = self.query(sql);
        let Ok(number) = output.parse() else {
            panic!("{sql}\ngave {output:?}, not a number");
        };
        number
    }

    /// Runs one statement as `default` and returns its output untouched. Panics on an error.
    #[track_caller]
    pub fn query_bytes(&self, sql: &str) -> Vec<u8> {
        match self.try_query(sql) {
            Ok(output) => output,
            Err(error) => panic!("{sql}\nfailed: {error}"),
        }
    }

    /// Runs one statement as `default`.
    pub fn try_query(&self, sql: &str) -> Result<Vec<u8>, ServerError> {
        // Without the setting, an error after the first row would arrive under status 200.
        let request = Request::post("/").param("wait_end_of_query", "1").body(sql);
        Ok(self.send(&request).into_result()?.body)
    }

    /// Those of these settings that this version has.
    pub fn known_settings<'a>(&self, settings: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let is_known = |(name, _): &(&str, &str)| {
            self.query_u64(&format!("SELECT count() FROM system.settings WHERE name = '{name}'"))
                > 0
        };
        settings.iter().copied().filter(is_known).collect()
    }

    /// Sends `sql` and `settings` in the URL and `body` as the data, as `default`.
    pub fn insert(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
        body: &[u8],
    ) -> Result<(), ServerError> {
        let request = Request::post("/").param("query", sql).params(settings);
        self.send(&request.body(body)).into_result().map(drop)
    }

    /// Sends any request on a new connection. Panics if no whole reply comes.
    pub fn send(&self, request: &Request) -> Reply {
        request.send(self.http_port()).unwrap_or_else(|error| {
            panic!("no reply from ClickHouse: {error}\n{}", self.server.log())
        })
    }

    /// All that the server has printed, over all its runs.
    pub fn log(&self) -> String {
        self.server.log()
    }

    /// Ends the server with SIGKILL.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills the server if it runs, and starts it on the same ports and data. On 26.11 the rows
    /// of `system.part_log` and `system.query_log` are lost.
    pub fn restart(&self) {
        let probe = Request::post("/").body("SELECT 1");
        self.server.restart(|| probe.succeeds(self.http_port()));
    }

    /// Replaces a piece of the XML that defines the users, and restarts: the server cannot reload it.
    #[track_caller]
    pub fn restart_with_users(&self, old_xml: &str, new_xml: &str) {
        let path = self.server.directory().join("users.xml");
        let users = fs::read_to_string(&path).expect("the server has lost its users");
        assert!(users.contains(old_xml), "no user has {old_xml}");
        fs::write(path, users.replace(old_xml, new_xml)).expect("the users cannot be written");
        self.restart();
    }

    /// Gives a full server more settings, in place of those that it was given under this name.
    pub fn reconfigure(&self, name: &str, xml: &str) {
        let (directory, draft) =
            (self.server.directory().join("config.d"), self.server.directory().join(name));
        fs::create_dir_all(&directory)
            .and_then(|()| fs::write(&draft, format!("<clickhouse>{xml}</clickhouse>")))
            .and_then(|()| fs::rename(&draft, directory.join(format!("{name}.xml"))))
            .expect("the configuration cannot be written");
        self.query("SYSTEM RELOAD CONFIG");
    }

    /// Stops the server with SIGSTOP: connections open, but nothing is answered.
    pub fn freeze(&self) {
        self.server.signal(Signal::STOP);
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.server.signal(Signal::CONT);
    }
}
