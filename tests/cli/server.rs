//! A `caligo serve` process that does not outlive its test.

use std::fs::{self, File};
use std::process::{Child, Command};

use caligo_store::Address;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Device, wait_until};

pub struct Server {
    child: Child,
    pub line: String,
}

impl Server {
    pub fn start(device: &Device, mut command: Command) -> Self {
        let [out, err] = ["out", "err"].map(|name| File::create(device.path(name)).unwrap());
        let child = command.stdout(out).stderr(err).spawn().unwrap();
        let mut server = Self { child, line: String::new() };
        let read = |name| fs::read_to_string(device.path(name)).unwrap();
        wait_until(|| {
            assert!(server.child.try_wait().unwrap().is_none(), "{}", read("err"));
            read("out").ends_with('\n')
        });
        server.line = read("out").trim_end().into();
        server
    }

    pub fn port(&self) -> u16 {
        self.line.parse::<Address>().unwrap().port()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn end(mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.child.wait().unwrap().code()
    }

    pub fn stop(self, signal: Signal) {
        assert_eq!(self.end(signal), Some(0));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
