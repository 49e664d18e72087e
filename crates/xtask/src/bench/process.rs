//! What `/proc` says of the servers and of the machine.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of times in `/proc`, on every architecture that ClickHouse runs on.
const TICK: Duration = Duration::from_millis(10);
const LISTENING: &str = "0A";

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    /// The process that listens on this TCP port, if this user may see it.
    pub fn listening_on(port: u16) -> Result<Self> {
        let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
        let lines = tables.iter().flatten().flat_map(|table| table.lines());
        let sockets: Vec<_> = lines.filter_map(|line| listener(line, port)).collect();
        let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
        let mut all = names.filter_map(|name| name.to_str()?.parse().ok()).map(Self);
        all.find(|process| process.holds_any(&sockets))
            .with_context(|| format!("no process that this user can see listens on port {port}"))
    }

    fn holds_any(self, sockets: &[String]) -> bool {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.0)).into_iter().flatten();
        let mut files = descriptors.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        files.any(|file| sockets.iter().any(|socket| file.as_os_str() == socket.as_str()))
    }

    /// User and system time, over all its threads.
    pub fn cpu(self) -> Result<Duration> {
        ticks(&format!("/proc/{}/stat", self.0), 11)
    }

    /// Resident memory, the program's own pages included.
    pub fn resident_mib(self) -> Result<f64> {
        self.mebibytes("VmRSS")
    }

    /// Without those pages, which a kernel may drop at any time and so hide growth.
    pub fn anonymous_mib(self) -> Result<f64> {
        self.mebibytes("RssAnon")
    }

    pub fn peak_resident_mib(self) -> Result<f64> {
        self.mebibytes("VmHWM")
    }

    fn mebibytes(self, name: &str) -> Result<f64> {
        Ok(kibibytes(&format!("/proc/{}/status", self.0), name)? / 1024.0)
    }
}

pub fn total_cpu(processes: &[Process]) -> Result<Duration> {
    processes.iter().map(|process| process.cpu()).sum()
}

/// The CPU time of this process's children that have ended.
pub fn ended_children_cpu() -> Result<Duration> {
    ticks("/proc/self/stat", 13)
}

/// How long a core of this virtual machine has waited for its host, on average over the cores.
pub fn stolen() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
    let ticks: f64 = stat.split_whitespace().nth(8).context("/proc/stat is cut short")?.parse()?;
    let cores = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
    Ok(TICK.mul_f64(ticks / cores.max(1) as f64))
}

pub fn machine() -> Result<String> {
    let model = value("/proc/cpuinfo", "model name").unwrap_or_else(|_| "CPU".into());
    let cores = std::thread::available_parallelism()?;
    let memory = kibibytes("/proc/meminfo", "MemTotal")? / f64::from(1 << 20);
    Ok(format!("{cores} cores of {model}, {memory:.0} GiB"))
}

/// The socket's name, if this line of `/proc/net/tcp` listens on the port.
fn listener(line: &str, port: u16) -> Option<String> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let matches = state == LISTENING && local.ends_with(&format!(":{port:04X}"));
    matches.then(|| format!("socket:[{inode}]"))
}

/// The sum of two neighbouring fields, counted from the one after the program's name.
fn ticks(path: &str, first: usize) -> Result<Duration> {
    let stat = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ');
    Ok(TICK * fields.skip(first).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

fn kibibytes(path: &str, name: &str) -> Result<f64> {
    Ok(value(path, name)?.trim_end_matches(" kB").parse()?)
}

fn value(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let found = pairs.find(|(found, _)| found.trim() == name);
    Ok(found.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_listener_leads_to_its_process_and_that_to_its_cpu_time() {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let process = Process::listening_on(socket.local_addr().unwrap().port()).unwrap();
        assert_eq!(process.0, std::process::id());
        let before = process.cpu().unwrap();
        assert!((0..10_000_000).any(|_| process.cpu().unwrap() > before));
        assert!(process.resident_mib().unwrap() > 1.0);
    }
}
