use super::*;
use crate::parts::Watermarks;
use crate::testing::{NOW_MS, assert_fixture, block, conditions, fixture, fixture_v2, parts};

fn replay(records: impl IntoIterator<Item = Vec<u8>>) -> Sealed {
    let apply =
        |state, record: Vec<u8>| Sealed::apply(state, OutboxRecord::decode(&record).unwrap()).ok();
    let mut sealed = records.into_iter().fold(None, apply).unwrap();
    sealed.finish_replay();
    sealed
}

fn version_1(records: &[&str]) -> Sealed {
    replay(records.iter().map(|name| fixture(&format!("outbox-{name}.bin"))))
}

fn parcel(name: &str, ids: &[[i128; 1]], seqs: &[Seq]) -> Parcel {
    Parcel { name: name.into(), block: block(["id"], ids), seqs: seqs.into(), ..Parcel::default() }
}

fn maybe_sent(parcel: Parcel) -> Parcel {
    Parcel { sending: Some(Sending { token: parcel.name.clone(), ..Sending::default() }), ..parcel }
}

#[test]
fn the_first_parcel_of_version_1_may_have_been_sent_under_its_name() {
    let (first, second) =
        (parcel("first", &[[1], [2], [3]], &[10, 10, 11]), parcel("second", &[[4]], &[11]));
    let sealed = version_1(&["sealed"]);
    assert_eq!((sealed.journal_id, sealed.through), (77, 12));
    assert_eq!(sealed.parcels, [maybe_sent(first), second.clone()]);
    let (left, right) =
        (parcel("first.0", &[[1], [2]], &[10, 10]), parcel("first.1", &[[3]], &[11]));
    assert_eq!(
        version_1(&["sealed", "split"]).parcels,
        [maybe_sent(left), right.clone(), second.clone()]
    );
    assert_eq!(version_1(&["sealed", "split", "done"]).parcels[0], maybe_sent(right));
    assert_eq!(replay([fixture("outbox-sealed.bin"), Step::Done.encode()]).parcels, [second]);
}

#[test]
fn a_sealed_record_may_say_how_far_back_its_rows_reach() {
    let offset =
        KafkaOffset { topic: "payments".into(), partition: 3, offset: 4096, pending: true };
    let sealed = version_1(&["reach"]);
    assert_eq!(sealed.reach, Reach { oldest_ms: Some(NOW_MS), offsets: vec![offset] });
    assert_eq!(replay([sealed.encode().into()]).reach, sealed.reach);
}

#[test]
fn the_fixtures_of_version_2_seal_send_reset_and_split() {
    let whole = Parcel { conditions: conditions(), ..parcel("p", &[[1], [2], [3]], &[10, 10, 11]) };
    let sealed = Sealed {
        journal_id: 77,
        through: 12,
        parcels: [whole.clone()].into(),
        ..Sealed::default()
    };
    let marks = Watermarks::of(&parts(&[("all_0_5_1", 9)]));
    let watermarks = [(String::new(), marks.clone()), ("view".into(), marks)].into();
    let sending = Sending { token: "token".into(), sent_ms: NOW_MS, watermarks };
    let split = Step::Split { numbers: vec![1, Step::GONE, 0], by_views: true };
    let records = [
        ("sealed", sealed.encode().into()),
        ("send", Step::Send(sending.clone()).encode()),
        ("reset", Step::Reset.encode()),
        ("split", split.encode()),
    ];
    let names = records.map(|(name, bytes)| {
        assert_fixture(&format!("outbox-{name}.bin"), &bytes);
        format!("outbox-{name}.bin")
    });
    let after = |count: usize| replay(names[..count].iter().map(|name| fixture_v2(name)));
    assert_eq!(after(2).parcels[0].sending, Some(sending));
    assert_eq!(after(3), sealed);
    let part = |parcel, refused| Parcel {
        conditions: conditions(),
        views_refuse: Some(refused),
        ..parcel
    };
    let parts =
        [part(parcel("p.0", &[[3]], &[11]), false), part(parcel("p.1", &[[1]], &[10]), true)];
    assert_eq!(after(4).parcels, parts);
}

#[test]
fn a_step_without_parcels_is_refused() {
    assert!(
        Sealed::apply(None, OutboxRecord::decode(&fixture("outbox-done.bin")).unwrap()).is_err()
    );
}
