//! The disk under the data directory.

use std::path::Path;

use rustix::fs::{Access, access, statfs, statvfs};
use weir_catalog::has_reserve;
use weir_config::Config;

use super::report::{Findings, Promise};
use crate::output::bytes;

const TOPIC: &str = "disk";
/// File systems that do not outlive the machine or the container, by Linux's magic numbers.
const VOLATILE_FILE_SYSTEMS: [(u32, &str); 3] = [
    (0x0102_1994, "tmpfs, which lives in memory"),
    (0x8584_58f6, "ramfs, which lives in memory"),
    (0x794c_7630, "overlayfs, as a container's own layer is"),
];

pub fn check(config: &Config, findings: &mut Findings) {
    let wanted = std::path::absolute(&config.data_dir).unwrap_or(config.data_dir.clone());
    let existing = wanted.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
    let name = wanted.display();
    if !existing.is_dir() || access(existing, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        let message = format!("{} is no directory that this user can write to", existing.display());
        let fix = "set `data_dir`, or run the check as the user that weir runs as";
        return findings.fault(TOPIC, message).fix(fix).affects(&[Promise::Kept]);
    }
    let kind = statfs(existing).map(|disk| disk.f_type as u32);
    if let Some((_, what)) = VOLATILE_FILE_SYSTEMS.iter().find(|(magic, _)| Ok(*magic) == kind) {
        findings
            .warning(TOPIC, format!("{name} is on {what}: undelivered rows go with it"))
            .fix("put `data_dir` on a persistent volume, or set `ack = \"commit\"`")
            .affects(&[Promise::Kept]);
    }
    let Ok(disk) = statvfs(existing) else {
        findings.warning(TOPIC, format!("the free space of {name} cannot be read"));
        return;
    };
    let [free, total] = [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
    let quotas = config.tables.listed().into_values().map(|table| table.policy.quota_bytes);
    let quotas = quotas.fold(0, u64::saturating_add);
    let room = format!("{name} has {} free", bytes(free));
    if !has_reserve(free, total) {
        let message = format!("{room}, so weir takes no rows");
        findings.fault(TOPIC, message).fix("make room").affects(&[Promise::DropIn]);
    } else if free < quotas {
        findings
            .warning(TOPIC, format!("{room}, and the journals may grow to {}", bytes(quotas)))
            .fix(
                "enlarge the disk or lower `journal_quota`, so that one stuck table stops no other",
            );
    } else {
        findings.ok(TOPIC, room);
    }
}
