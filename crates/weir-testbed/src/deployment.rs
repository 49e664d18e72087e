//! The files of `deploy/`, run as plain processes. Only addresses, paths and the table's name are
//! replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::http::Request;
use crate::port::Port;
use crate::process::Supervised;
use crate::scratch::Scratch;
use crate::{ClickHouse, Redis, Version, Weir, installed};

/// Compose's Redis and balancer, in front of one instance with Compose's configuration and one with
/// that of the Kubernetes Deployment.
pub struct Deployment {
    _balancer: Supervised,
    pub instances: [Weir; 2],
    pub redis: Redis,
    /// HTTP, native and admin.
    ports: [Port; 3],
}

pub fn path(name: &str) -> PathBuf {
    installed::workspace_root().join("deploy").join(name)
}

pub fn read(name: &str) -> String {
    fs::read_to_string(path(name)).expect(name)
}

/// Each document of a YAML file.
pub fn documents(file: &Path) -> Vec<Value> {
    let convert =
        "import json, sys, yaml; print(json.dumps([*yaml.safe_load_all(open(sys.argv[1]))]))";
    let mut python = Command::new(Version::V26_11.python());
    let output = python.args(["-c", convert]).arg(file).output().expect("cannot run Python");
    serde_json::from_slice(&output.stdout).expect("not YAML")
}

fn words(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).expect("not a list of words")
}

impl Deployment {
    /// `table` takes the place of `default.events`.
    pub fn start(binary: impl AsRef<Path>, server: &ClickHouse, table: &str) -> Self {
        let services = documents(&path("compose/compose.yaml")).remove(0)["services"].take();
        let options = words(&services["redis"]["command"])[1..].join(" ").replace("--", "\n");
        let redis = Redis::builder().line(&options).start();

        let manifest = documents(&path("kubernetes/deployment.yaml"));
        let pod = &manifest[manifest.len() - 1]["spec"]["template"]["spec"];
        let embedded = manifest[0]["data"]["weir.toml"].as_str().expect("no weir.toml").to_owned();
        let instances = [
            (read("compose/weir.toml"), words(&services["weir-1"]["command"])),
            (embedded, words(&pod["containers"][0]["args"])),
        ]
        .map(|(config, command)| {
            let (_, rest) = config.split_once("[redis]\nurl = ").expect("no [redis]");
            let rest =
                rest.split_once('\n').expect("it ends early").1.replace("default.events", table);
            assert_eq!(command[..3], ["serve", "--config", "/etc/weir/weir.toml"]);
            let arguments = Vec::from_iter(command[3..].iter().map(String::as_str));
            let config = server.weir_config() + &redis.weir_config() + &rest;
            Weir::start_with(binary.as_ref(), &config, &[], &arguments)
        });

        let ports = [(); 3].map(|()| Port::reserve());
        let _balancer = balancer(&words(&services["balancer"]["command"]), &ports, &instances);
        Self { _balancer, instances, redis, ports }
    }

    /// Of the balancer.
    pub fn http_port(&self) -> u16 {
        self.ports[0].number()
    }

    pub fn admin_port(&self) -> u16 {
        self.ports[2].number()
    }
}

fn balancer(command: &[String], ports: &[Port; 3], instances: &[Weir; 2]) -> Supervised {
    let mut config = read("compose/haproxy.cfg");
    for (at, usual) in [8124, 9001, 9364].into_iter().enumerate() {
        let mut moved = vec![("0.0.0.0".to_owned(), ports[at].number())];
        for (number, weir) in (1..).zip(instances) {
            let own = [weir.http_port(), weir.native_port(), weir.admin_port()];
            moved.push((format!("weir-{number}"), own[at]));
        }
        for (host, port) in moved {
            config = config.replace(&format!("{host}:{usual}"), &format!("127.0.0.1:{port}"));
        }
    }
    let scratch = Scratch::new("haproxy");
    let mut haproxy = Command::new(installed::haproxy().expect("run `cargo xtask setup`"));
    haproxy.args(&command[1..command.len() - 1]).arg(scratch.write("haproxy.cfg", &config));
    let balancer = Supervised::new("haproxy", haproxy, scratch);
    balancer.restart(|| Request::get("/ready").succeeds(ports[2].number()));
    balancer
}
