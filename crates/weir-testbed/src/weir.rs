//! A running `weir serve`.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{fs, path, thread};

use rustix::process::Signal;

use crate::http::{Reply, Request};
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;
use crate::wait::wait_until;

const LOG_LINES_SHOWN: usize = 100;
const DATA_DIR: &str = "weir-data";

/// A weir with its own ports, working directory and journal. If it is dropped by a panic, it
/// prints the end of its log.
pub struct Weir {
    server: Supervised,
    http: Port,
    native: Port,
    admin: Port,
}

impl Weir {
    /// Runs `weir serve --config` and waits for `/ready`. `toml` gives all but the addresses and
    /// `data_dir`: see the `weir_config` of [`ClickHouse`](crate::ClickHouse),
    /// [`Redis`](crate::Redis) and [`EventsTable`](crate::events::EventsTable).
    pub fn start(binary: impl AsRef<Path>, toml: &str) -> Self {
        Self::start_with_environment(binary, toml, &[])
    }

    /// As [`start`](Self::start), with further environment variables.
    pub fn start_with_environment(
        binary: impl AsRef<Path>,
        toml: &str,
        environment: &[(&str, &OsStr)],
    ) -> Self {
        Self::start_with(binary.as_ref(), toml, environment, &[])
    }

    /// As [`start`](Self::start), with `--discard`.
    pub fn start_discarding(binary: impl AsRef<Path>, toml: &str) -> Self {
        Self::start_with(binary.as_ref(), toml, &[], &["--discard"])
    }

    pub(crate) fn start_with(
        binary: &Path,
        toml: &str,
        environment: &[(&str, &OsStr)],
        arguments: &[&str],
    ) -> Self {
        Self::launch(binary, |command, scratch, [http, native, admin]| {
            let listen = format!("http = {http:?}\nnative = {native:?}\nadmin = {admin:?}");
            let (before, after) = toml.split_once("[listen]\n").unwrap_or((toml, ""));
            let config = format!("data_dir = {DATA_DIR:?}\n{before}\n[listen]\n{listen}\n{after}");
            command.envs(environment.iter().copied()).args(arguments);
            command.arg("--config").arg(scratch.write("weir.toml", &config));
        })
    }

    /// Runs `weir serve` with no file, only these arguments and `--listen-*`, and waits for `/ready`.
    pub fn start_with_arguments(binary: impl AsRef<Path>, arguments: &[&str]) -> Self {
        Self::launch(binary.as_ref(), |command, _, [http, native, admin]| {
            command.args(["--listen-http", &http, "--listen-native", &native]);
            command.args(["--listen-admin", &admin]).args(arguments);
        })
    }

