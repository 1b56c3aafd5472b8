//! Calls to a cluster, through whichever of its balancers answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_attest::Measurement;
use caligo_oblivious::Rows;
use caligo_report::{Error, ErrorKind, Result, error, fail};
use caligo_store::Connecting;
use caligo_wire::{Address, Client, Credential};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::protocol::{
    self, About, Call, FRONT, Failure, ShardReport, UPKEEP_WAIT, Upkeep, WAIT, malformed,
};
use crate::users::{fingerprint, no_such_user};
use crate::{Rights, Settings, User, VaultId, attestation};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const DESCRIBE_INTERVAL: Duration = Duration::from_secs(30);
const MAX_BALANCERS: usize = 64;

/// One user's way to a cluster.
pub struct Connection {
    address: Address,
    measurement: Option<Measurement>,
    connecting: Connecting,
    /// The one in use comes first.
    routes: Mutex<Vec<Arc<Client>>>,
    described: Mutex<Instant>,
}

fn route(address: Address, measurement: Option<Measurement>) -> Arc<Client> {
    attestation::client(address, FRONT, measurement).into()
}

impl Connection {
    /// With a measurement, a balancer gets no more than the credential before it has attested to that.
    pub fn new(address: Address, measurement: Option<Measurement>, connecting: Connecting) -> Self {
        Self {
            routes: vec![route(address.clone(), measurement)].into(),
            address,
            measurement,
            connecting,
            described: Instant::now().into(),
        }
    }

    /// The same cluster, as another user.
    pub fn as_guest(&self, credential: Credential) -> Self {
        let routes = self
            .routes
            .lock()
            .iter()
            .map(|it| route(it.address().for_guest(credential), self.measurement))
            .collect();
        Self {
            address: self.address.for_guest(credential),
            connecting: self.connecting.clone(),
            routes: Mutex::new(routes),
            described: Instant::now().into(),
            ..*self
        }
    }

    /// Whether its balancers must prove what they run on.
    pub fn is_pinned(&self) -> bool {
        self.measurement.is_some()
    }

