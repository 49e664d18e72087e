//! What a claim answers and records.

use std::sync::Arc;

use weir_filter::{Claim, Filter, SLICE_FINGERPRINTS_MAX};

use crate::support::*;

on_both_stores!(
    only_what_a_warm_slice_lacks_is_new,
    a_repeat_within_a_call_is_new_once,
    a_missing_slice_is_not_created_and_a_cold_one_records,
    racing_filters_are_each_granted_a_key_once,
    a_mirror_of_another_incarnation_is_not_trusted,
    a_long_tail_is_read_only_once_it_is_worth_it,
    a_slice_past_the_budget_records_and_suspects,
    stragglers_do_not_take_the_busiest_slices_room,
    one_call_serves_very_many_slices,
    an_overflowed_slice_stays_suspect,
    tables_do_not_mix_whatever_their_names,
);

async fn only_what_a_warm_slice_lacks_is_new(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    warm(&a, i64::MIN, &[0, 1]).await;
    assert_eq!(claim(&a, i64::MIN, &[1, u64::MAX, 0]).await, "warm sns");
    assert_eq!(claim(&b, i64::MIN, &[u64::MAX, 2]).await, "warm sn");
    assert_eq!(claim(&a, i64::MIN, &[2, 3, u64::MAX]).await, "warm sns");
}

async fn a_repeat_within_a_call_is_new_once(bed: Bed) {
    let filter = bed.filter().await;
    warm(&filter, 0, &[]).await;
    let claims =
        [&[1, 1, 2][..], &[], &[2, 3]].map(|fingerprints| Claim { slice: 0, fingerprints });
    let answers = filter.claim(DEFINITION, &claims).await.unwrap();
    let new: Vec<_> = answers.into_iter().map(|answer| answer.new).collect();
    assert_eq!(new, [vec![true, false, true], vec![], vec![false, true]]);
}

async fn a_missing_slice_is_not_created_and_a_cold_one_records(bed: Bed) {
    let filter = bed.filter().await;
    assert_eq!(claim(&filter, 0, &[1]).await, "cold s");
    let ticket = ticket(&filter, 0).await.unwrap();
    assert_eq!(claim(&filter, 0, &[2]).await, "cold s");
    assert!(filter.finish_warming(ticket, &[]).await.unwrap());
    assert_eq!(claim(&filter, 0, &[1, 2]).await, "warm ns");
}

async fn racing_filters_are_each_granted_a_key_once(bed: Bed) {
    let filters = [Arc::new(bed.filter().await), Arc::new(bed.filter().await)];
    warm(&filters[0], 0, &[]).await;
    let race = |filter: Arc<Filter>| async move {
        let mut granted = Vec::new();
        for fingerprints in numbers(0..4000).chunks(20) {
            let answers =
                filter.claim(DEFINITION, &[Claim { slice: 0, fingerprints }]).await.unwrap();
            let marked = fingerprints.iter().zip(&answers[0].new);
            granted.extend(marked.filter(|(_, new)| **new).map(|(print, _)| *print));
        }
        granted
    };
    let mut granted = Vec::new();
    for racer in [0, 1, 0, 1].map(|which| tokio::spawn(race(filters[which].clone()))) {
        granted.extend(racer.await.unwrap());
    }
    granted.sort_unstable();
    assert_eq!(granted, numbers(0..4000));
}

async fn a_mirror_of_another_incarnation_is_not_trusted(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    warm(&a, 0, &[]).await;
    assert_eq!(claim(&a, 0, &[1, 2]).await, "warm nn");
    bed.lose_all();
    warm(&b, 0, &[8, 9]).await;
    assert_eq!(claim(&a, 0, &[1, 8]).await, "warm ns");
    assert_eq!(claim(&b, 0, &[1, 2]).await, "warm sn");
}

async fn a_long_tail_is_read_only_once_it_is_worth_it(bed: Bed) {
    let (a, b) = (bed.filter().await, bed.filter().await);
    warm(&a, 0, &numbers(1000..51_000)).await;
    let mut answers = Vec::new();
    for print in 0..8 {
        answers.push(claim(&a, 0, &[print]).await);
    }
    assert_eq!(answers[..6], ["warm s"; 6]);
    assert_eq!(answers[6..], ["warm n"; 2]);
    let expected = format!("warm {}{}", "s".repeat(8), "n".repeat(992));
    assert_eq!(claim(&b, 0, &numbers(0..1000)).await, expected);
}

async fn a_slice_past_the_budget_records_and_suspects(bed: Bed) {
    let (small, large) = (bed.filter_with(1000).await, bed.filter().await);
    warm(&large, 0, &numbers(100..200)).await;
    assert_eq!(claim(&small, 0, &[1]).await, "warm s");
    assert_eq!(claim(&large, 0, &[1, 2]).await, "warm sn");
}

async fn stragglers_do_not_take_the_busiest_slices_room(bed: Bed) {
    let filter = bed.filter_with(30_000).await;
    for slice in [0, 1] {
        warm(&filter, slice, &numbers(100..1100)).await;
    }
    let claims =
        [Claim { slice: 0, fingerprints: &[1] }, Claim { slice: 1, fingerprints: &[2, 3] }];
    let answers = filter.claim(DEFINITION, &claims).await.unwrap();
    assert_eq!((&answers[0].new[..], &answers[1].new[..]), (&[false][..], &[true, true][..]));
}

async fn one_call_serves_very_many_slices(bed: Bed) {
    let filter = bed.filter().await;
    let slices: Vec<_> = (0..1000).step_by(2).map(|slice| (slice, HOUR)).collect();
    for ticket in filter.begin_warming(DEFINITION, &slices).await.unwrap() {
        assert!(filter.finish_warming(ticket, &[]).await.unwrap());
    }
    let prints = numbers(0..1000);
    let claims: Vec<_> = (0..)
        .zip(prints.chunks(1))
        .map(|(slice, fingerprints)| Claim { slice, fingerprints })
        .collect();
    let answers = filter.claim(DEFINITION, &claims).await.unwrap();
    assert!(answers.iter().map(|answer| answer.new[0]).eq((0..1000).map(|slice| slice % 2 == 0)));
}

async fn an_overflowed_slice_stays_suspect(bed: Bed) {
    let filter = bed.filter().await;
    let late_ticket = ticket(&filter, 0).await.unwrap();
    warm(&filter, 0, &numbers(10..10 + SLICE_FINGERPRINTS_MAX as u64)).await;
    assert_eq!(claim(&filter, 0, &[1]).await, "warm s");
    filter.finish_warming(late_ticket, &[]).await.unwrap();
    assert_eq!(claim(&filter, 0, &[1, 2, 10]).await, "warm sss");
    assert!(ticket(&filter, 0).await.is_none());
}

async fn tables_do_not_mix_whatever_their_names(bed: Bed) {
    for table in ["", "a", "a}", "a%7D", "a}:slice:0", "{a}", "a\r\n*", "tábla"] {
        let filter = bed.store.filter(table, AMPLE);
        warm(&filter, 0, &[]).await;
        assert_eq!(claim(&filter, 0, &[1]).await, "warm n");
        let entry = ([0; 16], table.as_bytes().to_vec());
        assert_eq!(bed.store.remember(table, &[entry], HOUR).await.unwrap(), [table.as_bytes()]);
    }
}
