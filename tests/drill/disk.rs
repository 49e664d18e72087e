//! weir's own disk is full, fails, or has damaged a journal.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;
use weir_testbed::{Weir, wait_until};

use crate::common::*;

const TOO_MANY_PARTS: i32 = 252;
const UNKNOWN_STATUS_OF_INSERT: i32 = 319;

/// Holds `failing_disk.c`, compiled, and the files that switch its faults on.
struct FailingDisk(TempDir);

impl FailingDisk {
    fn under_a_weir(bed: &Bed) -> (Self, Weir) {
        let directory = TempDir::new().unwrap();
        let (source, library) = (directory.path().join("disk.c"), directory.path().join("disk.so"));
        fs::write(&source, include_str!("failing_disk.c")).unwrap();
        let mut compile = Command::new("gcc");
        compile.args(["-shared", "-fPIC", "-o"]).args([&library, &source]);
        assert!(compile.status().expect("no gcc: run `cargo xtask setup`").success());
        let environment =
            [("LD_PRELOAD", library.as_os_str()), ("FAILING_DISK", directory.path().as_os_str())];
        let config = bed.config(&[HOLD_BATCHES, KEYED]);
        let weir = Weir::start_with_environment(WEIR, &config, &environment);
        (Self(directory), weir)
    }

    fn begin(&self, fault: &str) {
        fs::write(self.0.path().join(fault), "").unwrap();
    }

    fn end(&self, fault: &str) {
        fs::remove_file(self.0.path().join(fault)).unwrap();
    }
}

#[test]
fn a_full_disk_acknowledges_nothing_until_it_has_room() {
    let bed = Bed::new();
    let (disk, weir) = FailingDisk::under_a_weir(&bed);
    insert(&weir, 0..10);
    disk.begin("full");
    let refusal = try_insert(&weir, 5000..6000).expect_err("there is no room");
    assert_eq!(refusal.code, TOO_MANY_PARTS, "{refusal}");
    thread::scope(|scope| {
        scope.spawn(|| insert(&weir, 10..1000));
        disk.end("full");
    });
    weir.restart();
    weir.flush();
    bed.assert_holds(0..1000);
}

#[test]
fn a_failed_fsync_is_not_acknowledged_and_ends_the_process() {
    let bed = Bed::new();
    let (disk, weir) = FailingDisk::under_a_weir(&bed);
    insert(&weir, 0..10);
    disk.begin("broken");
    let refusal = try_insert(&weir, 10..20).expect_err("the fsync has failed");
    assert_eq!(refusal.code, UNKNOWN_STATUS_OF_INSERT, "{refusal}");
    wait_until("weir to exit", || weir.exit_status().is_some());
    assert_eq!(weir.exit_status().and_then(|status| status.code()), Some(1));
    disk.end("broken");
    weir.restart();
    insert(&weir, 10..20);
    weir.flush();
    bed.assert_holds(0..20);
}

#[test]
fn a_damaged_journal_stops_start_up_until_it_is_salvaged() {
    const DAMAGED: u64 = 0x0123_4567_89AB_CDEF;
    let bed = Bed::new();
    let weir = bed.weir(&[HOLD_BATCHES, KEYED]);
    for id in [1, DAMAGED, 2] {
        insert(&weir, [id]);
    }
    weir.kill();
    let journal = weir.data_dir().join("tables/default.t/journal");
    let segment = "00000000000000000000.seg";
    flip_a_bit_of(&DAMAGED.to_le_bytes(), &journal.join(segment));

    assert_eq!(weir.restart_and_fail().code(), Some(1));
    let log = weir.log();
    assert!(log.contains(segment) && log.contains("weir journal salvage"), "{log}");
    let report = String::from_utf8(command(&["journal", "salvage"], &journal)).unwrap();
    assert!(report.contains("records kept: 2\nrecords lost: 1\n"), "{report}");
    weir.restart();
    await_drained(&weir);
    bed.assert_holds([1, 2]);
}

fn flip_a_bit_of(value: &[u8], path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(value.len()).position(|window| window == value);
    bytes[at.expect("the file lacks the value")] ^= 1;
    fs::write(path, bytes).unwrap();
}
