use super::*;
use crate::parts::Watermarks;
use crate::testing::{NOW_MS, assert_fixture, block, conditions, fixture, fixture_v2, parts};

fn replay(records: impl IntoIterator<Item = Vec<u8>>) -> SealedBatch {
    let apply = |state, record: Vec<u8>| {
        SealedBatch::apply(state, OutboxRecord::decode(&record).unwrap()).ok()
    };
    let mut sealed = records.into_iter().fold(None, apply).unwrap();
    sealed.finish_replay();
    sealed
}

fn version_1(records: &[&str]) -> SealedBatch {
    replay(records.iter().map(|name| fixture(&format!("outbox-{name}.bin"))))
}

fn sealed_block(name: &str, ids: &[[i128; 1]], seqs: &[Seq]) -> SealedBlock {
    SealedBlock {
        name: name.into(),
        block: block(["id"], ids),
        seqs: seqs.into(),
        ..SealedBlock::default()
    }
}

fn maybe_sent(sealed_block: SealedBlock) -> SealedBlock {
    SealedBlock {
        sending: Some(Sending { token: sealed_block.name.clone(), ..Sending::default() }),
        ..sealed_block
    }
}

#[test]
fn the_first_block_of_version_1_may_have_been_sent_under_its_name() {
    let (first, second) = (
        sealed_block("first", &[[1], [2], [3]], &[10, 10, 11]),
        sealed_block("second", &[[4]], &[11]),
    );
    let sealed = version_1(&["sealed"]);
    assert_eq!((sealed.journal_id, sealed.through), (77, 12));
    assert_eq!(sealed.sealed_blocks, [maybe_sent(first), second.clone()]);
    let (left, right) =
        (sealed_block("first.0", &[[1], [2]], &[10, 10]), sealed_block("first.1", &[[3]], &[11]));
    assert_eq!(
        version_1(&["sealed", "split"]).sealed_blocks,
        [maybe_sent(left), right.clone(), second.clone()]
    );
    assert_eq!(version_1(&["sealed", "split", "done"]).sealed_blocks[0], maybe_sent(right));
    assert_eq!(replay([fixture("outbox-sealed.bin"), Step::Done.encode()]).sealed_blocks, [second]);
}

#[test]
fn a_sealed_record_may_say_how_far_back_its_rows_reach() {
    let offset =
        KafkaOffset { topic: "payments".into(), partition: 3, offset: 4096, pending: true };
    let sealed = version_1(&["reach"]);
    assert_eq!(
        sealed.backlog_start,
        BacklogStart { oldest_ms: Some(NOW_MS), offsets: vec![offset] }
    );
    assert_eq!(replay([sealed.encode().into()]).backlog_start, sealed.backlog_start);
}

#[test]
fn the_fixtures_of_version_2_seal_send_reset_and_split() {
    let whole = SealedBlock {
        conditions: conditions(),
        ..sealed_block("p", &[[1], [2], [3]], &[10, 10, 11])
    };
    let sealed = SealedBatch {
        journal_id: 77,
        through: 12,
        sealed_blocks: [whole.clone()].into(),
        ..SealedBatch::default()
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
    assert_eq!(after(2).sealed_blocks[0].sending, Some(sending));
    assert_eq!(after(3), sealed);
    let part = |sealed_block, refused| SealedBlock {
        conditions: conditions(),
        views_refuse: Some(refused),
        ..sealed_block
    };
    let parts = [
        part(sealed_block("p.0", &[[3]], &[11]), false),
        part(sealed_block("p.1", &[[1]], &[10]), true),
    ];
    assert_eq!(after(4).sealed_blocks, parts);
}

#[test]
fn a_step_without_blocks_is_refused() {
    assert!(
        SealedBatch::apply(None, OutboxRecord::decode(&fixture("outbox-done.bin")).unwrap())
            .is_err()
    );
}
