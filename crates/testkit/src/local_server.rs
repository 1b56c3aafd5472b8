//! Our own server, in this process and on loopback.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use caligo_report::Result;
use caligo_store::{Address, Connecting, Location, Serving, Store, StoreServer};
use caligo_wire::Identity;

/// Serves until it is dropped.
pub struct LocalServer {
    address: Address,
    socket: SocketAddr,
    _server: StoreServer,
}

impl LocalServer {
    /// Serves `store` with the usual limits.
    pub fn start(store: Arc<dyn Store>) -> Self {
        Self::start_with(Serving::new(store, Identity::random()))
    }

    /// Serves with chosen settings.
    pub fn start_with(serving: Serving) -> Self {
        Self::start_as(serving, Serving::start)
    }

    /// Another kind of server.
    pub fn start_as(
        serving: Serving,
        start: fn(Serving, TcpListener) -> Result<StoreServer>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = listener.local_addr().unwrap();
        let address = serving.identity().address("127.0.0.1", socket.port()).unwrap();
        Self { address, socket, _server: start(serving, listener).unwrap() }
    }

    /// Its address, with the pin and the credential.
    pub fn address(&self) -> Address {
        self.address.clone()
    }

    /// Where it listens.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }

    /// A new client, with retries.
    pub fn client(&self) -> Arc<dyn Store> {
        Location::Server(self.address()).open(&Connecting::default()).unwrap()
    }
}
