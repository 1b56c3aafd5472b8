//! A node's lease in etcd, under which it holds its claims.
//!
//! Leases only divide the work. Safety rests on logs and anchors, whoever thinks it has what.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use caligo_report::{Error, Progress, Result};
use parking_lot::Mutex;

use crate::etcd::{Etcd, Lease};
use crate::protocol::Place;

const TICK: Duration = Duration::from_millis(250);

pub const NODES: &str = "nodes";
pub const OWNERS: &str = "owners";
pub const BALANCERS: &str = "balancers";

/// What a node does on every tick, while it has a lease.
pub type Duty = Box<dyn FnMut(Lease) -> Result<()> + Send>;

/// Keeps a lease alive until it is dropped, and then gives it up, so that others need not wait.
pub struct Membership {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
    pub trouble: Arc<Mutex<Option<Error>>>,
}

pub fn write_place((host, port): &Place) -> Vec<u8> {
    format!("{host}:{port}").into_bytes()
}

pub fn read_place(value: &[u8]) -> Option<Place> {
    let (host, port) = str::from_utf8(value).ok()?.rsplit_once(':')?;
    Some((host.into(), port.parse().ok()?))
}

impl Membership {
    /// Fails unless etcd answers now.
    pub fn start(
        etcd: Arc<Etcd>,
        time: Duration,
        progress: Arc<dyn Progress>,
        mut duty: Duty,
    ) -> Result<Self> {
        let (mut lease, (stop, stopped)) = (etcd.grant(time)?, channel());
        let trouble = Arc::new(Mutex::new(duty(lease).err()));
        let shared = trouble.clone();
        let thread = thread::Builder::new().name("lease".into()).spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let mut tick = || {
                    if !etcd.renew(lease)? {
                        progress.notice("this node's lease ran out, so it joins again");
                        lease = etcd.grant(time)?;
                    }
                    duty(lease)
                };
                let failure = tick().err();
                if let (None, Some(error)) =
                    (std::mem::replace(&mut *shared.lock(), failure.clone()), failure)
                {
                    progress.notice(&error.to_string());
                }
            }
            let _ = etcd.revoke(lease);
        })?;
        Ok(Self { stop: Some(stop), thread: Some(thread), trouble })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
