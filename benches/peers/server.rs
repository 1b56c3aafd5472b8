//! `caligo serve`, as a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use caligo_store::{Address, Connecting, Location, Store};
use caligo_testkit::Link;

use crate::bench::Bench;

pub struct Server {
    child: Child,
    pub line: String,
}

impl Server {
    pub fn start(bench: &Bench, kind: &str, data: &Path) -> Self {
        let mut command = bench.command("caligo");
        command.arg("serve").args(kind.split(' '));
        command.args(["--listen", "127.0.0.1:0", "--data"]).arg(data);
        Self::of(command)
    }

    pub fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { child, line }
    }

    /// Its time on all cores so far.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
    }

    pub fn peak_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
    }

    pub fn address(&self) -> Address {
        self.line.parse().unwrap()
    }

    pub fn link(&self, round_trip: Duration) -> Link {
        Link::start(([127, 0, 0, 1], self.address().port()).into(), round_trip)
    }

    pub fn store(&self, link: Option<&Link>) -> Arc<dyn Store> {
        let address = link.map_or(self.address(), |link| link.reroute(&self.address()));
        Location::Server(address).open(&Connecting::default()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
