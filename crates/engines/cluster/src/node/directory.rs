//! A balancer's way to shards on other nodes: it finds them in etcd, and follows them when they move.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use caligo_attest::Measurement;
use caligo_oblivious::{Rows, classify};
use caligo_report::{ErrorKind, Result, error, fail};
use caligo_wire::{Address, Client};
use parking_lot::Mutex;

use super::membership::{OWNERS, SEATS, read_place, write_place};
use crate::balancer::Links;
use crate::etcd::{Etcd, Lease};
use crate::protocol::{
    self, Attestation, NodeCall, Place, SHARDS, ShardCall, ShardReport, UPKEEP_WAIT, Upkeep, WAIT,
    malformed,
};
use crate::shard::Answer;
use crate::{Protection, Shape, attestation};

/// How long an epoch waits for one shard, through any change of owner.
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(100);

struct Peer {
    client: Client,
    protection: Mutex<Option<Protection>>,
}

pub struct Directory {
    etcd: Arc<Etcd>,
    /// Any node with shards, but for its place.
    template: Address,
    measurement: Option<Measurement>,
    view: Mutex<View>,
}

#[derive(Default)]
struct View {
    seat: Option<u32>,
    balancers: Vec<Place>,
    owners: HashMap<u32, Place>,
    peers: HashMap<Place, Arc<Peer>>,
}

/// The links of a cluster that has a vault.
pub struct Distant(pub Arc<Directory>, pub Shape);

impl Directory {
    pub fn new(etcd: Arc<Etcd>, template: Address, measurement: Option<Measurement>) -> Self {
        Self { etcd, template, measurement, view: Mutex::default() }
    }

    pub fn balancers(&self) -> Vec<Place> {
        self.view.lock().balancers.clone()
    }

    /// Takes a seat if it has none, and learns who is where.
    pub fn tend(&self, shape: Shape, place: &Place, lease: Lease) -> Result<()> {
        let mut seats = self.etcd.list(SEATS)?;
        let free = (0..shape.settings.balancers)
            .find(|seat| seats.iter().all(|it| it.name != seat.to_string()));
        if let Some(free) = free.filter(|_| seats.iter().all(|it| it.lease != lease)) {
            self.etcd.swap(&format!("{SEATS}/{free}"), None, &write_place(place), lease)?;
            seats = self.etcd.list(SEATS)?;
        }
        let owners = self
            .etcd
            .list(OWNERS)?
            .into_iter()
            .filter_map(|it| Some((it.name.parse().ok()?, read_place(&it.value)?)));
        let View { seat, balancers, owners: known, peers } = &mut *self.view.lock();
        *seat = seats.iter().find(|it| it.lease == lease).and_then(|it| it.name.parse().ok());
        *balancers = seats.iter().filter_map(|it| read_place(&it.value)).collect();
        *known = owners.collect();
        peers.retain(|place, _| known.values().any(|it| it == place));
        Ok(())
    }

    fn owner(&self, shard: u32) -> Option<Place> {
        self.view.lock().owners.get(&shard).cloned()
    }

    fn peer(&self, place: &Place) -> Result<Arc<Peer>> {
        let address = self.template.via(&place.0, place.1)?;
        let connect = || {
            Arc::new(Peer { client: Client::new(address, SHARDS), protection: Mutex::default() })
        };
        Ok(self.view.lock().peers.entry(place.clone()).or_insert_with(connect).clone())
    }
}

impl Peer {
    fn attest(&self, measurement: Option<Measurement>) -> Result<Protection> {
        if let Some(protection) = *self.protection.lock() {
            return Ok(protection);
        }
        let evidence: Attestation = protocol::ask(&self.client, &NodeCall::Attest, Duration::ZERO)?;
        measurement
            .map(|it| attestation::check(self.client.address(), evidence.as_ref(), it))
            .transpose()?;
        Ok(*self.protection.lock().insert(attestation::claimed(evidence.as_ref())))
    }
}

impl Distant {
    /// A node that is suspended never answers, so the call has a thread, which may be left behind.
    fn try_call(
        &self,
        shard: u32,
        call: ShardCall,
        rows: Arc<Rows>,
        deadline: Instant,
    ) -> Result<Answer> {
        let (Self(directory, shape), (sender, answers)) = (self, channel());
        let place = directory.owner(shard).ok_or_else(|| {
            error!(NotNow, "no node has shard {shard}; start one with `--role shard`")
        })?;
        let (peer, measurement, node) =
            (directory.peer(&place)?, directory.measurement, place.clone());
        let (head, wait) = (
            NodeCall::Shard(shape.vault, shard, call),
            if let ShardCall::Inspect(_) = call { UPKEEP_WAIT } else { WAIT },
        );
        let ask = move || -> Result<Answer> {
            let (protection, take) = (peer.attest(measurement)?, |bytes: &[u8]| {
                Rows::from_bytes(bytes, rows.width()).ok_or_else(malformed)
            });
            let (report, answer): (ShardReport, _) =
                protocol::call(&peer.client, (&head, &[&rows]), wait, take)?;
            classify(answer.chunks());
            Ok((ShardReport { node: Some((node, protection)), ..report }, answer.into()))
        };
        std::thread::Builder::new().name("shard call".into()).spawn(move || sender.send(ask()))?;
        let is_long = matches!(call, ShardCall::Inspect(Upkeep::Verify | Upkeep::Rewrite));
        loop {
            match answers.recv_timeout(PAUSE) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Timeout)
                    if directory.owner(shard).as_ref() == Some(&place)
                        && (is_long || Instant::now() < deadline) => {}
                Err(_) => fail!(
                    NotNow,
                    "shard {shard} on {}:{} does not answer; it may still be loading",
                    place.0,
                    place.1
                ),
            }
        }
    }
}

impl Links for Distant {
    fn seat(&self) -> Result<u32> {
        let most = self.1.settings.balancers;
        let seat = self.0.view.lock().seat.filter(|seat| *seat < most);
        seat.ok_or_else(|| {
            error!(NotNow, "this balancer is waiting for a seat, of which the cluster has {most}")
        })
    }

    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let deadline = Instant::now()
            + if let ShardCall::Inspect(Upkeep::Look) = call { LOOK_PATIENCE } else { PATIENCE };
        loop {
            match self.try_call(shard, call, rows.clone(), deadline) {
                Err(error) if error.kind() == ErrorKind::NotNow && Instant::now() < deadline => {
                    std::thread::sleep(PAUSE)
                }
                answer => return answer,
            }
        }
    }
}
