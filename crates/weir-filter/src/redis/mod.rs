//! The store in Redis: one script call per operation.

mod codec;

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Script, ScriptInvocation};
use weir_redis::{Error, Link, Probe, RedisOptions};

use self::codec::{Keys, RawOutcome, millis, pack};
use crate::backend::{
    Backend, Exchange, Outcome, READ_MAX, Reply, SHARD_TTL, SLICE_FINGERPRINTS_MAX, Scope,
    WAITER_TTL, random,
};

static SLICES: LazyLock<Script> = LazyLock::new(|| script(include_str!("slices.lua")));
static LEASE: LazyLock<Script> = LazyLock::new(|| script(include_str!("lease.lua")));
static REMEMBER: LazyLock<Script> = LazyLock::new(|| script(include_str!("remember.lua")));
static PROBE: LazyLock<Script> = LazyLock::new(|| script(include_str!("probe.lua")));

/// Gives a script the limits, on its first line so that the line numbers in errors stay right.
fn script(source: &str) -> Script {
    let (shard_ttl, waiter_ttl) = (millis(SHARD_TTL), millis(WAITER_TTL));
    Script::new(&format!(
        "local SLICE_MAX, READ_MAX, SHARD_TTL_MS, WAITER_TTL_MS = \
         {SLICE_FINGERPRINTS_MAX}, {READ_MAX}, '{shard_ttl}', {waiter_ttl} {source}"
    ))
}

pub struct Redis {
    link: Link,
    namespace: String,
    /// The server that last held each table's slices, by the identity that the script gives it.
    servers: Mutex<HashMap<String, String>>,
}

impl Redis {
    pub fn new(options: &RedisOptions) -> Result<Self, Error> {
        let (link, namespace) = (Link::new(options)?, options.namespace.clone());
        Ok(Self { link, namespace, servers: Mutex::default() })
    }

    /// Calls `slices.lua`. `fill` adds the operation's own keys and arguments.
    async fn on_slices<T: redis::FromRedisValue>(
        &self,
        operation: &str,
        scope: Scope<'_>,
        fill: impl Fn(&mut ScriptInvocation<'_>, &Keys),
    ) -> Result<T, Error> {
        let keys = Keys::new(&self.namespace, scope.table);
        let definition = scope.definition.map_or(String::new(), |hash| format!("{hash:016x}"));
        let last_server = self.servers.lock().get(scope.table).cloned().unwrap_or_default();
        let build = || {
            let mut call = SLICES.key(keys.meta());
            call.arg(operation).arg(&definition).arg(millis(scope.hold)).arg(&last_server);
            fill(&mut call, &keys);
            call.arg(pack(&[random()]));
            call
        };
        let (server, reply): (String, T) = self.link.run(scope.table, build).await?;
        if server != last_server {
            self.servers.lock().insert(scope.table.to_owned(), server);
        }
        Ok(reply)
    }

    async fn on_lease(&self, table: &str, owner: u64, ttl_ms: u64) -> Result<bool, Error> {
        let build = || {
            let mut call = LEASE.key(Keys::new(&self.namespace, table).lease());
            call.arg(format!("{owner:016x}")).arg(ttl_ms);
            call
        };
        self.link.run(table, build).await
    }

    /// Accepts a reply only if it was understood and has an item for each one asked about.
    fn complete<T>(&self, items: Option<Vec<T>>, count: usize) -> Result<Vec<T>, Error> {
        let items = items.filter(|items| items.len() == count);
        items.ok_or_else(|| self.link.error("the reply does not fit the request"))
    }
}

impl Backend for Redis {
    fn probe(&self) -> Reply<'_, Option<Probe>> {
        Box::pin(async move {
            let (link, keys) = (&self.link, Keys::probe(&self.namespace));
            let (info, address): (String, _) =
                link.run_at("{probe}", || PROBE.key(&keys[..])).await?;
            Ok(Some(Probe::read(&info, address, link.has_tls, link.has_sentinels())))
        })
    }

