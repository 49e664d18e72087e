//! Connections between an instance and a replica. Every request and reply is a chance for a fault.

use std::future::pending;

use async_trait::async_trait;
use weir_upstream::{Dialer, Error, Insert, Session};

use super::query::QueryId;
use super::server_name;
use crate::random::one_in;
use crate::time::{Time, pause};
use crate::world::{Shared, World};

/// How long weir's real sessions wait for an answer.
const ANSWER_TIME_MAX: Time = 10_000;
/// One in this many hops meets a fault: few of the routine ones, many of those of an attempt.
pub(super) const ROUTINE: u32 = 250;
pub(super) const CRITICAL: u32 = 25;

/// One life of an instance, and one boot of a replica.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub host: usize,
    pub replica: usize,
    life: u64,
    boot: u64,
    resets: u64,
}

enum Link {
    Open,
    Broken,
    Silent(Time),
    Frozen(Time),
    /// The instance has crashed, and its tasks must not take another step.
    Dead,
}

impl World {
    fn link(&self, end: End) -> Link {
        let (host, replica) = (&self.hosts[end.host], &self.servers.replicas[end.replica]);
        let silent_until = host.cut_until[end.replica].max(replica.isolated_until);
        if !host.lives(end.life) || self.violation.is_some() {
            Link::Dead
        } else if self.now < host.is_frozen_until(end.life) {
            Link::Frozen(host.is_frozen_until(end.life) - self.now)
        } else if self.now < silent_until {
            Link::Silent(silent_until - self.now)
        } else if replica.boot != end.boot
            || host.resets[end.replica] != end.resets
            || self.now < replica.down_until
        {
            Link::Broken
        } else {
            Link::Open
        }
    }

    pub fn can_reach(&self, host: usize, replica: usize) -> bool {
        self.servers.replicas[replica].serves(self.now)
            && self.now >= self.hosts[host].cut_until[replica]
    }
}

/// The addresses as one life of an instance sees them.
#[derive(Clone)]
pub(crate) struct Network {
    pub world: Shared,
    pub host: usize,
    pub life: u64,
    pub replicas: usize,
    pub one_address: bool,
}

impl Network {
    pub fn land(&self, address: usize) -> usize {
        if self.one_address { fastrand::usize(..self.replicas) } else { address }
    }

    pub async fn connect(&self, replica: usize) -> Result<Connection, Error> {
        let Self { host, life, .. } = *self;
        let end = self.world.with(|world| {
            let boot = world.servers.replicas[replica].boot;
            End { host, replica, life, boot, resets: world.hosts[host].resets[replica] }
        });
        let (world, name) = (self.world.clone(), server_name(replica));
        let connection = Connection { world, end, name, idle: true, insert: None };
        connection.hop(ROUTINE * 4).await?;
        Ok(connection)
    }
}

#[async_trait]
impl Dialer for Network {
    fn addresses(&self) -> usize {
        if self.one_address { 1 } else { self.replicas }
    }

    async fn dial(&self, address: usize) -> Result<Box<dyn Session>, Error> {
        Ok(Box::new(self.connect(self.land(address)).await?))
    }
}

pub(crate) struct Connection {
    pub(super) world: Shared,
    pub end: End,
    pub(super) name: String,
    pub(super) idle: bool,
    pub insert: Option<Insert>,
}

impl Connection {
    /// Carries a packet one way.
    pub(super) async fn hop(&self, odds: u32) -> Result<(), Error> {
        let (mut delay, mut silence) = (self.world.with(|world| world.tempt(self.end, odds)), 0);
        loop {
            pause(delay).await;
            delay = match self.world.with(|world| world.link(self.end)) {
                Link::Open => return Ok(()),
                Link::Dead => pending().await,
                Link::Frozen(left) => left,
                Link::Broken => return Err(Error::Unreachable("connection reset".into())),
                Link::Silent(_) if silence >= ANSWER_TIME_MAX => return Err(timed_out()),
                Link::Silent(left) => {
                    let wait = left.min(ANSWER_TIME_MAX);
                    silence += wait;
                    wait
                }
            };
        }
    }

    pub(super) async fn call<T>(
        &mut self,
        what: &str,
        odds: u32,
        answer: impl FnOnce(&mut World, usize) -> Result<T, Error>,
    ) -> Result<T, Error> {
        assert!(self.idle || what == "ping", "{what} on a session that is not idle");
        self.idle = false;
        self.hop(odds).await?;
        let End { host, replica, .. } = self.end;
        let answer = self.world.with(|world| {
            world.count_request(host);
            if odds == CRITICAL {
                world.note(format_args!("weir{host} asks r{replica}: {what}"));
            }
            answer(world, replica)
        });
        self.hop(odds).await?;
        self.idle = !matches!(answer, Err(Error::Refused(_)));
        answer
    }

    pub(super) fn query_id(&self) -> QueryId<'_> {
        (self.end.replica, &self.insert.as_ref().expect("an INSERT is open").query_id)
    }

    /// Waits for the end of the INSERT, which may come long after the wait is given up.
    pub(super) async fn await_outcome(&self) -> Result<Result<(), Error>, Error> {
        let life = self.insert.as_ref().map_or(0, |insert| insert.life.as_millis() as Time);
        let (deadline, mut delay) = (self.world.now() + life + ANSWER_TIME_MAX, 1);
        while self.world.now() < deadline {
            pause(delay).await;
            match self.world.with(|world| (world.link(self.end), world.outcome(self.query_id()))) {
                (_, Some(outcome)) => return Ok(outcome),
                (Link::Broken, _) => return Err(Error::Unreachable("connection reset".into())),
                _ => delay = (delay * 4).min(2000),
            }
            if delay < 100 {
                self.world.with(|world| world.tempt(self.end, CRITICAL));
            }
        }
        Err(timed_out())
    }
}

fn timed_out() -> Error {
    Error::Unreachable("timed out".into())
}

impl Drop for Connection {
    /// After a power cut or a cut link, the server never learns that its client has left.
    fn drop(&mut self) {
        let Some(insert) = self.insert.take() else { return };
        self.world.with(|world| match world.link(self.end) {
            Link::Silent(_) => {}
            Link::Dead if one_in(2) => {}
            _ => world.hang_up((self.end.replica, &insert.query_id)),
        });
    }
}
