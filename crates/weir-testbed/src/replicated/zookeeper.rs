//! A real ZooKeeper of one node.

use std::io;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::installed;
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;

/// A server that is still starting can leave a connection open and unanswered.
const PROBE_TIME_MAX: Duration = Duration::from_secs(1);

pub struct ZooKeeper {
    server: Supervised,
    port: Port,
}

impl ZooKeeper {
    pub(super) fn start() -> Self {
        let jar = installed::zookeeper_jar().expect("no ZooKeeper: run `cargo xtask setup`");
        let (port, scratch) = (Port::reserve(), Scratch::new("zookeeper"));
        let config = include_str!("zoo.cfg").replace("{port}", &port.number().to_string());
        let mut command = Command::new("java");
        // The quick compiler and the simple collector leave the cores to the other servers.
        command.args(["-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
        command.args(["-XX:-UsePerfData", "-cp"]).arg(jar);
        command.arg("org.apache.zookeeper.server.ZooKeeperServerMain");
        command.arg(scratch.write("zoo.cfg", &config));
        let zookeeper = Self { server: Supervised::new("ZooKeeper", command, scratch), port };
        zookeeper.server.restart(|| zookeeper.status().is_ok_and(|text| text.contains("Mode:")));
        zookeeper
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    fn status(&self) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()))?;
        stream.set_read_timeout(Some(PROBE_TIME_MAX))?;
        stream.write_all(b"srvr")?;
        let mut text = String::new();
        stream.read_to_string(&mut text).map(|_| text)
    }

    /// Stops the server with SIGSTOP: requests queue up, and nothing is answered.
    pub fn freeze(&self) {
        self.server.signal(Signal::STOP);
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.server.signal(Signal::CONT);
    }
}
