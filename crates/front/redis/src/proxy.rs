//! The listener, a thread for each connection, and what those share.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use caligo_report::Result;
use caligo_wire::{Acceptor, Registry, Threads};

use crate::connection::{self, Budget};
use crate::limits::{Bounds, Patience};
use crate::meters::{Meters, Refusal};
use crate::{Backend, Settings};

pub struct Shared {
    pub backend: Arc<dyn Backend>,
    pub longest_value: usize,
    pub most_steps: usize,
    pub user_bounds: Bounds,
    pub patience: Patience,
    /// Hashes compare in constant time, whatever the lengths of the passwords.
    pub password: Option<blake3::Hash>,
    pub max_connections: usize,
    pub meters: Meters,
    pub budget: Budget,
    /// Becomes readable, for good, when the proxy stops.
    pub bell: UnixStream,
    is_stopping: AtomicBool,
    connections: AtomicUsize,
    threads: Threads,
}

impl Shared {
    /// With the socket whose closing rings the bell.
    pub fn new(
        backend: Arc<dyn Backend>,
        settings: Settings,
        patience: Patience,
        registry: &mut Registry,
    ) -> Result<(Self, UnixStream)> {
        let (alarm, bell) = UnixStream::pair()?;
        let longest_value = backend.longest_value();
        let shared = Self {
            longest_value,
            most_steps: backend.most_steps(),
            backend,
            user_bounds: Bounds::for_users(longest_value),
            patience,
            password: settings.password.map(|password| blake3::hash(password.as_bytes())),
            max_connections: settings.max_connections,
            meters: Meters::new(registry),
            budget: Budget::new(patience.unsent_len),
            bell,
            is_stopping: AtomicBool::new(false),
            connections: AtomicUsize::new(0),
            threads: Threads::default(),
        };
        Ok((shared, alarm))
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }
}

/// A running proxy. Dropping it finishes the calls in hand, and ends all its threads.
pub struct Proxy {
    acceptor: Option<Acceptor>,
    alarm: UnixStream,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Starts serving on `listener`, and adds its metrics to `registry`.
    pub fn start(
        listener: TcpListener,
        backend: Arc<dyn Backend>,
        settings: Settings,
        registry: &mut Registry,
    ) -> Result<Self> {
        Self::start_with(listener, backend, settings, Patience::default(), registry)
    }

    pub(crate) fn start_with(
        listener: TcpListener,
        backend: Arc<dyn Backend>,
        settings: Settings,
        patience: Patience,
        registry: &mut Registry,
    ) -> Result<Self> {
        settings.check(&listener)?;
        let (shared, alarm) = Shared::new(backend, settings, patience, registry)?;
        let shared = Arc::new(shared);
        let (for_acceptor, mut arrivals) = (shared.clone(), 0);
        let acceptor = Acceptor::start(listener, move |tcp| {
            arrivals += 1;
            spawn(&for_acceptor, tcp, arrivals);
        })?;
        Ok(Self { acceptor: Some(acceptor), alarm, shared })
    }

    #[cfg(test)]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        self.acceptor = None;
        let _ = self.alarm.shutdown(Shutdown::Both);
        self.shared.threads.join();
    }
}

fn spawn(shared: &Arc<Shared>, mut tcp: TcpStream, id: usize) {
    let Some(place) = Place::take(shared) else {
        shared.meters.refuse(Refusal::Connections);
        // A new socket has room for this, so it does not block.
        let _ = tcp.write_all(b"-ERR max number of clients reached\r\n");
        return;
    };
    shared.threads.spawn("redis", move || connection::serve(&place.0, tcp, id));
}

/// One connection's place, vacated when it is dropped.
struct Place(Arc<Shared>);

impl Place {
    /// Only the acceptor takes places, so none is taken between the test and the count.
    fn take(shared: &Arc<Shared>) -> Option<Self> {
        (shared.connections() < shared.max_connections).then(|| {
            shared.connections.fetch_add(1, Relaxed);
            shared.meters.connections.inc();
            Self(shared.clone())
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.meters.connections.dec();
        self.0.connections.fetch_sub(1, Relaxed);
    }
}
