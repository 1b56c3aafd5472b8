//! Offers a store to clients over the network.

mod ledger;
mod service;

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use caligo_host::{Disk, RealDisk, SystemClock};
use caligo_report::{Context, Result, show_path};
use caligo_wire::{Credential, Identity, Limits, MetricsServer, Registry, Server, Service};

use crate::{FolderStore, Store};
use service::StoreService;

/// Small enough to be sent while it is still in the processor's cache.
const FOLDER_READ_BATCH_LEN: u64 = 1 << 20;
/// Large enough to keep many requests to a bucket in flight.
const READ_BATCH_LEN: u64 = 32 << 20;

/// Says whether a credential is that of a guest, who may only read.
pub type Guests = Box<dyn Fn(&Credential) -> Result<bool> + Send + Sync>;

/// Offers `backing` as a part of another kind of server.
pub fn store_service(
    backing: Arc<dyn Store>,
    guests: Guests,
    registry: &mut Registry,
) -> Result<Arc<dyn Service>> {
    let mut service = StoreService::new(backing, None, READ_BATCH_LEN, registry)?;
    service.guests = Some(guests);
    Ok(Arc::new(service))
}

/// A server that has not started yet.
pub struct Serving {
    backing: Arc<dyn Store>,
    identity: Identity,
    read_batch_len: u64,
    /// What it puts up with.
    pub limits: Limits,
    /// The most bytes that blobs may take.
    pub quota: Option<u64>,
    /// Where to answer `GET /metrics`.
    pub metrics: Option<TcpListener>,
}

/// A running server. Dropping it finishes the requests in hand, and stops it.
pub struct StoreServer {
    _server: Server,
    _metrics: Option<MetricsServer>,
}

impl Serving {
    /// Serves all of `backing`. The quota and waiting reads expect no other writer.
    pub fn new(backing: Arc<dyn Store>, identity: Identity) -> Self {
        Self {
            backing,
            identity,
            read_batch_len: READ_BATCH_LEN,
            limits: Limits::default(),
            quota: None,
            metrics: None,
        }
    }

    /// Keeps the identity in `folder`, and the blobs in `folder/blobs`, where no name reaches it.
    pub fn folder(folder: &Path) -> Result<Self> {
        let (identity, drafts) = (Identity::claim(folder)?, folder.join("drafts"));
        RealDisk.clear_dir(&drafts).context(|| show_path(&drafts))?;
        let blobs =
            FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), folder.join("blobs"));
        let serving = Self::new(Arc::new(blobs.with_drafts_in(drafts)), identity);
        Ok(Self { read_batch_len: FOLDER_READ_BATCH_LEN, ..serving })
    }

    /// What clients will know the server by.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Lists the backing store to learn how much it holds, and starts answering on `listener`.
    pub fn start(self, listener: TcpListener) -> Result<StoreServer> {
        self.start_with(listener, |_, _| Vec::new())
    }

    /// Also offers `more` services. They get the store as clients see it, under the quota.
    pub fn start_with(
        self,
        listener: TcpListener,
        more: impl FnOnce(Arc<dyn Store>, &mut Registry) -> Vec<Arc<dyn Service>>,
    ) -> Result<StoreServer> {
        let mut registry = Registry::with_prefix("caligo");
        let service =
            StoreService::new(self.backing, self.quota, self.read_batch_len, &mut registry)?;
        let mut services = more(service.ledger.clone(), &mut registry);
        services.push(Arc::new(service));
        let server = Server::start(listener, self.identity, self.limits, services, &mut registry)?;
        let metrics =
            self.metrics.map(|it| MetricsServer::start(it, registry, || None)).transpose()?;
        Ok(StoreServer { _server: server, _metrics: metrics })
    }
}
