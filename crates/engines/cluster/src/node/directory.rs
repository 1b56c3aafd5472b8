//! A balancer's way to shards on other nodes: it finds them in etcd, and follows them when they move.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use caligo_attest::Measurement;
use caligo_oblivious::Rows;
use caligo_report::{ErrorKind, Result, error, fail};
use caligo_wire::{Address, Client};
use parking_lot::Mutex;

use super::membership::{BALANCERS, OWNERS, read_place, write_place};
use super::turns::Turn;
use crate::balancer::Links;
use crate::etcd::{Etcd, Lease};
use crate::protocol::{
    self, NodeCall, Place, SHARDS, ShardCall, UPKEEP_WAIT, Upkeep, WAIT, read_rows,
};
use crate::shard::Answer;
use crate::{Shape, attestation};

/// How long an epoch waits for one shard, through any change of owner.
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_PATIENCE: Duration = Duration::from_secs(5);
const TURN_PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

pub struct Directory {
    etcd: Arc<Etcd>,
    /// Any node with shards, but for its place.
    template: Address,
    measurement: Option<Measurement>,
    view: Mutex<View>,
}

#[derive(Default)]
struct View {
    lease: Lease,
    balancers: Vec<Place>,
    owners: HashMap<u32, Place>,
    peers: HashMap<Place, Arc<Client>>,
    last_turn: Duration,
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

    /// Says that this balancer is there, and learns who is where.
    pub fn tend(&self, place: &Place, lease: Lease) -> Result<()> {
        let mut listed = self.etcd.list(BALANCERS)?;
        if listed.iter().all(|it| it.lease != lease) {
            self.etcd.swap(&format!("{BALANCERS}/{lease:x}"), None, &write_place(place), lease)?;
            listed = self.etcd.list(BALANCERS)?;
        }
        let owners = self
            .etcd
            .list(OWNERS)?
            .into_iter()
            .filter_map(|it| Some((it.name.parse().ok()?, read_place(&it.value)?)));
        let view = &mut *self.view.lock();
        (view.lease, view.owners) = (lease, owners.collect());
        view.balancers = listed.iter().filter_map(|it| read_place(&it.value)).collect();
        view.peers.retain(|place, _| view.owners.values().any(|it| it == place));
        Ok(())
    }

    fn owner(&self, shard: u32) -> Option<Place> {
        self.view.lock().owners.get(&shard).cloned()
    }

    fn peer(&self, place: &Place) -> Result<Arc<Client>> {
        let address = self.template.via(&place.0, place.1)?;
        let connect = || attestation::client(address, SHARDS, self.measurement).into();
        Ok(self.view.lock().peers.entry(place.clone()).or_insert_with(connect).clone())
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
        let peer = directory.peer(&place)?;
        let width = if let ShardCall::Apply(_) = call { shape.settings.request_width() } else { 1 };
        let (head, wait) = (
            NodeCall::Shard(shape.vault, shard, call),
            if let ShardCall::Inspect(_) = call { UPKEEP_WAIT } else { WAIT },
        );
        let ask = move || -> Result<Answer> {
            let take = |bytes: &[u8]| read_rows(bytes, width);
            let (report, answer) = protocol::call(&peer, (&head, &[&rows]), wait, take)?;
            Ok((report, answer.into()))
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
    fn in_turn(&self, work: &mut dyn FnMut()) -> Result<()> {
        let (is_alone, lease, patience) = {
            let view = self.0.view.lock();
            (view.balancers.len() < 2, view.lease, TURN_PATIENCE + 4 * view.last_turn)
        };
        let _turn = (!is_alone).then(|| Turn::wait(&self.0.etcd, lease, patience)).transpose()?;
        let start = Instant::now();
        work();
        self.0.view.lock().last_turn = start.elapsed();
        Ok(())
    }

    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let deadline = Instant::now()
            + if let ShardCall::Inspect(Upkeep::Look) | ShardCall::Abandon(_) = call {
                LOOK_PATIENCE
            } else {
                PATIENCE
            };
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
