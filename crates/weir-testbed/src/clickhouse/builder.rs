//! The configuration of a test ClickHouse.

use std::process::Command;

use super::ClickHouse;
use super::version::Version;
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;

/// Options of a [`ClickHouse`] that is yet to start.
#[derive(Debug, Default)]
pub struct ClickHouseBuilder {
    version: Option<Version>,
    time_zone: Option<String>,
    users: String,
    profiles: String,
    roles: String,
    server: String,
}

impl ClickHouseBuilder {
    /// The server's version, in place of [`Version::of_single_node`].
    pub fn version(mut self, version: Version) -> Self {
        self.version = Some(version);
        self
    }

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
        let version = self.version.unwrap_or_else(Version::of_single_node);
        let scratch = Scratch::new("clickhouse");
        let (program, config_name, config) = match version.is_full_server() {
            true => (include_str!("full.py"), "config.xml", include_str!("full.xml")),
            false => {
                (include_str!("embedded.py"), "clickhouse-local.xml", include_str!("embedded.xml"))
            }
        };
        let config = config
            .replace("{directory}", &scratch.path().to_string_lossy())
            .replace("{http_port}", &http.number().to_string())
            .replace("{native_port}", &native.number().to_string())
            .replace("{more}", &self.server);
        // Later versions have these types by default.
        let default_settings = match version {
            Version::V24_8 => {
                "<allow_experimental_json_type>1</allow_experimental_json_type>\
                <allow_experimental_variant_type>1</allow_experimental_variant_type>\
                <allow_experimental_dynamic_type>1</allow_experimental_dynamic_type>"
            }
            _ => "",
        };
        let users = include_str!("users.xml")
            .replace("{default_settings}", default_settings)
            .replace("{more_profiles}", &self.profiles)
            .replace("{roles}", &self.roles)
            .replace("{more_users}", &self.users);
        scratch.write(config_name, &config);
        scratch.write("users.xml", &users);
        let mut command = Command::new(version.python());
        command.arg(scratch.write("server.py", program));
        // chdb-core ignores `<timezone>` in the configuration.
        command.env("TZ", self.time_zone.as_deref().unwrap_or("UTC"));
        let server = Supervised::new("ClickHouse", command, scratch);
        let clickhouse = ClickHouse { server, version, http, native };
        clickhouse.restart();
        if version.is_full_server() {
            // This creates the log tables, as the embedded server's program does.
            clickhouse.query("SYSTEM FLUSH LOGS");
        }
        clickhouse
    }
}

impl ClickHouse {
    pub fn builder() -> ClickHouseBuilder {
        ClickHouseBuilder::default()
    }
}
