//! The configuration of a test ClickHouse.

use super::ClickHouse;
use crate::Port;
use crate::scratch::Scratch;

/// Options of a [`ClickHouse`] that is yet to start.
#[derive(Debug, Default)]
pub struct ClickHouseBuilder {
    time_zone: Option<String>,
    users: String,
    profiles: String,
    roles: String,
    server: String,
}

impl ClickHouseBuilder {
    /// The server's time zone, in place of UTC.
    pub fn time_zone(mut self, name: &str) -> Self {
        self.time_zone = Some(name.to_owned());
        self
    }

    /// Adds children to `<users>`, such as `<ops><password>x</password></ops>`.
    pub fn users_xml(mut self, xml: &str) -> Self {
        self.users.push_str(xml);
        self
    }

    /// Adds children to `<profiles>`, such as `<small><max_threads>1</max_threads></small>`.
    pub fn profiles_xml(mut self, xml: &str) -> Self {
        self.profiles.push_str(xml);
        self
    }

    /// Adds children to `<roles>`, such as `<writing><grants>...</grants></writing>`.
    pub fn roles_xml(mut self, xml: &str) -> Self {
        self.roles.push_str(xml);
        self
    }

    /// Adds server settings, such as `<max_concurrent_queries>4</max_concurrent_queries>`. They
    /// come first in the file, and so override its own.
    pub fn server_xml(mut self, xml: &str) -> Self {
        self.server.push_str(xml);
        self
    }

    /// Starts the server and waits until it answers.
    pub fn start(self) -> ClickHouse {
        let (http, native) = (Port::reserve(), Port::reserve());
        let server = include_str!("server.xml")
            .replace("{http_port}", &http.number().to_string())
            .replace("{native_port}", &native.number().to_string())
            .replace("{more}", &self.server);
        let users = include_str!("users.xml")
            .replace("{more_profiles}", &self.profiles)
            .replace("{roles}", &self.roles)
            .replace("{more_users}", &self.users);
        let scratch = Scratch::new("clickhouse");
        scratch.write("clickhouse-local.xml", &server);
        scratch.write("users.xml", &users);
        scratch.write("server.py", include_str!("server.py"));
        let time_zone = self.time_zone.unwrap_or_else(|| "UTC".to_owned());
        ClickHouse::launch(scratch, http, native, time_zone)
    }
}
