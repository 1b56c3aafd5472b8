//! Balancers take turns at the shards, in the order in which they asked.
//!
//! It only saves work. Of two that go at once, one fails to commit.

use std::time::{Duration, Instant};

use caligo_report::Result;

use crate::etcd::{Etcd, Lease};

const TURNS: &str = "turns";
const POLL: Duration = Duration::from_millis(3);

/// A place in the queue, which is given up when it is dropped.
pub struct Turn<'a> {
    etcd: &'a Etcd,
    lease: Lease,
}

fn key(lease: Lease) -> String {
    format!("{TURNS}/{lease:x}")
}

impl<'a> Turn<'a> {
    /// A balancer that has been first for longer than `patience` is taken to be dead, and passed over.
    pub fn wait(etcd: &'a Etcd, lease: Lease, patience: Duration) -> Result<Self> {
        let (turn, mut watched) = (Self { etcd, lease }, (0, Instant::now()));
        etcd.swap(&key(lease), None, b"waiting", lease)?;
        loop {
            let queue = etcd.list(TURNS)?;
            let first = queue
                .iter()
                .min_by_key(|it| it.created)
                .filter(|_| queue.iter().any(|it| it.lease == lease));
            match first {
                Some(first) if first.lease == lease => return Ok(turn),
                Some(first) if first.created != watched.0 => {
                    watched = (first.created, Instant::now())
                }
                Some(first) if watched.1.elapsed() > patience => {
                    etcd.release(&key(first.lease), first.lease)?
                }
                Some(_) => std::thread::sleep(POLL),
                None => return Ok(turn),
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.etcd.release(&key(self.lease), self.lease);
    }
}
