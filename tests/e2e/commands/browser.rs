//! Headless Chromium, driven through the DevTools protocol on its standard streams.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use weir_testbed::installed::on_path;
use weir_testbed::wait_until;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync";

pub struct Browser {
    /// It ends when its input closes, so also with this process.
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Script errors, failed requests and refusals by the policy of the page.
    pub complaints: Vec<Value>,
    /// The URL of each request that the page has made.
    pub requests: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let program = on_path("chromium-headless-shell").or_else(|| on_path("chromium"));
        let _profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.arg(program.expect("no Chromium: run `cargo xtask setup`"));
        command
            .args(FLAGS.split(' '))
            .arg(format!("--user-data-dir={}", _profile.path().display()));
        // Chromium's sandbox refuses to run as root.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let (complaints, requests) = (Vec::new(), Vec::new());
        let mut browser =
            Self { child, replies, session: None, calls: 0, complaints, requests, _profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": url}));
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        write!(self.child.stdin.as_mut().unwrap(), "{call}\0").expect("Chromium has ended");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            match message["method"].as_str() {
                Some("Page.javascriptDialogOpening") => panic!("a dialog has opened: {message}"),
                Some("Runtime.exceptionThrown" | "Log.entryAdded") => self.complaints.push(message),
                Some("Network.requestWillBeSent") => {
                    self.requests
                        .push(message["params"]["request"]["url"].as_str().unwrap().into());
                }
                _ => {}
            }
        }
    }

    /// Null if the expression throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Waits until some element that the selector finds shows this text.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let shows = format!(
            "[...document.querySelectorAll({selector})].some(of => of.innerText.includes({text}))"
        );
        wait_until(&format!("{selector} to show {text}"), || self.evaluate(&shows) == true);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The browser's complaints: {:#?}", self.complaints);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
