//! Framed messages and byte streams over TLS 1.3, between a client that pins the server's key and a
//! server that checks the client's credential. It does not know what the bytes mean.
//!
//! All of it blocks, with a thread for each connection: a request wakes no other thread.

mod acceptor;
mod address;
mod channel;
mod client;
mod endpoint;
mod failure;
mod frame;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod identity;
mod metrics;
mod protocol;
mod proxy;
mod server;
mod stream;
mod threads;
mod tls;

pub use acceptor::Acceptor;
pub use address::{Address, Credential, parse_credential};
pub use client::{Client, Incoming};
pub use frame::Frame;
pub use identity::{Identity, lock_folder};
pub use metrics::MetricsServer;
pub use prometheus_client::registry::Registry;
pub use protocol::{MAX_FRAME_LEN, MIN_FRAME_LEN, ServiceName};
pub use proxy::Proxy;
pub use server::{Lease, Limits, Responder, Server, Service, Standing};
pub use stream::{Bell, Breaker, Stream};
pub use threads::Threads;
