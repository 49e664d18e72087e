//! The filter through its public interface: one suite for both stores, then what each has alone.

/// Runs each `async fn(Bed)` against a memory store, a real Redis and a real Valkey.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod in_memory {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(crate::support::Bed::memory()).await;
            }
        )*}
        mod in_redis {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(crate::support::Bed::redis()).await;
            }
        )*}
        mod in_valkey {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(crate::support::Bed::on(weir_testbed::Redis::builder().valkey().start())).await;
            }
        )*}
    };
}

mod claims;
mod leases;
mod memory;
mod model;
mod redis;
mod servers;
mod support;
mod warming;
