//! The lease, and remembered values.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

on_both_stores!(
    turns_go_in_the_order_of_asking,
    a_silent_holder_or_waiter_loses_its_place,
    the_first_value_stands_until_it_expires,
);

async fn turns_go_in_the_order_of_asking(bed: Bed) {
    let filters = [bed.filter().await, bed.filter().await, bed.filter().await];
    for holder in [0, 1, 2, 0, 1] {
        for (number, filter) in filters.iter().enumerate().cycle().take(6) {
            assert_eq!(filter.take_lease(HOUR).await.unwrap(), number == holder);
        }
        filters[holder].end_lease().await;
    }
}

async fn a_silent_holder_or_waiter_loses_its_place(bed: Bed) {
    let [a, b, c] = [bed.filter().await, bed.filter().await, bed.filter().await];
    assert!(a.take_lease(HOUR).await.unwrap());
    assert!(!b.take_lease(HOUR).await.unwrap());
    assert!(a.take_lease(Duration::from_millis(100)).await.unwrap());
    sleep(Duration::from_millis(2200)).await;
    assert!(c.take_lease(HOUR).await.unwrap());
    a.end_lease().await;
    assert!(!a.take_lease(HOUR).await.unwrap());
}

async fn the_first_value_stands_until_it_expires(bed: Bed) {
    let remember = async |entries: &[(u128, &[u8])], ttl| {
        let entries: Vec<_> =
            entries.iter().map(|(id, v)| (id.to_le_bytes(), v.to_vec())).collect();
        bed.store.remember(TABLE, &entries, ttl).await.unwrap()
    };
    assert_eq!(remember(&[(1, b"a"), (2, b""), (1, b"c")], HOUR).await, [&b"a"[..], b"", b"a"]);
    remember(&[(3, b"brief")], Duration::from_millis(50)).await;
    sleep(Duration::from_millis(200)).await;
    let many: Vec<_> = (1..=1200).map(|id| (id, &b"\xff"[..])).collect();
    let standing = remember(&many, Duration::MAX).await;
    // An empty value has only read.
    assert_eq!(standing[..3], [&b"a"[..], b"\xff", b"\xff"]);
    assert_eq!(standing.len(), 1200);
}
