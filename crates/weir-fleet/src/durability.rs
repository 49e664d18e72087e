//! Which losses the journals in a Redis survive.

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, cmd};
use weir_redis::{Error, Link, Probe, TIMEOUT, Topology};

use crate::fleet::FleetOptions;
use crate::keys::{Keys, TAG};
use crate::room::{eviction, limit, may_evict};

/// Streams can be trimmed by id from this version on.
const VERSION_MIN: [u32; 2] = [6, 2];

/// What the server that holds the fleet's keys says about itself.
pub struct Durability {
    pub server: Probe,
    /// `appendfsync`. `None` if the server does not tell.
    fsync: Option<String>,
    min_replicas: usize,
    /// The most that the journals may take.
    pub limit_bytes: u64,
}

impl Durability {
    /// It also tries the commands that the fleet needs, on keys of its own.
    pub async fn ask(options: &FleetOptions) -> Result<Self, Error> {
        let (link, keys) = (Link::new(&options.redis)?, Keys::new(&options.redis.namespace));
        let ask = async |mut connection: MultiplexedConnection| -> RedisResult<_> {
            let info: String = keys.probe().invoke_async(&mut connection).await?;
            cmd("WAIT").arg(0).arg(1).exec_async(&mut connection).await?;
            cmd("BLPOP").arg(keys.inbox("probe")).arg("0.001").exec_async(&mut connection).await?;
            let mut get = cmd("CONFIG");
            let fsync = get.arg("GET").arg("appendfsync").query_async(&mut connection).await;
            Ok((info, fsync.ok().map(|(_, value): (String, String)| value)))
        };
        let ((info, fsync), address) = link.call(TAG, TIMEOUT, ask).await?;
        let server = Probe::read(&info, address, link.has_tls, link.has_sentinels());
        let limit_bytes = limit(options.quota_bytes, server.max_bytes);
        Ok(Self { server, fsync, min_replicas: options.min_replicas, limit_bytes })
    }

    /// Why no journal may be kept there.
    pub fn refusal(&self) -> Option<String> {
        let Probe { version, eviction_policy, .. } = &self.server;
        let numbers = version.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        if numbers.lt(VERSION_MIN) {
            return Some(format!("`ack = \"redis\"` needs Redis 6.2 or later, not {version}"));
        }
        may_evict(eviction_policy).then(|| eviction(eviction_policy))
    }

    /// For each mishap of Redis's, whether the rows of a machine that is lost at the same time
    /// survive it, and why. Any one of them alone loses nothing.
    fn mishaps(&self) -> [(&'static str, bool, String); 3] {
        let Probe { appends, replicas, topology, .. } = self.server;
        let no_file = || "appendonly is off".to_owned();
        let restart = match appends {
            true => "appendonly is on".into(),
            false => no_file(),
        };
        let (syncs, power_cut) = match self.fsync.as_deref() {
            _ if !appends => (false, no_file()),
            Some(fsync) => (fsync == "always", format!("appendfsync is {fsync}")),
            None => (false, "it does not tell whether appendfsync is always".into()),
        };
        let wanted = self.min_replicas.max(1);
        let machine = match (replicas, topology) {
            (0, _) => "it has no replica".into(),
            (_, Topology::Single) => format!(
                "weir waits for {wanted} of its {replicas} replicas, \
                 one of which somebody must then promote"
            ),
            _ => format!("weir waits for {wanted} of its {replicas} replicas"),
        };
        [
            ("a restart of Redis", appends, restart),
            ("a power cut of all of Redis", syncs, power_cut),
            ("the loss of Redis's master", replicas > 0, machine),
        ]
    }

    /// One sentence for each mishap, with whether the rows survive.
    pub fn sentences(&self) -> impl Iterator<Item = (bool, String)> {
        self.mishaps().into_iter().map(|(mishap, survives, why)| {
            let verb = if survives { "survive" } else { "do not survive" };
            (
                survives,
                format!("rows {verb} the loss of weir's machine together with {mishap}: {why}"),
            )
        })
    }

    /// Set if INSERTs would get no acknowledgement for lack of replicas.
    pub fn shortfall(&self) -> Option<String> {
        let (replicas, wanted) = (self.server.replicas, self.min_replicas);
        (replicas < wanted)
            .then(|| format!("it has {replicas} replicas, and `min_replicas` is {wanted}"))
    }
}