    /// Tries again while `attempt` fails for now, and turns to the next balancer each time.
    pub(super) fn persist<T>(
        &self,
        repeats_in_doubt: bool,
        mut attempt: impl FnMut(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (start, mut pause, mut is_in_doubt) = (Instant::now(), FIRST_PAUSE, false);
        loop {
            let route = self.routes.lock()[0].clone();
            let failure = match attempt(&route) {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            is_in_doubt |= matches!(failure, Failure::InDoubt(_));
            let (error, mut routes) = (Error::from(failure), self.routes.lock());
            if Arc::ptr_eq(&routes[0], &route) {
                routes.rotate_left(1);
            }
            drop(routes);
            let Connecting { give_up_after, progress, .. } = &self.connecting;
            let is_out_of_time =
                give_up_after.is_some_and(|it| start.elapsed() >= it) || progress.should_stop();
            if error.kind() != ErrorKind::NotNow
                || is_out_of_time
                || (is_in_doubt && !repeats_in_doubt)
            {
                return Err(if is_in_doubt {
                    Failure::InDoubt(error)
                } else {
                    Failure::NotBegun(error)
                });
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn ask<T: DeserializeOwned>(&self, call: &Call, wait: Duration) -> Result<T> {
        Ok(self.persist(true, |client| protocol::ask(client, call, wait))?)
    }

    /// What a balancer says of the cluster. Its other balancers are tried from then on, when one fails.
    pub fn describe(&self) -> Result<About> {
        let about: About = self.ask(&Call::Describe, Duration::ZERO)?;
        about.shape.map(|shape| shape.settings.check()).transpose().map_err(|_| malformed())?;
        self.learn(&about);
        Ok(about)
    }

    fn learn(&self, about: &About) {
        let places = about.balancers.iter().flatten().take(MAX_BALANCERS);
        let mut wanted: Vec<_> =
            places.filter_map(|(host, port)| self.address.via(host, *port).ok()).collect();
        let mut routes = self.routes.lock();
        wanted.extend([self.address.clone(), routes[0].address().clone()]);
        routes.retain(|it| wanted.contains(it.address()));
        for address in wanted {
            if routes.iter().all(|it| *it.address() != address) {
                routes.push(route(address, self.measurement));
            }
        }
    }

    /// Now and then, asks the balancer that has just answered which others there are.
    pub(super) fn keep_up(&self) {
        if let Some(mut described) =
            self.described.try_lock().filter(|it| it.elapsed() >= DESCRIBE_INTERVAL)
        {
            let route = self.routes.lock()[0].clone();
            let about = protocol::ask(&route, &Call::Describe, Duration::ZERO);
            about.iter().for_each(|about| self.learn(about));
            *described = Instant::now();
        }
    }

    /// Like [`describe`](Self::describe), but `None` for a server of another kind.
    pub fn detect(&self) -> Result<Option<About>> {
        let unpinned = Self::new(self.address.clone(), None, self.connecting.clone());
        match unpinned.describe() {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Ok(_) if self.is_pinned() => self.describe().map(Some),
            about => about.map(Some),
        }
    }

    /// Gives an empty cluster its vault.
    pub fn create(&self, settings: Settings, vault: VaultId) -> Result<()> {
        self.ask(&Call::Create(settings, vault), WAIT)
    }

    /// Each shard's report.
    pub fn inspect(&self, upkeep: Upkeep) -> Result<Vec<Result<ShardReport>>> {
        self.ask(&Call::Inspect(upkeep), if upkeep == Upkeep::Look { WAIT } else { UPKEEP_WAIT })
    }

    /// Everyone but the operator.
    pub fn users(&self) -> Result<Vec<User>> {
        self.ask(&Call::Users, WAIT)
    }

    /// One user, by name.
    pub fn user(&self, name: &str) -> Result<User> {
        self.users()?.into_iter().find(|user| user.name == name).ok_or_else(|| no_such_user(name))
    }

    /// Adds a user, and returns its credential, of which the cluster keeps only a hash.
    pub fn add_user(&self, name: &str, rights: Rights) -> Result<Credential> {
        let credential = caligo_crypto::random();
        let call =
            Call::AddUser { name: name.into(), rights, fingerprint: fingerprint(&credential) };
        self.ask(&call, WAIT).map(|()| credential)
    }

    /// Removes a user. Its requests are refused from then on.
    pub fn remove_user(&self, name: &str) -> Result<()> {
        self.ask(&Call::RemoveUser(name.into()), WAIT)
    }

    /// Fails unless the cluster holds this very vault.
    pub(super) fn expect(&self, settings: Settings, vault: VaultId) -> Result<About> {
        let about = self.describe()?;
        match about.shape {
            Some(shape) if (shape.settings, shape.vault) == (settings, vault) => Ok(about),
            Some(_) => {
                fail!(Damaged, "{} shows the header of one vault, and holds another", self.address)
            }
            None => Err(error!(
                RolledBack,
                "{} has the vault's header, and none of its data", self.address
            )),
        }
    }
}

/// One epoch's replies to `rows`, which are sent as one message.
pub(super) fn exchange(
    client: &Client,
    call: &Call,
    rows: &[Arc<Rows>],
) -> Result<(u64, Vec<Rows>), Failure> {
    let split = |mut bytes: &[u8]| {
        let replies = rows
            .iter()
            .map(|own| Rows::from_bytes(bytes.split_off(..own.bytes().len())?, own.width()));
        replies.collect::<Option<_>>().filter(|_| bytes.is_empty()).ok_or_else(malformed)
    };
    protocol::call(
        client,
        (call, &Vec::from_iter(rows.iter().map(|it| &**it))),
        Duration::ZERO,
        split,
    )
}
