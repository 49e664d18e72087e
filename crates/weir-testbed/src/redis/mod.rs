//! Real Redis and Valkey servers that keep nothing on disk: alone, under sentinels, or in a cluster.

mod builder;
mod cluster;
mod sentinel;

use std::io;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use rustix::process::Signal;

pub use self::builder::RedisBuilder;
pub use self::cluster::Cluster;
pub use self::sentinel::Sentinels;
use crate::port::Port;
use crate::process::Supervised;
use crate::wait::{PATIENCE, wait_until};

/// The least that weir's user needs, as `docs/dedup.md` gives it.
pub const LEAST_ACL: &str = "~weir:* +evalsha +script|load +info +time +get +set +append +getrange \
                             +setrange +strlen +pexpire +pttl +hset +hmget +hgetall +hdel \
                             +hget +hincrby +hexists +hlen +hkeys +del +rpush +blpop +xadd +xtrim \
                             +xrange +wait";

/// A server with its own port. A restart empties it.
pub struct Redis {
    server: Supervised,
    /// Without TLS, and open to the test's own commands.
    port: Port,
    tls_port: Option<Port>,
}

impl Redis {
    /// Starts the server and waits until it answers.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The port that clients and other servers use: the one with TLS, if there is one.
    pub fn public_port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number()
    }

    pub fn url(&self) -> String {
        let scheme = if self.tls_port.is_some() { "rediss" } else { "redis" };
        format!("{scheme}://127.0.0.1:{}", self.public_port())
    }

    /// The `[redis]` section of weir's configuration.
    pub fn weir_config(&self) -> String {
        format!("[redis]\nurl = \"{}\"\n", self.url())
    }

    /// Runs one command and returns its reply as text: the items of an array on a line each, and
    /// nil as the empty string. Panics on an error reply.
    pub fn command(&self, words: &[&str]) -> String {
        self.try_command(words).unwrap_or_else(|error| panic!("Redis {words:?} failed: {error}"))
    }

    /// As [`command`](Self::command), for words without spaces.
    pub fn run(&self, line: &str) -> String {
        self.command(&Vec::from_iter(line.split(' ')))
    }

    /// One field of `INFO`, or the empty string.
    pub fn info(&self, field: &str) -> String {
        let (all, prefix) = (self.command(&["INFO"]), format!("{field}:"));
        all.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default().to_owned()
    }

    /// Waits until this replica has all that `master` had.
    pub fn await_copy_of(&self, master: &Self) {
        let offset = |server: &Self, field| server.info(field).parse::<u64>().unwrap_or(0);
        let goal = offset(master, "master_repl_offset");
        wait_until("a replica to catch up", || {
            self.info("master_link_status") == "up" && offset(self, "slave_repl_offset") >= goal
        });
    }

    /// Cuts this replica off from `master` until it is thawed, so that it misses what follows.
    pub fn fall_behind(&self, master: &Self) {
        self.await_copy_of(master);
        self.freeze();
        master.run("CLIENT KILL TYPE replica");
    }

    fn try_command(&self, words: &[&str]) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut request = format!("*{}\r\n", words.len());
        request.extend(words.iter().map(|w| format!("${}\r\n{w}\r\n", w.len())));
        stream.write_all(request.as_bytes())?;
        read_reply(&mut BufReader::new(stream))
    }

    /// Ends the server with SIGKILL.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills the server if it runs, and starts it on the same port.
    pub fn restart(&self) {
        self.server.restart(|| self.try_command(&["PING"]).is_ok());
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

fn read_reply(reader: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    let length = |digits: &str| digits.parse::<usize>().map_err(io::Error::other);
    match line.trim_end().split_at_checked(1) {
        Some(("+" | ":", text)) => Ok(text.to_owned()),
        Some(("$" | "*", "-1")) => Ok(String::new()),
        Some(("$", digits)) => {
            let mut bytes = vec![0; length(digits)?];
            reader.read_exact(&mut bytes)?;
            reader.read_exact(&mut [0; 2])?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        }
        Some(("*", digits)) => {
            let items = (0..length(digits)?).map(|_| read_reply(reader));
            Ok(items.collect::<io::Result<Vec<_>>>()?.join("\n"))
        }
        _ => Err(io::Error::other(line)),
    }
}