    fn launch(binary: &Path, configure: impl FnOnce(&mut Command, &Scratch, [String; 3])) -> Self {
        let ports = [(); 3].map(|()| Port::reserve());
        let addresses = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number()));
        let scratch = Scratch::new("weir");
        // The process runs in its scratch directory, where a relative path means something else.
        let mut command = Command::new(path::absolute(binary).expect("no path to weir"));
        command.arg("serve").env("NO_COLOR", "1");
        configure(&mut command, &scratch, addresses);
        let [http, native, admin] = ports;
        let server = Supervised::new("weir", command, scratch);
        let weir = Self { server, http, native, admin };
        weir.restart();
        weir
    }

    pub fn http_port(&self) -> u16 {
        self.http.number()
    }

    pub fn native_port(&self) -> u16 {
        self.native.number()
    }

    pub fn admin_port(&self) -> u16 {
        self.admin.number()
    }

    pub fn data_dir(&self) -> path::PathBuf {
        self.server.directory().join(DATA_DIR)
    }

    /// The file that it was started with.
    pub fn config_file(&self) -> path::PathBuf {
        self.server.directory().join("weir.toml")
    }

    pub fn process_id(&self) -> u32 {
        self.server.id()
    }

    /// All that it has printed, over all its runs.
    pub fn log(&self) -> String {
        self.server.log()
    }

    /// Sends a request to the HTTP listener. Panics if no whole reply comes.
    #[track_caller]
    pub fn send(&self, request: &Request) -> Reply {
        request.send(self.http_port()).expect("no reply from weir")
    }

    /// Sends a request to the admin listener. Panics if no whole reply comes.
    #[track_caller]
    pub fn admin(&self, request: &Request) -> Reply {
        request.send(self.admin_port()).expect("no reply from weir's admin port")
    }

    /// Returns once every acknowledged row is delivered. Panics if weir says otherwise.
    #[track_caller]
    pub fn flush(&self) {
        let reply = self.admin(&Request::post("/flush"));
        assert_eq!(reply.status, 200, "/flush failed: {}", reply.text());
    }

    /// The sum of the series of this name that have all these labels, and 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let exposition = self.admin(&Request::get("/metrics")).text();
        let values = exposition.lines().filter_map(|line| sample(line, name, labels));
        values.sum::<f64>() as u64
    }

    /// Replaces a piece of its configuration file, which takes effect at a reload or a restart.
    #[track_caller]
    pub fn edit_config(&self, from: &str, to: &str) {
        let text = fs::read_to_string(self.config_file()).expect("it has no file");
        assert!(text.contains(from), "the configuration lacks {from:?}");
        fs::write(self.config_file(), text.replacen(from, to, 1)).expect("cannot write the file");
    }

    /// Sends SIGHUP, and returns whether the reload succeeded.
    pub fn reload(&self) -> bool {
        let count =
            || ["settings reloaded", "reload failed"].map(|line| self.log().matches(line).count());
        let before = count();
        self.server.signal(Signal::HUP);
        wait_until("weir to reload", || count() != before);
        count()[1] == before[1]
    }

    /// Ends the process with SIGKILL.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Stops the process with SIGSTOP: its connections stay open, and it does nothing.
    pub fn freeze(&self) {
        self.server.signal(Signal::STOP);
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        self.server.signal(Signal::CONT);
    }

    /// The resident memory of the process that no file backs, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory_figure("RssAnon:")
    }

    /// The most that has been resident since it started, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.memory_figure("VmHWM:")
    }

    fn memory_figure(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server.id()));
        let status = status.expect("weir does not run");
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        let kibibytes = line.and_then(|line| line.trim().strip_suffix(" kB")?.parse::<u64>().ok());
        kibibytes.expect("the status lacks the figure") << 10
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&self) -> ExitStatus {
        self.server.signal(Signal::TERM);
        wait_until("weir to end after SIGTERM", || self.exit_status().is_some());
        self.exit_status().expect("it has ended")
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.server.exit_status()
    }

    /// Kills the process if it runs, starts it on the same ports and journal, and waits until it is
    /// ready, or has failed to reach ClickHouse.
    pub fn restart(&self) {
        let is_cut_off = || {
            let status = Request::get("/status").send(self.admin_port());
            status.is_ok_and(|status| status.text().contains("no_replica"))
        };
        self.restart_until(|| Request::get("/ready").succeeds(self.admin_port()) || is_cut_off());
    }

    /// Ends the process with SIGKILL, and deletes its data directory.
    pub fn destroy(&self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).expect("it has no data directory");
    }

    /// As [`restart`](Self::restart), for a weir whose admin port speaks TLS.
    pub fn restart_until(&self, is_ready: impl Fn() -> bool) {
        self.server.restart(is_ready);
    }

    /// As [`restart`](Self::restart), for a start that must fail. Returns how it ended.
    pub fn restart_and_fail(&self) -> ExitStatus {
        self.server.spawn();
        wait_until("weir to refuse to start", || self.exit_status().is_some());
        self.exit_status().expect("it has ended")
    }
}

/// The `[clickhouse]` section of weir's configuration, for pairs of an HTTP and a native port.
pub fn clickhouse_section(ports: &[(u16, u16)]) -> String {
    let entry = |(http, native): &(u16, u16)| {
        format!(r#"{{ http = "http://127.0.0.1:{http}", native = "tcp://127.0.0.1:{native}" }}"#)
    };
    format!("[clickhouse]\nreplicas = [{}]\n", Vec::from_iter(ports.iter().map(entry)).join(", "))
}

impl Drop for Weir {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let end = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("The end of weir's log:\n{}", end.join("\n"));
        }
    }
}

/// The value on this line of OpenMetrics text, if its series has the name and the labels.
fn sample(line: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let (series, value) = line.rsplit_once(' ')?;
    let (own_name, own_labels) = series.split_once('{').unwrap_or((series, ""));
    let own_labels = format!(",{own_labels}");
    let has = |(label, value): &(&str, &str)| own_labels.contains(&format!(",{label}={value:?}"));
    (own_name == name && labels.iter().all(has)).then(|| value.parse().expect("not a number"))
}

#[cfg(test)]
mod tests {
    use super::sample;

    #[test]
    fn a_sample_matches_by_whole_name_and_whole_labels() {
        let line = r#"weir_rows_total{table="db.t",outcome="stored"} 19"#;
        assert_eq!(sample(line, "weir_rows_total", &[("outcome", "stored")]), Some(19.0));
        assert_eq!(sample(line, "weir_rows", &[]), None);
        assert_eq!(sample(line, "weir_rows_total", &[("table", "db")]), None);
        assert_eq!(sample(line, "weir_rows_total", &[("come", "stored")]), None);
        assert_eq!(sample("up 1", "up", &[]), Some(1.0));
    }
}
