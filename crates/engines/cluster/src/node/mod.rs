//! A process of a cluster: all of it, a balancer, or a node with shards.

mod catalog;
mod directory;
mod division;
mod front;
mod hosting;
pub(crate) mod membership;
mod turns;

use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use caligo_attest::Measurement;
use caligo_report::{Error, Progress, Result, Silent};
use caligo_store::{Scoped, Store, store_service};
use caligo_wire::{Address, Identity, Limits, MetricsServer, Registry, Server, Service};
use prometheus_client::metrics::gauge::Gauge;

use crate::attestation::Witness;
use crate::meters::EpochMeters;
use crate::protocol::{MAX_MESSAGE_LEN, Place};
use crate::users::Users;
use crate::{Anchors, Etcd, NodeKey, Protection, Storage, StoredAnchors};
use catalog::Catalog;
use directory::Directory;
use front::Front;
use hosting::Hosting;
use membership::{Duty, Membership};

/// The part of the storage that clients see: the vault's header.
const HEADER_FOLDER: &str = "vault";

/// What a process does.
#[derive(Clone)]
pub enum Role {
    /// One balancer and every shard.
    Whole,
    /// One balancer.
    Balancer(Arc<Etcd>),
    /// Its share of the shards.
    Shards(Arc<Etcd>),
}

/// A node that has not started yet.
pub struct NodeSetup {
    store: Arc<dyn Store>,
    key: NodeKey,
    role: Role,
    /// What it puts up with.
    pub limits: Limits,
    /// Where to answer `GET /metrics` and `GET /health`.
    pub metrics: Option<TcpListener>,
    /// How long a node may be silent before others take its work.
    pub lease_time: Duration,
    /// See [`Storage::accepts_loss`].
    pub accepts_loss: bool,
    /// What nodes with shards must attest to, before a balancer sends them anything.
    pub measurement: Option<Measurement>,
    /// AMD's certificates for this machine, if its host gives none.
    pub certificates: Vec<Vec<u8>>,
    /// Hears of trouble.
    pub progress: Arc<dyn Progress>,
}

/// A running node. Dropping it finishes the requests in hand, and leaves the cluster.
pub struct Node {
    address: Address,
    protection: Protection,
    _server: Server,
    _membership: Option<Membership>,
    _metrics: Option<MetricsServer>,
}

struct Work {
    services: Vec<Arc<dyn Service>>,
    duty: Duty,
    trouble: Box<dyn Fn() -> Option<Error> + Send>,
}

impl NodeSetup {
    /// A node with the usual settings.
    pub fn new(store: Arc<dyn Store>, key: NodeKey, role: Role) -> Self {
        Self {
            store,
            key,
            role,
            limits: Limits::default(),
            metrics: None,
            lease_time: Duration::from_secs(10),
            accepts_loss: false,
            measurement: None,
            certificates: Vec::new(),
            progress: Arc::new(Silent),
        }
    }

    fn etcd(&self) -> Option<Arc<Etcd>> {
        match &self.role {
            Role::Whole => None,
            Role::Balancer(etcd) | Role::Shards(etcd) => Some(etcd.clone()),
        }
    }

    fn identity(&self) -> Identity {
        if let Role::Shards(_) = self.role {
            self.key.shard_identity()
        } else {
            self.key.balancer_identity()
        }
    }

    fn storage(&self) -> Storage {
        let (store, key, progress) = (self.store.clone(), self.key.clone(), self.progress.clone());
        let anchors: Arc<dyn Anchors> = match self.etcd() {
            Some(etcd) => etcd,
            None => Arc::new(StoredAnchors::new(store.clone())),
        };
        Storage { store, anchors, key, accepts_loss: self.accepts_loss, progress }
    }

    fn balance(&self, place: Place, witness: Witness, registry: &mut Registry) -> Result<Work> {
        let (storage, template) =
            (self.storage(), self.key.shard_identity().address(&place.0, place.1)?);
        let front = Arc::new(Front {
            catalog: Catalog::new(storage.clone()),
            users: Users::new(storage.clone()),
            storage,
            witness,
            directory: self
                .etcd()
                .map(|etcd| Arc::new(Directory::new(etcd, template, self.measurement))),
            meters: EpochMeters::new(registry),
            working: OnceLock::new(),
        });
        front.prepare()?;
        let [guarding, tending, watching] = [(); 3].map(|()| front.clone());
        let headers = Arc::new(Scoped::new(self.store.clone(), HEADER_FOLDER));
        let headers = store_service(
            headers,
            Box::new(move |it| Ok(guarding.find_user(it)?.is_some())),
            registry,
        )?;
        let duty =
            move |lease| tending.directory.as_ref().map_or(Ok(()), |it| it.tend(&place, lease));
        Ok(Work {
            services: vec![front, headers],
            duty: Box::new(duty),
            trouble: Box::new(move || watching.trouble()),
        })
    }

    fn host(
        &self,
        etcd: Arc<Etcd>,
        place: Place,
        witness: Witness,
        registry: &mut Registry,
    ) -> Result<Work> {
        let (storage, owned) = (self.storage(), Gauge::default());
        registry.register("cluster_shards", "Shards that this node owns", owned.clone());
        let hosting = Arc::new(Hosting {
            catalog: Catalog::new(storage.clone()),
            storage,
            witness,
            shards: Default::default(),
            place,
            owned,
            started: Instant::now(),
            trial: Default::default(),
        });
        hosting.catalog.start()?;
        let (tending, watching) = (hosting.clone(), hosting.clone());
        Ok(Work {
            services: vec![hosting],
            duty: Box::new(move |lease| tending.tend(&etcd, lease)),
            trouble: Box::new(move || watching.trouble()),
        })
    }

    /// Starts answering on `listener`. Others reach it at `place`.
    pub fn start(self, listener: TcpListener, place: Place) -> Result<Node> {
        let (identity, mut registry) = (self.identity(), Registry::with_prefix("caligo"));
        let address = identity.address(&place.0, place.1)?;
        let witness = Witness::new(address.pin(), self.certificates.clone())?;
        let protection = witness.protection();
        let Work { services, duty, trouble } = match &self.role {
            Role::Shards(etcd) => self.host(etcd.clone(), place, witness, &mut registry)?,
            Role::Whole | Role::Balancer(_) => self.balance(place, witness, &mut registry)?,
        };
        let server = Server::start(
            listener,
            identity,
            Limits { frame_len: MAX_MESSAGE_LEN, ..self.limits },
            services,
            &mut registry,
        )?;
        let membership = self
            .etcd()
            .map(|etcd| Membership::start(etcd, self.lease_time, self.progress.clone(), duty))
            .transpose()?;
        let lease_trouble = membership.as_ref().map(|it| it.trouble.clone()).unwrap_or_default();
        let trouble =
            move || lease_trouble.lock().clone().or_else(&trouble).map(|it| it.to_string());
        let metrics =
            self.metrics.map(|it| MetricsServer::start(it, registry, trouble)).transpose()?;
        Ok(Node {
            address,
            protection,
            _server: server,
            _membership: membership,
            _metrics: metrics,
        })
    }
}

impl Node {
    /// Where it is. A balancer's is the operator's location for the whole cluster.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What its hardware keeps from its host.
    pub fn protection(&self) -> Protection {
        self.protection
    }
}
