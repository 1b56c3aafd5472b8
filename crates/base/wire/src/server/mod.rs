//! A server: its limits, and what it asks of the service behind it.

mod budget;
mod connection;
mod meters;
mod places;
mod responder;
mod spares;
mod standing;

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use caligo_report::{Result, fail};
use rustls::ServerConfig;

pub use budget::Lease;
pub use responder::Responder;
pub use standing::Standing;

use crate::acceptor::Acceptor;
use crate::{
    Credential, Identity, MAX_FRAME_LEN, MIN_FRAME_LEN, Registry, ServiceName, Stream, Threads, tls,
};
use budget::Budget;
use meters::Meters;
use places::Places;
use spares::Spares;

/// What a server puts up with.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest frame, in either direction.
    pub frame_len: usize,
    /// Connections that have shown the credential.
    pub connections: usize,
    /// How long a client may be silent, or leave a reply unread.
    pub idle_time: Duration,
    /// How long the handshake and the hello may take together.
    pub handshake_time: Duration,
    /// Bytes of requests that may be in memory at once. Replies have as much again.
    pub bytes_in_flight: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_len: 256 << 20,
            connections: 256,
            idle_time: Duration::from_secs(60),
            handshake_time: Duration::from_secs(10),
            bytes_in_flight: 512 << 20,
        }
    }
}

impl Limits {
    /// Refuses limits that no server could work under.
    pub fn check(&self) -> Result<()> {
        if !(MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&self.frame_len) {
            fail!(Invalid, "the limit on frames must be from 64KiB to 1GiB");
        }
        if self.connections == 0 || self.bytes_in_flight == 0 {
            fail!(Invalid, "the limits on connections and bytes in flight must be above zero");
        }
        if self.idle_time.is_zero() || self.handshake_time.is_zero() {
            fail!(Invalid, "the idle time and the time for a handshake must be above zero");
        }
        Ok(())
    }
}

/// Gives requests their meaning. It hears only from clients that have the credential.
pub trait Service: Send + Sync {
    /// What clients must ask for.
    fn name(&self) -> ServiceName;

    /// Whether it takes the credential of [`Address::for_peers`](crate::Address::for_peers), and no other.
    fn is_for_peers(&self) -> bool {
        false
    }

    /// Whether it lets in a guest, who shows a credential that is not the server's own. An error
    /// closes the connection, so that the guest tries again.
    fn admits_guest(&self, _credential: &Credential) -> io::Result<bool> {
        Ok(false)
    }

    /// Answers a request with one frame or more. An error closes the connection.
    fn answer(&self, _request: &[u8], _responder: &mut Responder<'_>) -> io::Result<()> {
        Err(io::Error::new(ErrorKind::Unsupported, "this service takes no requests"))
    }

    /// Whether its connections are streams, which go to [`Self::converse`] and not [`Self::answer`].
    fn converses(&self) -> bool {
        false
    }

    /// Has a connection whose hello was good. The connection keeps its place, and is shut when the
    /// server stops, only until this returns: a stream that outlives the call is the service's to end.
    fn converse(&self, _stream: Stream, _standing: &Standing<'_>) {}

    /// The server is stopping, so answers should wait no longer.
    fn stop(&self) {}
}

struct Shared {
    identity: Identity,
    config: Arc<ServerConfig>,
    services: Vec<Arc<dyn Service>>,
    limits: Limits,
    meters: Meters,
    places: Arc<Places>,
    /// Two budgets, since a request is held while its reply waits for room.
    requests: Budget,
    replies: Budget,
    spares: Spares,
    is_stopping: AtomicBool,
    threads: Threads,
}

/// A running server. Dropping it finishes the requests in hand, and ends all its threads.
pub struct Server {
    acceptor: Option<Acceptor>,
    shared: Arc<Shared>,
}

impl Server {
    /// Starts serving on `listener`, and adds its metrics to `registry`.
    pub fn start(
        listener: TcpListener,
        identity: Identity,
        limits: Limits,
        services: Vec<Arc<dyn Service>>,
        registry: &mut Registry,
    ) -> Result<Self> {
        limits.check()?;
        let shared = Arc::new(Shared {
            config: tls::server_config(&identity),
            identity,
            services,
            limits,
            meters: Meters::new(registry),
            places: Arc::default(),
            requests: Budget::new(limits.bytes_in_flight),
            replies: Budget::new(limits.bytes_in_flight),
            spares: Spares::new(limits.bytes_in_flight / 2),
            is_stopping: AtomicBool::new(false),
            threads: Threads::default(),
        });
        let for_acceptor = shared.clone();
        let acceptor = Acceptor::start(listener, move |tcp| spawn(&for_acceptor, tcp.into()))?;
        Ok(Self { acceptor: Some(acceptor), shared })
    }
}

fn spawn(shared: &Arc<Shared>, tcp: Arc<TcpStream>) {
    let (place, own) = (shared.places.arrive(tcp.clone()), shared.clone());
    shared.threads.spawn("connection", move || connection::serve(&own, tcp, &place));
}

impl Drop for Server {
    fn drop(&mut self) {
        self.acceptor = None;
        self.shared.is_stopping.store(true, Relaxed);
        self.shared.services.iter().for_each(|service| service.stop());
        self.shared.places.close();
        self.shared.threads.join();
    }
}
