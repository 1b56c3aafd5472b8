//! A cluster without a network, whose every piece a test can replace.

use std::sync::Arc;

use caligo_crypto::MasterKey;
use caligo_records::Version;
use caligo_report::{Result, Silent};
use caligo_store::{MemoryStore, Store};

use crate::client::Sealer;
use crate::row::reply;
use crate::*;

pub const SMALL: Settings = Settings { block_size: 8, blocks: 100, shards: 1 };
/// Each shard has several segments, and each of those is a part.
pub const WIDE: Settings = Settings { block_size: 8, blocks: 20_000, shards: 3 };

#[derive(Clone)]
pub struct Rig {
    pub storage: Storage,
    pub shape: Shape,
    pub sealer: Arc<Sealer>,
}

/// A request, with a number for its key and for its value.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Get(u64),
    Set(u64, u64),
    Swap(u64, Option<Version>, u64),
    Del(u64),
}

impl Op {
    pub fn key(self) -> u64 {
        let (Self::Get(key) | Self::Set(key, _) | Self::Swap(key, ..) | Self::Del(key)) = self;
        key
    }
}

pub fn memory() -> Arc<dyn Store> {
    Arc::new(MemoryStore::default())
}

pub fn number(value: &[u8]) -> Option<u64> {
    value.try_into().ok().map(u64::from_le_bytes)
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        Self::on(memory(), Arc::new(StoredAnchors::new(memory())), settings)
    }

    pub fn on(store: Arc<dyn Store>, anchors: Arc<dyn Anchors>, settings: Settings) -> Self {
        assert!(anchors.advance(anchors::EPOCH, None, Mark::default()).unwrap());
        Self {
            storage: Storage {
                store,
                anchors,
                key: NodeKey::random(),
                accepts_loss: false,
                progress: Arc::new(Silent),
            },
            shape: Shape { part_segments: 1, ..Shape::new(settings, [7; 16]) },
            sealer: Sealer::new(&MasterKey::generate(), settings).into(),
        }
    }

    pub fn shard(&self, number: u32) -> Shard {
        Shard::new(self.storage.clone(), self.shape, number)
    }

    pub fn shards(&self) -> Vec<Shard> {
        (0..self.shape.settings.shards).map(|number| self.shard(number)).collect()
    }

    pub fn balancer_with(&self, links: impl Links + 'static) -> Balancer {
        Balancer::new(
            self.shape.settings,
            self.storage.clone(),
            Arc::new(links),
            EpochMeters::default(),
        )
    }

    /// With shards that know only what is stored.
    pub fn start(&self) -> Balancer {
        self.balancer_with(self.shards())
    }

    pub fn id(&self, key: u64) -> KeyId {
        self.sealer.id(0, &key.to_le_bytes())
    }

    /// The replies, and the number of keys afterwards.
    pub fn send(
        &self,
        balancer: &Balancer,
        user: Option<&User>,
        requests: &[Request<'_>],
    ) -> Result<(Vec<Reply>, u64)> {
        let sent = self.sealer.seal(requests);
        let (_, mut rows) = balancer.exchange(sent.bytes(), user.cloned(), 0)?;
        let keys = rows[0][0].0[reply::KEYS];
        Ok((
            requests
                .iter()
                .zip(rows.iter_mut())
                .map(|(request, row)| self.sealer.open(request, row))
                .collect(),
            keys,
        ))
    }

    /// Each command is refused whole, or not at all.
    pub fn run_commands(
        &self,
        balancer: &Balancer,
        user: Option<&User>,
        commands: &[Vec<Op>],
    ) -> Result<(Vec<Reply>, u64)> {
        let ops = commands.iter().flat_map(|command| command.iter().enumerate());
        let value = |op: &Op| {
            if let Op::Set(_, value) | Op::Swap(_, _, value) = op {
                value.to_le_bytes()
            } else {
                [0; 8]
            }
        };
        let values: Vec<_> = ops.clone().map(|(_, op)| value(op)).collect();
        let requests = ops.zip(&values).map(|((at, op), value)| {
            let action = match *op {
                Op::Get(_) => Action::Read,
                Op::Set(..) => Action::Write(value),
                Op::Swap(_, expected, _) => Action::Swap(expected, value),
                Op::Del(_) => Action::Delete,
            };
            Request { id: self.id(op.key()), action, joins_previous: at > 0 }
        });
        self.send(balancer, user, &Vec::from_iter(requests))
    }

    pub fn run(
        &self,
        balancer: &Balancer,
        ops: impl IntoIterator<Item = Op>,
    ) -> Result<Vec<Reply>> {
        let commands: Vec<_> = ops.into_iter().map(|op| vec![op]).collect();
        self.run_commands(balancer, None, &commands).map(|(replies, _)| replies)
    }

    pub fn values(
        &self,
        balancer: &Balancer,
        keys: std::ops::Range<u64>,
    ) -> Result<Vec<Option<u64>>> {
        let value = |reply| {
            if let Reply::Done { value, .. } = reply { number(&value) } else { panic!("{reply:?}") }
        };
        Ok(self.run(balancer, keys.map(Op::Get))?.into_iter().map(value).collect())
    }

    pub fn user(&self, name: &str, rights: &str) -> User {
        let _ = self.storage.anchors.advance(users::ANCHOR, None, Mark::default());
        let (users, credential) =
            (users::Users::new(self.storage.clone()), caligo_crypto::random());
        users.add(name, rights.parse().unwrap(), users::fingerprint(&credential)).unwrap();
        users.find(&credential).unwrap().unwrap()
    }
}
