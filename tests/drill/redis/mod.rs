//! Redis as it is deployed, and as it fails.
//!
//! Two instances share a warm filter. One stores rows, Redis loses their fingerprints, and the
//! other, which has never mirrored them, gets the same rows.

mod failover;
mod loss;
mod security;

use weir_testbed::redis::LEAST_ACL;
use weir_testbed::{Authority, Issued, Redis, Weir, wait_until};

use crate::common::*;

const PASSWORD: &str = "pa55/w@rd:of%weir";
const ROWS_PER_INSERT: u64 = 500;

/// Two instances, and the rows that they have acknowledged: the ids below `sent`.
struct Pair {
    weirs: [Weir; 2],
    sent: u64,
    bed: Bed,
}

impl Pair {
    /// Each of `configs` has a `[redis]` section.
    fn start(configs: [&str; 2]) -> Self {
        let bed = Bed::new();
        Self { weirs: configs.map(|config| bed.weir(&[config, BRISK, KEYED])), sent: 0, bed }
    }

    /// Has new rows acknowledged.
    fn send(&mut self, which: usize) {
        insert(&self.weirs[which], self.sent..self.sent + ROWS_PER_INSERT);
        self.sent += ROWS_PER_INSERT;
    }

    /// Delivers new rows, and says whether the filter called them all new.
    fn store(&mut self, which: usize) -> bool {
        let before = counter(&self.weirs[which], "suspects");
        self.send(which);
        flush_patiently(&self.weirs[which]);
        counter(&self.weirs[which], "suspects") == before
    }

    fn await_warm(&mut self) {
        wait_until("the filter to be warm", || self.store(0) & self.store(1));
    }

    /// The first instance stores rows on the filter's word alone.
    fn store_unchecked(&mut self) {
        assert!(self.store(0), "the filter is not warm");
    }

    /// The second instance gets all rows again, and some new ones.
    fn resend(&mut self) {
        insert(&self.weirs[1], 0..self.sent);
        self.send(1);
    }

    #[track_caller]
    fn assert_exact(&self) {
        self.weirs.iter().for_each(flush_patiently);
        self.bed.assert_holds(0..self.sent);
        self.weirs.iter().for_each(assert_discreet);
    }
}

/// Asserts that the password is nowhere in what weir shows.
#[track_caller]
fn assert_discreet(weir: &Weir) {
    let pages = ["/status", "/metrics", "/ready"].map(weir_testbed::http::Request::get);
    for shown in pages.iter().map(|page| weir.admin(page).text()).chain([weir.log()]) {
        assert!(!shown.contains(&PASSWORD[..4]), "the password shows in:\n{shown}");
    }
}

/// Certificates for servers and for weir, which all trust one authority.
struct Trust {
    authority: Authority,
    server: Issued,
    client: Issued,
}

impl Trust {
    fn new() -> Self {
        let authority = Authority::create();
        Self { server: authority.issue("server"), client: authority.issue("weir"), authority }
    }

    /// A server with TLS.
    fn server(&self) -> weir_testbed::redis::RedisBuilder {
        Redis::builder().tls(&self.authority, &self.server)
    }

    fn ca_file(&self) -> String {
        format!("ca_file = {:?}\n", self.authority.ca_file())
    }

    fn identity(&self) -> String {
        format!("cert_file = {:?}\nkey_file = {:?}\n", self.client.cert_file, self.client.key_file)
    }

    /// The keys of `[redis]` that get weir in as [`user`].
    fn weir_config(&self) -> String {
        format!("{}{}user = \"weir\"\npassword = {PASSWORD:?}\n", self.ca_file(), self.identity())
    }
}

/// The line of a server's configuration that makes weir's user, with the least rights and `more`.
fn user(more: &str) -> String {
    format!("user weir on >{PASSWORD} {LEAST_ACL} {more}")
}

/// How many bytes the slices of `t` have on this server.
fn slice_bytes(server: &Redis) -> u64 {
    let keys = server.run("KEYS weir:{t:default.t}:slice:*");
    keys.lines().map(|key| server.command(&["STRLEN", key]).parse::<u64>().unwrap()).sum()
}
