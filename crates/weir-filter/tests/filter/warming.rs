//! How slices turn warm, and everything that turns them cold.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

on_both_stores!(
    a_large_load_arrives_whole,
    a_ticket_dies_with_its_incarnation,
    a_definition_that_comes_back_finds_everything_cold,
    an_invalidation_reaches_all_instances,
    a_hold_is_never_shortened_and_ends,
    a_lost_hold_is_taken_up_again,
    a_failed_invalidation_stays_pending,
    a_new_filter_invalidates,
    a_slice_expires,
);

const BRIEF: Duration = Duration::from_millis(200);

async fn a_large_load_arrives_whole(bed: Bed) {
    let filter = bed.filter().await;
    warm(&filter, 0, &numbers(0..256 << 10)).await;
    let answer = claim(&filter, 0, &numbers(0..(256 << 10) + 1)).await;
    assert_eq!(answer.find('n'), Some(answer.len() - 1));
    assert!(ticket(&filter, 0).await.is_none());
}

async fn a_ticket_dies_with_its_incarnation(bed: Bed) {
    let filter = bed.filter().await;
    let old = ticket(&filter, 0).await.unwrap();
    bed.lose_all();
    let new = ticket(&filter, 0).await.unwrap();
    assert!(!filter.finish_warming(old, &[]).await.unwrap());
    assert_eq!(claim(&filter, 0, &[1]).await, "cold s");
    assert!(filter.finish_warming(new, &[]).await.unwrap());
}

async fn a_definition_that_comes_back_finds_everything_cold(bed: Bed) {
    let filter = bed.filter().await;
    warm(&filter, 0, &[]).await;
    let ticket = ticket(&filter, 1).await.unwrap();
    filter.begin_warming(DEFINITION + 1, &[(9, HOUR)]).await.unwrap();
    assert_eq!(claim(&filter, 0, &[1]).await, "cold s");
    assert!(!filter.finish_warming(ticket, &[]).await.unwrap());
}

async fn an_invalidation_reaches_all_instances(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    warm(&a, 0, &[]).await;
    let ticket = ticket(&a, 1).await.unwrap();
    b.invalidate(Duration::ZERO).await.unwrap();
    assert!(!a.finish_warming(ticket, &[]).await.unwrap());
    assert_eq!(claim(&a, 0, &[1]).await, "cold s");
    warm(&a, 0, &[]).await;
}

async fn a_hold_is_never_shortened_and_ends(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    a.invalidate(BRIEF).await.unwrap();
    sleep(2 * BRIEF).await;
    warm(&b, 0, &[]).await;
    a.invalidate(Duration::MAX).await.unwrap();
    b.invalidate(BRIEF).await.unwrap();
    sleep(2 * BRIEF).await;
    b.begin_warming(DEFINITION + 1, &[(0, HOUR)]).await.unwrap();
    assert!(ticket(&b, 0).await.is_none());
}

async fn a_lost_hold_is_taken_up_again(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    a.invalidate(HOUR).await.unwrap();
    bed.lose_all();
    warm(&b, 0, &[]).await;
    assert_eq!(claim(&a, 0, &[1]).await, "cold s");
    assert!(ticket(&b, 0).await.is_none());
}

async fn a_failed_invalidation_stays_pending(bed: Bed) {
    let filter = bed.filter().await;
    warm(&filter, 0, &[]).await;
    bed.set_down(true);
    filter.invalidate(Duration::ZERO).await.unwrap_err();
    try_claim(&filter, 0, &[1]).await.unwrap_err();
    bed.set_down(false);
    assert_eq!(claim(&filter, 0, &[1]).await, "cold s");
    warm(&filter, 0, &[]).await;
    assert_eq!(claim(&filter, 0, &[2]).await, "warm n");
}

async fn a_new_filter_invalidates(bed: Bed) {
    warm(&bed.filter().await, 0, &[]).await;
    assert_eq!(claim(&bed.store.filter(TABLE, AMPLE), 0, &[1]).await, "cold s");
}

async fn a_slice_expires(bed: Bed) {
    let filter = bed.filter().await;
    for ticket in filter.begin_warming(DEFINITION, &[(0, BRIEF), (1, Duration::MAX)]).await.unwrap()
    {
        filter.finish_warming(ticket, &[1]).await.unwrap();
    }
    sleep(2 * BRIEF).await;
    assert_eq!(claim(&filter, 0, &[2]).await, "cold s");
    assert_eq!(claim(&filter, 1, &[2]).await, "warm n");
}
