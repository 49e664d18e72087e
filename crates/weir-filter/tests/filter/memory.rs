//! The memory store's budget and clock.

use std::time::Duration;

use weir_filter::Store;

use crate::support::*;

#[tokio::test]
async fn the_least_recently_used_slice_is_evicted() {
    let filter = Store::memory(25_000).filter(TABLE, AMPLE);
    warm(&filter, 0, &numbers(100..1100)).await;
    warm(&filter, 1, &numbers(100..1100)).await;
    assert_eq!(claim(&filter, 0, &[1]).await, "warm n");
    warm(&filter, 2, &numbers(100..1100)).await;
    assert_eq!(claim(&filter, 1, &[2]).await, "cold s");
    assert_eq!(claim(&filter, 0, &[3]).await, "warm n");
}

#[tokio::test(start_paused = true)]
async fn a_shard_lives_while_it_is_used() {
    let filter = Store::memory(AMPLE).filter(TABLE, AMPLE);
    let ticket = filter.begin_warming(DEFINITION, &[(0, Duration::MAX)]).await.unwrap().remove(0);
    filter.finish_warming(ticket, &[]).await.unwrap();
    for (days, expected) in [(20, "warm n"), (25, "warm n"), (31, "cold s")] {
        tokio::time::advance(24 * days * HOUR).await;
        assert_eq!(claim(&filter, 0, &[days.into()]).await, expected);
    }
}