    fn claim_purpose<'a>(&'a self, purpose: &'a str) -> Reply<'a, String> {
        let build = move || {
            let mut call = REMEMBER.key(Keys::purpose(&self.namespace));
            call.arg("").arg(purpose);
            call
        };
        Box::pin(async move { self.link.run("{purpose}", build).await.map(|(standing,)| standing) })
    }

    fn invalidate<'a>(&'a self, scope: Scope<'a>) -> Reply<'a, ()> {
        Box::pin(self.on_slices("cool", scope, |_, _| {}))
    }

    fn exchange<'a>(
        &'a self,
        scope: Scope<'a>,
        exchanges: &'a [Exchange],
        room: usize,
    ) -> Reply<'a, Vec<Outcome>> {
        let fill = move |call: &mut ScriptInvocation<'_>, keys: &Keys| {
            call.arg(room);
            for Exchange { slice, seen, tail_max, unseen, mirrored } in exchanges {
                call.key(keys.slice(*slice));
                call.arg(pack(seen.map(|seen| seen.incarnation).as_slice()));
                call.arg(seen.map_or(0, |seen| seen.length)).arg(tail_max);
                call.arg(pack(unseen)).arg(pack(mirrored));
            }
        };
        Box::pin(async move {
            let raw: Vec<RawOutcome> = self.on_slices("exchange", scope, fill).await?;
            let outcomes =
                raw.into_iter().zip(exchanges).map(|(raw, asked)| codec::outcome(raw, asked));
            self.complete(outcomes.collect(), exchanges.len())
        })
    }

    fn begin<'a>(
        &'a self,
        scope: Scope<'a>,
        slices: &'a [(i64, Duration)],
    ) -> Reply<'a, Vec<Option<u64>>> {
        let fill = move |call: &mut ScriptInvocation<'_>, keys: &Keys| {
            for &(slice, ttl) in slices {
                let (kind, ttl) = if ttl == Duration::MAX { ("s", SHARD_TTL) } else { ("t", ttl) };
                call.key(keys.slice(slice)).arg(kind).arg(millis(ttl).max(1));
            }
        };
        Box::pin(async move {
            let raw: Vec<Vec<u8>> = self.on_slices("begin", scope, fill).await?;
            let cold = raw.iter().map(|incarnation| codec::unpack_one(incarnation));
            self.complete(Some(cold.collect()), slices.len())
        })
    }

    fn load<'a>(
        &'a self,
        scope: Scope<'a>,
        slice: i64,
        incarnation: u64,
        fingerprints: &'a [u64],
        last: bool,
    ) -> Reply<'a, bool> {
        Box::pin(self.on_slices("load", scope, move |call, keys| {
            call.key(keys.slice(slice)).arg(pack(&[incarnation])).arg(pack(fingerprints)).arg(last);
        }))
    }

    fn compact<'a>(&'a self, scope: Scope<'a>, slice: i64) -> Reply<'a, ()> {
        Box::pin(self.on_slices("compact", scope, move |call, keys| {
            call.key(keys.slice(slice));
        }))
    }

    fn take_lease<'a>(&'a self, table: &'a str, owner: u64, ttl: Duration) -> Reply<'a, bool> {
        Box::pin(self.on_lease(table, owner, millis(ttl).max(1)))
    }

    fn end_lease<'a>(&'a self, table: &'a str, owner: u64) -> Reply<'a, ()> {
        Box::pin(async move { self.on_lease(table, owner, 0).await.map(drop) })
    }

    fn remember<'a>(
        &'a self,
        table: &'a str,
        entries: &'a [([u8; 16], Vec<u8>)],
        ttl: Duration,
    ) -> Reply<'a, Vec<Vec<u8>>> {
        let keys = Keys::new(&self.namespace, table);
        let build = move || {
            let mut call = REMEMBER.arg(millis(ttl).max(1));
            for (id, value) in entries {
                call.key(keys.memo(*id)).arg(value);
            }
            call
        };
        Box::pin(
            async move { self.complete(Some(self.link.run(table, build).await?), entries.len()) },
        )
    }
}
