//! Loopback ports that stay free while their server starts, is down, or restarts.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ephemeral range of Linux (32768) and macOS (49152), so the kernel never gives one of
/// these to an outgoing connection.
const CANDIDATES: Range<u16> = 12_000..32_000;
const TRIES_MAX: usize = 1000;

/// A TCP port on 127.0.0.1 that no other `Port` has, in this process or any other.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock. It leaves the TCP port to the server, and the
    /// kernel releases it however this process ends.
    _lock: UdpSocket,
}

impl Port {
    /// Picks a port on which nothing listens.
    pub fn reserve() -> Self {
        (0..TRIES_MAX)
            .find_map(|_| Self::try_reserve(fastrand::u16(CANDIDATES)))
            .expect("no free loopback port")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let _lock = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self { number, _lock })
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}
