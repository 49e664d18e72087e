//! A real Redis that keeps nothing on disk.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use rustix::process::Signal;

use crate::process::Supervised;
use crate::scratch::Scratch;
use crate::wait::PATIENCE;
use crate::{Port, installed};

/// A server with its own port. A restart empties it.
pub struct Redis {
    server: Supervised,
    port: Port,
}

impl Redis {
    /// Starts the server and waits until it answers.
    pub fn start() -> Self {
        let program =
            installed::redis_server().expect("Redis is not installed: run `cargo xtask setup`");
        let port = Port::reserve();
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--save", "", "--port"]);
        command.arg(port.number().to_string());
        let server = Supervised::new("Redis", command, Scratch::new("redis"));
        let redis = Self { server, port };
        redis.restart();
        redis
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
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
