//! Cleans up after a test process that was killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that runs a command if this process ends without dropping it: after a signal, or
/// because its owner is a static. It learns of that end when its standard input closes.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// `action` sees `argument` as `$1`.
    pub(crate) fn arm(action: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r line; {action}"), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Its own group keeps it out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .spawn();
        Self(shell.expect("cannot start sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
