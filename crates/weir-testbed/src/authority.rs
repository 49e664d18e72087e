//! A certificate authority for one test, made with `openssl`.

use std::path::PathBuf;
use std::process::Command;

use crate::scratch::Scratch;

pub struct Authority {
    scratch: Scratch,
}

/// A certificate and its key, which last as long as their authority.
pub struct Issued {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl Authority {
    pub fn create() -> Self {
        let authority = Self { scratch: Scratch::new("authority") };
        authority.request("ca", &[]);
        authority
    }

    pub fn ca_file(&self) -> PathBuf {
        self.scratch.path().join("ca.crt")
    }

    /// A certificate for a server or a client at 127.0.0.1 and `localhost`.
    pub fn issue(&self, name: &str) -> Issued {
        self.issue_for(name, "IP:127.0.0.1,DNS:localhost")
    }

    /// `hosts` is a `subjectAltName`, such as `DNS:db.example`.
    pub fn issue_for(&self, name: &str, hosts: &str) -> Issued {
        let (names, leaf) = (format!("subjectAltName={hosts}"), "basicConstraints=CA:FALSE");
        let signer = ["-CA", "ca.crt", "-CAkey", "ca.key"];
        self.request(name, &[signer, ["-addext", &names, "-addext", leaf]].concat())
    }

    fn request(&self, name: &str, arguments: &[&str]) -> Issued {
        let file = |ending: &str| self.scratch.path().join(format!("{name}.{ending}"));
        let issued = Issued { cert_file: file("crt"), key_file: file("key") };
        let mut openssl = Command::new("openssl");
        openssl.args(["req", "-x509", "-noenc", "-days", "2", "-subj", &format!("/CN={name}")]);
        openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]).args(arguments);
        openssl.arg("-out").arg(&issued.cert_file).arg("-keyout").arg(&issued.key_file);
        let output = openssl.current_dir(self.scratch.path()).output();
        let output = output.expect("openssl is not installed: run `cargo xtask setup`");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        issued
    }
}
