//! How much more the journals may put in Redis. No I/O.

use weir_delivery::Room;

/// The copies' bytes, `used_memory`, `maxmemory`, its policy, the live instances, and the replicas.
pub type Usage = (u64, u64, u64, String, u64, usize);

/// The copies never take more than one part in this many of `maxmemory`. The rest is the filter's.
const MEMORY_PARTS: u64 = 4;

/// Keys without a time to live are safe from all other policies.
pub fn may_evict(policy: &str) -> bool {
    policy != "noeviction" && !policy.starts_with("volatile-")
}

pub fn eviction(policy: &str) -> String {
    format!(
        "Redis may evict the journal, since its maxmemory-policy is {policy:?}: set it to \
         volatile-lru or noeviction"
    )
}

pub fn limit(quota_bytes: u64, max_bytes: Option<u64>) -> u64 {
    max_bytes.map_or(quota_bytes, |max| quota_bytes.min(max / MEMORY_PARTS))
}

/// The instances share what is left, since each admits rows without asking.
pub fn room(quota_bytes: u64, (copied, used, max, policy, instances, _): &Usage) -> Room {
    if may_evict(policy) {
        return Room { reason: eviction(policy), ..Room::default() };
    }
    let max = Some(*max).filter(|max| *max > 0);
    let limit = limit(quota_bytes, max);
    let left = limit.saturating_sub(*copied);
    let spare = match max.filter(|_| policy == "noeviction") {
        Some(max) => (max - max / 8).saturating_sub(*used) / 2,
        None => u64::MAX,
    };
    let reason = match spare < left {
        true => "Redis is close to its maxmemory".into(),
        false => format!("the journals take {copied} of their {limit} bytes in Redis"),
    };
    let record_bytes = if left > 0 { self::limit(spare, max) } else { 0 };
    Room { bytes: left.min(spare) / (*instances).max(1), record_bytes, reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_the_least_of_the_quota_and_of_what_the_filter_can_spare() {
        let bytes = |copied, used, max, policy: &str, instances| {
            let room = room(1000, &(copied, used, max, policy.into(), instances, 0));
            (room.bytes, room.record_bytes)
        };
        assert_eq!(bytes(400, 5000, 0, "noeviction", 2), (300, u64::MAX));
        assert_eq!(bytes(1000, 5000, 0, "noeviction", 1), (0, 0));
        assert_eq!(bytes(100, 800, 800, "volatile-lru", 1), (100, 200));
        assert_eq!(bytes(100, 680, 800, "noeviction", 1), (10, 10));
        assert_eq!(bytes(0, 0, 0, "allkeys-lru", 1), (0, 0));
        assert_eq!(bytes(0, 0, 0, "", 1), (0, 0));
    }
}
