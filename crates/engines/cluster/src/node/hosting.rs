//! A node with shards: which it claims, and how it answers balancers.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use caligo_report::{Error, Result, error};
use caligo_wire::{Responder, Service, ServiceName};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

use super::catalog::Catalog;
use super::membership::{NODES, OWNERS, write_place};
use crate::etcd::{Etcd, Lease};
use crate::protocol::{
    Attestation, Failure, NodeCall, Place, SHARDS, ShardReport, decode, respond,
};
use crate::shard::Shard;
use crate::{Storage, VaultId};

pub struct Hosting {
    pub storage: Storage,
    pub catalog: Catalog,
    pub evidence: Attestation,
    pub shards: Mutex<BTreeMap<u32, Arc<Shard>>>,
    pub owned: Gauge,
}

#[derive(Debug, PartialEq, Eq)]
enum Move {
    Claim(u32),
    Release(u32),
}

/// One step towards every shard having an owner, and no node two more than another.
fn next_move(me: Lease, nodes: &[Lease], owners: &BTreeMap<u32, Lease>, shards: u32) -> Vec<Move> {
    let load = |node: &Lease| owners.values().filter(|owner| *owner == node).count();
    let (mut loads, mut moves): (Vec<_>, _) =
        (nodes.iter().map(|node| (load(node), *node)).collect(), Vec::new());
    for shard in (0..shards).filter(|shard| !owners.contains_key(shard)) {
        let Some((load, idlest)) = loads.iter_mut().min() else { break };
        *load += 1;
        moves.extend((*idlest == me).then_some(Move::Claim(shard)));
    }
    if let (Some(least), Some(&(most, busiest))) = (loads.iter().min(), loads.iter().max())
        && owners.len() == shards as usize
        && busiest == me
        && most >= least.0 + 2
    {
        moves.extend(
            owners.iter().rfind(|(_, owner)| **owner == me).map(|(shard, _)| Move::Release(*shard)),
        );
    }
    moves
}

impl Hosting {
    pub fn tend(&self, etcd: &Etcd, place: &Place, lease: Lease) -> Result<()> {
        // A node that cannot read the storage would be waited for in vain.
        let shape = self.catalog.shape()?;
        let mut nodes: Vec<_> = etcd.list(NODES)?.iter().map(|node| node.lease).collect();
        if !nodes.contains(&lease) {
            etcd.swap(&format!("{NODES}/{lease:x}"), None, &write_place(place), lease)?;
            nodes.push(lease);
        }
        let Some(shape) = shape else { return Ok(()) };
        let owners = || -> Result<BTreeMap<u32, Lease>> {
            let owners = etcd
                .list(OWNERS)?
                .into_iter()
                .filter_map(|it| Some((it.name.parse().ok()?, it.lease)));
            Ok(owners.filter(|(shard, _)| *shard < shape.settings.shards).collect())
        };
        let before = owners()?;
        let moves = next_move(lease, &nodes, &before, shape.settings.shards);
        for step in &moves {
            match step {
                Move::Claim(shard) => etcd
                    .swap(&format!("{OWNERS}/{shard}"), None, &write_place(place), lease)
                    .map(drop)?,
                Move::Release(shard) => etcd.release(&format!("{OWNERS}/{shard}"), lease)?,
            }
        }
        let mut own = if moves.is_empty() { before } else { owners()? };
        own.retain(|_, owner| *owner == lease);
        let mut shards = self.shards.lock();
        let lost: Vec<_> = shards.extract_if(.., |shard, _| !own.contains_key(shard)).collect();
        if !lost.is_empty() {
            // Dropping one waits for its snapshot, and the lease cannot wait.
            std::thread::spawn(move || drop(lost));
        }
        for number in own.into_keys() {
            shards.entry(number).or_insert_with(|| {
                let shard = Arc::new(Shard::new(self.storage.clone(), shape, number));
                let loading = shard.clone();
                std::thread::spawn(move || loading.prepare());
                shard
            });
        }
        self.owned.set(shards.len() as i64);
        Ok(())
    }

    pub fn trouble(&self) -> Option<Error> {
        self.shards.lock().values().find_map(|shard| shard.trouble())
    }

    fn shard(&self, vault: VaultId, number: u32) -> Result<Arc<Shard>> {
        let shard = self.shards.lock().get(&number).cloned();
        let is_same_vault = self.catalog.shape()?.is_some_and(|shape| shape.vault == vault);
        shard
            .filter(|_| is_same_vault)
            .ok_or_else(|| error!(NotNow, "shard {number} is not on its node yet, or has moved"))
    }
}

impl Service for Hosting {
    fn name(&self) -> ServiceName {
        SHARDS
    }

    fn answer(&self, request: &[u8], responder: &mut Responder<'_>) -> io::Result<()> {
        let answer = match decode(request) {
            Ok((NodeCall::Attest, _)) => return respond(responder, Ok(&self.evidence), &[]),
            Ok((NodeCall::Shard(vault, number, call), rows)) => {
                self.shard(vault, number).and_then(|it| it.serve(call, rows))
            }
            Err(error) => Err(error),
        };
        match answer {
            Ok((report, rows)) => respond(responder, Ok(report), &[&rows]),
            Err(error) => respond::<ShardReport>(responder, Err(Failure::InDoubt(error)), &[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_spread_evenly_from_any_start_and_then_stay() {
        for (shards, nodes, on_first) in [(4, 3, 4), (3, 3, 0), (1, 4, 1), (9, 2, 8), (64, 5, 64)] {
            let nodes: Vec<Lease> = (1..=nodes).collect();
            let mut owners: BTreeMap<_, _> = (0..on_first).map(|shard| (shard, 1)).collect();
            for me in nodes.repeat(2 * shards as usize) {
                for step in next_move(me, &nodes, &owners, shards) {
                    match step {
                        Move::Claim(shard) => assert_eq!(owners.insert(shard, me), None),
                        Move::Release(shard) => assert_eq!(owners.remove(&shard), Some(me)),
                    }
                }
            }
            let loads = nodes.iter().map(|node| owners.values().filter(|it| *it == node).count());
            assert!(
                owners.len() == shards as usize
                    && loads.clone().max() <= loads.min().map(|it| it + 1)
            );
            assert!(nodes.iter().all(|me| next_move(*me, &nodes, &owners, shards).is_empty()));
        }
    }
}
