//! One test for each row of the recovery table in `proto/journal.md`.

use std::sync::Arc;

use weir_journal::{DiskJournal, Error, Journal, MemoryDisk, Options, Seq};

use crate::support::*;

#[track_caller]
fn assert_recovers(stored: &Files, end: Seq) {
    let disk = disk_with(stored);
    let journal = open(&disk).unwrap();
    assert_eq!(read_all(&journal), records(1..end));
    append(&journal, end..end + 4);
    disk.crash();
    assert_eq!(read_all(&open(&disk).unwrap()), records(1..end + 4));
}

/// Returns the message.
#[track_caller]
fn assert_damaged(stored: &Files, name: &str, at: usize) -> String {
    let disk = disk_with(stored);
    let error = open(&disk).err().expect("the journal opened");
    let Error::Damaged { file, offset, .. } = &error else { panic!("{error}") };
    assert_eq!((file, *offset), (&format!("memory/{name}"), at as u64), "{error}");
    assert_eq!(&files(&disk), stored, "a damaged journal is left as it is");
    error.to_string()
}

#[test]
fn a_torn_tail_is_cut_off() {
    let mut stored = sample();
    lose_mark(&mut stored);
    file(&mut stored, &segment(6)).truncate(PREAMBLE + 2 * FRAME - 1);
    assert_recovers(&stored, 7);
}

#[test]
fn a_group_persisted_out_of_order_is_cut_off() {
    // A salvage writes its records as one group.
    let mut stored = sample();
    stored.remove(&segment(6));
    let disk = disk_with(&stored);
    weir_journal::salvage(Arc::new(disk.clone())).unwrap();
    let mut stored = files(&disk);
    lose_mark(&mut stored);
    for slot in [0, 4096] {
        let state = &mut file(&mut stored, "control")[slot..slot + 72];
        state[40..48].copy_from_slice(&8u64.to_le_bytes());
        let checksum = xxhash_rust::xxh3::xxh3_64(&state[..64]);
        state[64..].copy_from_slice(&checksum.to_le_bytes());
    }
    file(&mut stored, &segment(8))[PREAMBLE + FRAME..][..FRAME].fill(0);
    let disk = disk_with(&stored);
    assert_eq!(read_all(&open(&disk).unwrap()).len(), 1);
    assert_eq!(files(&disk)[&segment(8)].len(), PREAMBLE + FRAME);
}

#[test]
fn whole_frames_past_the_mark_are_kept() {
    let mut stored = sample();
    lose_mark(&mut stored);
    assert_recovers(&stored, 8);
}

#[test]
fn zero_filled_tails_are_accepted() {
    let mut stored = sample();
    for base in [0, 3, 6] {
        file(&mut stored, &segment(base)).resize(100_000, 0);
    }
    assert_recovers(&stored, 8);
}

#[test]
fn frames_inside_a_torn_payload_do_not_count() {
    let reopen = |disk: &MemoryDisk| DiskJournal::open(Arc::new(disk.clone()), Options::default());
    let [disk, twin] = [MemoryDisk::new(1), MemoryDisk::new(1)];
    // The twin has the same salt, so its frames are the best forgeries there can be.
    append(&reopen(&twin).unwrap(), 0..5);
    let journal = reopen(&disk).unwrap();
    now(journal.append(files(&twin)[&segment(0)].clone().into())).unwrap();
    let mut stored = files(&disk);
    lose_mark(&mut stored);
    file(&mut stored, &segment(0))[PREAMBLE..][..HEADER].fill(0);
    assert_eq!(read_all(&reopen(&disk_with(&stored)).unwrap()), []);
}

#[test]
fn an_unfinished_segment_is_removed() {
    let mut stored = sample();
    stored.insert(segment(8), b"weirs".to_vec());
    assert_recovers(&stored, 8);
}

#[test]
fn a_released_segment_that_came_back_is_removed() {
    let disk = disk_with(&sample());
    now(open(&disk).unwrap().release(4)).unwrap();
    let mut stored = files(&disk);
    assert_eq!(stored.insert(segment(0), sample()[&segment(0)].clone()), None);
    let disk = disk_with(&stored);
    assert_eq!(read_all(&open(&disk).unwrap()), records(4..8));
    assert!(!files(&disk).contains_key(&segment(0)));
}

