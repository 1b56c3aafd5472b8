//! A thread for each connection.

use std::thread::{Builder, JoinHandle};

use parking_lot::Mutex;

/// The threads that a server must wait for when it stops.
#[derive(Default)]
pub struct Threads(Mutex<Vec<JoinHandle<()>>>);

impl Threads {
    /// Without a thread, `serve` is dropped. That closes its connection, and the client tries again.
    pub fn spawn(&self, name: &str, serve: impl FnOnce() + Send + 'static) {
        let mut threads = self.0.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.extend(Builder::new().name(name.into()).spawn(serve));
    }

    /// Waits for all of them.
    pub fn join(&self) {
        self.0.lock().drain(..).for_each(|thread| drop(thread.join()));
    }
}
