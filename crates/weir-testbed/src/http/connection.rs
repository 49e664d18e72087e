//! One TCP connection, which may carry many requests.

use std::io;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

use super::reply::Reply;
use super::request::Request;
use crate::wait::PATIENCE;

/// A kept-alive connection to a loopback port.
#[derive(Debug)]
pub struct Connection {
    stream: BufReader<TcpStream>,
    port: u16,
}

impl Connection {
    pub fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        let stream = BufReader::new(stream);
        let connection = Self { stream, port };
        connection.set_timeout(PATIENCE)?;
        Ok(connection)
    }

    /// How long one read or write may take, in place of 90 seconds.
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.stream.get_ref().set_read_timeout(Some(timeout))?;
        self.stream.get_ref().set_write_timeout(Some(timeout))
    }

    /// Sends the request and reads its reply.
    pub fn send(&mut self, request: &Request) -> io::Result<Reply> {
        // A server may refuse a request and close before it has read the body.
        let written = self.write(request);
        self.read_reply(request).or_else(|error| written.and(Err(error)))
    }

    /// Sends the request without waiting, as a client does that gives up before the reply.
    pub fn write(&mut self, request: &Request) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(&request.encode(self.port))?;
        if request.cut_after.is_some() {
            stream.shutdown(Shutdown::Write)?;
        }
        Ok(())
    }

    /// Reads the final reply to a request that was written. A reply cut short is an error.
    pub fn read_reply(&mut self, request: &Request) -> io::Result<Reply> {
        let mut reply = self.read_head()?;
        while reply.status < 200 {
            reply = self.read_head()?;
        }
        if request.is_head() || matches!(reply.status, 204 | 304) {
            return Ok(reply);
        }
        if reply.header("Transfer-Encoding") == Some("chunked") {
            reply.body = self.read_chunks()?;
        } else if let Some(length) = reply.header("Content-Length") {
            reply.body = self.read_bytes(length.parse().map_err(io::Error::other)?)?;
        } else {
            self.stream.read_to_end(&mut reply.body)?;
        }
        Ok(reply)
    }

    fn read_head(&mut self) -> io::Result<Reply> {
        let line = self.read_line()?;
        let status = line.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.ok_or_else(|| malformed(&line))?;
        let mut headers = Vec::new();
        loop {
            let line = self.read_line()?;
            if line.is_empty() {
                let body = Vec::new();
                return Ok(Reply { status, headers, body });
            }
            let (name, value) = line.split_once(':').ok_or_else(|| malformed(&line))?;
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
    }

    fn read_chunks(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        loop {
            let line = self.read_line()?;
            let length = u64::from_str_radix(&line, 16).map_err(|_| malformed(&line))?;
            body.extend(self.read_bytes(length)?);
            let rest = self.read_line()?;
            if !rest.is_empty() {
                return Err(malformed(&rest));
            }
            if length == 0 {
                return Ok(body);
            }
        }
    }

    fn read_bytes(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut self.stream).take(length).read_to_end(&mut bytes)?;
        if read as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }
}

fn malformed(line: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("not HTTP: {line:?}"))
}

impl Request {
    /// Sends the request to this loopback port on a connection of its own.
    pub fn send(&self, port: u16) -> io::Result<Reply> {
        Connection::open(port)?.send(self)
    }
}