#[test]
fn one_bad_control_slot_is_survived() {
    for slot in [0, 4096] {
        let mut stored = sample();
        file(&mut stored, "control")[slot..slot + 72].fill(0xff);
        assert_recovers(&stored, 8);
    }
}

#[test]
fn damage_before_the_mark_stops() {
    let mut stored = sample();
    *file(&mut stored, &segment(6)).last_mut().unwrap() ^= 1;
    assert_damaged(&stored, &segment(6), PREAMBLE + FRAME);
}

#[test]
fn damage_that_a_later_frame_vouches_for_stops() {
    let mut stored = sample();
    lose_mark(&mut stored);
    file(&mut stored, &segment(6))[PREAMBLE] ^= 1;
    assert_damaged(&stored, &segment(6), PREAMBLE);
}

#[test]
fn damage_in_a_sealed_segment_stops() {
    let mut stored = sample();
    file(&mut stored, &segment(3))[PREAMBLE + 2 * FRAME + HEADER] ^= 1;
    assert_damaged(&stored, &segment(3), PREAMBLE + 2 * FRAME);
}

#[test]
fn a_truncated_segment_stops() {
    for base in [0, 3, 6] {
        let mut stored = sample();
        file(&mut stored, &segment(base)).truncate(PREAMBLE + FRAME);
        assert_damaged(&stored, &segment(base), PREAMBLE + FRAME);
    }
}

#[test]
fn a_missing_segment_stops() {
    let without = |base| {
        let mut stored = sample();
        stored.remove(&segment(base));
        stored
    };
    assert_damaged(&without(0), &segment(0), 0);
    assert_damaged(&without(6), &segment(6), 0);
    let message = assert_damaged(&without(3), &segment(0), PREAMBLE + 3 * FRAME);
    assert!(message.contains(&format!("{} is missing", segment(3))), "{message}");
}

#[test]
fn a_segment_of_another_journal_stops() {
    let other = MemoryDisk::new(2);
    append(&open(&other).unwrap(), 0..8);
    let mut stored = sample();
    stored.insert(segment(3), files(&other)[&segment(3)].clone());
    assert_damaged(&stored, &segment(3), 0);
}

#[test]
fn a_lost_control_file_stops() {
    let mut stored = sample();
    file(&mut stored, "control").fill(0);
    assert_damaged(&stored, "control", 0);
    stored.remove("control");
    assert_damaged(&stored, "control", 0);
}

#[test]
fn an_outdated_control_file_stops() {
    let disk = disk_with(&sample());
    append(&open(&disk).unwrap(), 8..10);
    let mut stored = files(&disk);
    stored.insert("control".into(), sample()["control"].clone());
    assert_damaged(&stored, &segment(9), PREAMBLE);
}

#[test]
fn an_unknown_version_stops() {
    for name in ["control".to_owned(), segment(3)] {
        let mut stored = sample();
        file(&mut stored, &name)[7..16].fill(2);
        let disk = disk_with(&stored);
        let expected = format!("memory/{name} has format version 2 at offset 7");
        assert!(open(&disk).err().unwrap().to_string().starts_with(&expected));
        let salvaged = weir_journal::salvage(Arc::new(disk.clone()));
        assert!(matches!(salvaged, Err(Error::UnknownVersion { .. })));
        assert_eq!(files(&disk), stored);
    }
}

#[test]
fn any_cut_or_altered_byte_is_harmless_or_reported() {
    let sound = sample();
    for (name, content) in &sound {
        let is_padding = |at: &usize| name == "control" && at % 4096 > 80;
        for at in (0..content.len()).filter(|at| !is_padding(at)) {
            for flip in [None, Some(0x01), Some(0x02), Some(0xff)] {
                let mut stored = sound.clone();
                match flip {
                    Some(bits) => file(&mut stored, name)[at] ^= bits,
                    None => file(&mut stored, name).truncate(at),
                }
                match open(&disk_with(&stored)) {
                    Ok(journal) => {
                        assert_eq!(name, "control", "byte {at} went unnoticed");
                        assert_eq!(read_all(&journal), records(1..8));
                    }
                    Err(Error::Damaged { file, .. }) => {
                        assert!(file.ends_with(name), "{name} {at}")
                    }
                    Err(other) => panic!("{name} {at}: {other}"),
                }
            }
        }
    }
}
