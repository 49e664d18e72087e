//! The store inside the process. It follows tokio's clock, so a paused runtime controls expiry.

mod cache;
mod state;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;
use weir_redis::{Error, Probe};

use self::state::State;
use crate::backend::{Backend, Exchange, Outcome, Reply, Scope};

pub struct Memory {
    state: Mutex<State>,
    down: AtomicBool,
}

impl Memory {
    pub fn new(bytes_max: usize) -> Self {
        Self { state: Mutex::new(State::new(bytes_max)), down: AtomicBool::new(false) }
    }

    pub fn lose_all(&self) {
        self.state().clear();
    }

    pub fn set_down(&self, down: bool) {
        self.down.store(down, Ordering::SeqCst);
    }

    /// After a panic nothing in it can be trusted, and losing everything is always safe.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| {
            let mut state = poisoned.into_inner();
            state.clear();
            self.state.clear_poison();
            state
        })
    }

    fn call<'a, T>(&'a self, work: impl FnOnce(&mut State) -> T + Send + 'a) -> Reply<'a, T> {
        Box::pin(async move {
            if self.down.load(Ordering::SeqCst) {
                return Err(Error::Store { address: "memory".into(), reason: "it is down".into() });
            }
            let mut state = self.state();
            state.advance(Instant::now());
            Ok(work(&mut state))
        })
    }
}

impl Backend for Memory {
    fn probe(&self) -> Reply<'_, Option<Probe>> {
        self.call(|_| None)
    }

    fn claim_purpose<'a>(&'a self, purpose: &'a str) -> Reply<'a, String> {
        self.call(|_| purpose.to_owned())
    }

    fn invalidate<'a>(&'a self, scope: Scope<'a>) -> Reply<'a, ()> {
        self.call(move |state| state.invalidate(scope))
    }

    fn exchange<'a>(
        &'a self,
        scope: Scope<'a>,
        exchanges: &'a [Exchange],
        room: usize,
    ) -> Reply<'a, Vec<Outcome>> {
        self.call(move |state| state.exchange(scope, exchanges, room))
    }

    fn begin<'a>(
        &'a self,
        scope: Scope<'a>,
        slices: &'a [(i64, Duration)],
    ) -> Reply<'a, Vec<Option<u64>>> {
        self.call(move |state| state.begin(scope, slices))
    }

    fn load<'a>(
        &'a self,
        scope: Scope<'a>,
        slice: i64,
        incarnation: u64,
        fingerprints: &'a [u64],
        last: bool,
    ) -> Reply<'a, bool> {
        self.call(move |state| state.load(scope, slice, incarnation, fingerprints, last))
    }

    fn compact<'a>(&'a self, scope: Scope<'a>, slice: i64) -> Reply<'a, ()> {
        self.call(move |state| state.compact(scope, slice))
    }

    fn take_lease<'a>(&'a self, table: &'a str, owner: u64, ttl: Duration) -> Reply<'a, bool> {
        self.call(move |state| state.take_lease(table, owner, ttl))
    }

    fn end_lease<'a>(&'a self, table: &'a str, owner: u64) -> Reply<'a, ()> {
        self.call(move |state| state.end_lease(table, owner))
    }

    fn remember<'a>(
        &'a self,
        table: &'a str,
        entries: &'a [([u8; 16], Vec<u8>)],
        ttl: Duration,
    ) -> Reply<'a, Vec<Vec<u8>>> {
        self.call(move |state| state.remember(table, entries, ttl))
    }
}
