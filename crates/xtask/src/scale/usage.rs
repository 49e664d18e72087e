//! What a site has spent so far. CPU time, unlike elapsed time, means something on a busy machine.

use std::fs;
use std::ops::Sub;

use anyhow::{Context, Result};

use super::site::Site;

/// The unit of `/proc/PID/stat`, which is the same on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Usage {
    pub weir_seconds: f64,
    pub redis_seconds: f64,
    /// In weir's queries on the table, and so without merges.
    pub clickhouse_seconds: f64,
    pub suspects: u64,
    pub lookups: u64,
}

impl Usage {
    pub fn of(site: &Site<'_>) -> Result<Self> {
        let redis = |field| site.redis.info(field).parse::<f64>();
        Ok(Self {
            weir_seconds: process_seconds(site.weir.process_id())?,
            redis_seconds: redis("used_cpu_user")? + redis("used_cpu_sys")?,
            clickhouse_seconds: query_seconds(site),
            suspects: site.weir.metric("weir_suspects_total", &[]),
            lookups: site.weir.metric("weir_lookups_total", &[]),
        })
    }

    pub fn seconds(&self) -> f64 {
        self.weir_seconds + self.redis_seconds + self.clickhouse_seconds
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            weir_seconds: self.weir_seconds - earlier.weir_seconds,
            redis_seconds: self.redis_seconds - earlier.redis_seconds,
            clickhouse_seconds: self.clickhouse_seconds - earlier.clickhouse_seconds,
            suspects: self.suspects - earlier.suspects,
            lookups: self.lookups - earlier.lookups,
        }
    }
}

fn process_seconds(id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("/proc/PID/stat has another form")?;
    let user_and_system = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

fn query_seconds(site: &Site<'_>) -> f64 {
    site.server.query("SYSTEM FLUSH LOGS");
    let microseconds = site.server.query_u64(&format!(
        "SELECT sum(ProfileEvents['UserTimeMicroseconds'] + ProfileEvents['SystemTimeMicroseconds']) \
         FROM system.query_log WHERE interface = 1 AND has(databases, '{}')",
        site.name
    ));
    microseconds as f64 / 1e6
}
