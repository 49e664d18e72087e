//! Key names. All share one hash tag, so that one script can see leases, copies and their total.

use std::sync::LazyLock;

use redis::{Script, ScriptInvocation};
use weir_delivery::LOGS;
use weir_redis::escape;

use crate::fleet::LEASE;

pub const TAG: &str = "{fleet}";

static MEMBERS: LazyLock<Script> = LazyLock::new(|| script(include_str!("members.lua")));
static COPIES: LazyLock<Script> = LazyLock::new(|| script(include_str!("copies.lua")));
static PROBE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("probe.lua")));

fn script(source: &str) -> Script {
    let (lease, shared) = (LEASE.as_millis(), include_str!("shared.lua"));
    Script::new(&format!("local LEASE_MS = {lease} {shared}{source}"))
}

pub struct Keys(String);

impl Keys {
    pub fn new(namespace: &str) -> Self {
        Self(format!("{}:{TAG}", escape(namespace)))
    }

    pub fn inbox(&self, instance: &str) -> String {
        format!("{}:inbox:{instance}", self.0)
    }

    pub fn probe(&self) -> ScriptInvocation<'static> {
        PROBE.key(format!("{}:probe", self.0))
    }

    /// A call of `members.lua`.
    pub fn members(&self, operation: &str, instance: &str) -> ScriptInvocation<'static> {
        let mut call = self.call(&MEMBERS, ["reports", "pauses"]);
        call.key(self.inbox("")).arg(operation).arg(instance);
        call
    }

    /// A call of `copies.lua`.
    pub fn copies(&self, operation: &str, instance: &str, id: u64) -> ScriptInvocation<'static> {
        let mut call = self.call(&COPIES, ["copies", "owners", "epochs"]);
        for part in LOGS.into_iter().chain(["files"]) {
            call.key(format!("{}:copy:{id:016x}:{part}", self.0));
        }
        call.arg(operation).arg(instance).arg(format!("{id:016x}"));
        call
    }

    fn call<const N: usize>(
        &self,
        script: &'static Script,
        names: [&str; N],
    ) -> ScriptInvocation<'static> {
        let mut call = script.prepare_invoke();
        for name in ["meta", "leases"].into_iter().chain(names) {
            call.key(format!("{}:{name}", self.0));
        }
        call
    }
}
