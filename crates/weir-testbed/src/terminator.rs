//! HAProxy, to put TLS in front of a port that has none.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use crate::authority::Issued;
use crate::installed;
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;

pub struct Terminator {
    server: Supervised,
    ports: Vec<Port>,
}

impl Terminator {
    /// Listens with TLS on one port for each of `targets`. With `client_ca`, a client needs a
    /// certificate from that authority.
    pub fn start(targets: &[u16], issued: &Issued, client_ca: Option<&Path>) -> Self {
        let scratch = Scratch::new("haproxy");
        let read = |path| fs::read_to_string(path).expect("no certificate");
        let pem = scratch.write("server.pem", &(read(&issued.cert_file) + &read(&issued.key_file)));
        let verify = client_ca.map(|ca| format!("verify required ca-file {}", ca.display()));
        let (pem, verify) = (pem.display(), verify.unwrap_or_default());
        let ports: Vec<_> = targets.iter().map(|_| Port::reserve()).collect();
        let mut config = "global\n maxconn 200\n nbthread 1\ndefaults\n mode tcp\n \
            timeout connect 10s\n timeout client 5m\n timeout server 5m\n"
            .to_owned();
        for (port, target) in ports.iter().map(Port::number).zip(targets) {
            config += &format!(
                "listen to{port}\n bind 127.0.0.1:{port} ssl crt {pem} {verify}\n \
                 server target 127.0.0.1:{target}\n"
            );
        }
        let program = installed::haproxy().expect("no haproxy: run `cargo xtask setup`");
        let mut command = Command::new(program);
        command.args(["-db", "-f"]).arg(scratch.write("haproxy.cfg", &config));
        let terminator = Self { server: Supervised::new("haproxy", command, scratch), ports };
        let listens = |port: &Port| TcpStream::connect(("127.0.0.1", port.number())).is_ok();
        terminator.server.restart(|| terminator.ports.iter().all(listens));
        terminator
    }

    /// The port in front of the target at this position.
    pub fn port(&self, target: usize) -> u16 {
        self.ports[target].number()
    }
}
