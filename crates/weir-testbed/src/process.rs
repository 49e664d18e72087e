//! Child processes that never outlive the test.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::scratch::Scratch;
use crate::wait::wait_until;
use crate::watchdog::Watchdog;

/// One run of a server, which works in its scratch directory and logs there.
struct Process {
    child: Child,
    /// Gone once the child is reaped, since its id may then be given to another process.
    watchdog: Option<Watchdog>,
}

impl Process {
    fn spawn(command: &mut Command, scratch: &Scratch) -> Self {
        let log = || {
            let mut options = File::options();
            let file = options.create(true).append(true).open(scratch.log_path());
            file.expect("cannot open the server's log")
        };
        let child = command
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .stdout(log())
            .stderr(log())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let watchdog = Watchdog::arm(r#"kill -s KILL "$1""#, child.id().to_string());
        Self { child, watchdog: Some(watchdog) }
    }

    /// `None` while it runs.
    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("cannot wait for a child")?;
        self.watchdog = None;
        Some(status)
    }

    fn signal(&mut self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "{signal:?} for an ended process");
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).expect("cannot signal a child");
        if signal == Signal::STOP {
            // On a busy machine its threads go on answering for a while after the signal is sent.
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), options).expect("cannot wait for a child");
        }
    }

    /// Sends SIGKILL and waits for the end. Does nothing to a process that has ended.
    fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A server that can be killed and started again in the same directory, through a shared
/// reference, so that one thread can inject faults while others send load.
pub(crate) struct Supervised {
    name: &'static str,
    /// Declared before `scratch`, so that the process ends before its directory goes.
    state: Mutex<State>,
    scratch: Scratch,
}

struct State {
    command: Command,
    process: Option<Process>,
}

impl Supervised {
    /// Starts nothing yet.
    pub(crate) fn new(name: &'static str, command: Command, scratch: Scratch) -> Self {
        let process = None;
        Self { name, state: Mutex::new(State { command, process }), scratch }
    }

    /// Replaces any running process.
    pub(crate) fn spawn(&self) {
        let mut state = self.state();
        state.process = None;
        state.process = Some(Process::spawn(&mut state.command, &self.scratch));
    }

    /// Replaces any running process and polls `is_ready`. Panics with the log if it ends first.
    pub(crate) fn restart(&self, is_ready: impl Fn() -> bool) {
        self.spawn();
        wait_until(&format!("{} to start", self.name), || {
            if let Some(status) = self.exit_status() {
                panic!("{} ended with {status}:\n{}", self.name, self.log());
            }
            is_ready()
        });
    }

    pub(crate) fn kill(&self) {
        self.with_process(Process::kill);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.with_process(|process| process.signal(signal));
    }

    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        self.with_process(Process::exit_status)
    }

    pub(crate) fn id(&self) -> u32 {
        self.with_process(|process| process.child.id())
    }

    pub(crate) fn directory(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn log(&self) -> String {
        self.scratch.log()
    }

    fn with_process<T>(&self, action: impl FnOnce(&mut Process) -> T) -> T {
        action(self.state().process.as_mut().expect("never started"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
