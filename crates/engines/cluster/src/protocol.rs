//! The messages between clients, balancers and shards: a public head, and then rows.
//!
//! A head's length follows its values, so no secret is ever in one.

use std::io;
use std::time::Duration;

use caligo_attest::Evidence;
use caligo_oblivious::{CHUNK_LEN, Rows, classify, declassify};
use caligo_report::{Error, Result, error, escape};
use caligo_wire::{Frame, Responder, ServiceName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Mark, Protection, Rights, Settings, Shape, User, VaultId};

pub const FRONT: ServiceName = *b"cluster1";
pub const SHARDS: ServiceName = *b"shards\x001";
/// Room for the largest batch.
pub const MAX_MESSAGE_LEN: usize = 20 << 20;
/// How much longer than usual a node may be silent: it may have to load or rewrite a shard first.
pub const WAIT: Duration = Duration::from_secs(60);
pub const UPKEEP_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A host and a port.
pub type Place = (String, u16);

/// From a client to a balancer.
#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Gives an [`Attestation`]. It comes first, as in [`NodeCall`].
    Attest,
    /// Gives an [`About`].
    Describe,
    /// Gives the epoch's number, and a row for each row. It is refused if the cluster is behind
    /// what the client has `seen`.
    Exchange {
        vault: VaultId,
        seen: u64,
    },
    Create(Settings, VaultId),
    /// Gives a [`ShardReport`], or an error, for each shard.
    Inspect(Upkeep),
    /// Gives each [`User`].
    Users,
    AddUser {
        name: String,
        rights: Rights,
        fingerprint: [u8; 32],
    },
    RemoveUser(String),
}

/// What to do to a shard before it reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Upkeep {
    /// Nothing.
    Look,
    /// Read and verify all that it has stored.
    Verify,
    /// Store it afresh, from memory.
    Rewrite,
}

/// From a balancer to a shard. Each gives a [`ShardReport`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ShardCall {
    /// Gives each key's version as of an epoch, and the number of keys.
    Probe(Mark),
    /// Logs a batch, for an epoch that is not committed yet.
    Stage(Step),
    /// Deletes a batch whose epoch never will be.
    Abandon(Step),
    /// Gives the answers to the batch of a committed epoch.
    Apply(Mark),
    /// Reports, after some upkeep.
    Inspect(Upkeep),
}

/// From a balancer to a node with shards.
#[derive(Serialize, Deserialize)]
pub enum NodeCall {
    Attest,
    Shard(VaultId, u32, ShardCall),
}

/// An epoch, and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub(crate) from: Mark,
    pub(crate) to: Mark,
}

/// What a shard says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardReport {
    /// How many batches it has carried out.
    pub epoch: u64,
    /// How many of them a node that takes over would have to replay.
    pub logged: u64,
    /// What is wrong with its storage.
    pub findings: Vec<Error>,
    /// Its node, unless that is the balancer's own process.
    pub node: Option<(Place, Protection)>,
}

/// What a balancer says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    /// `None` until a vault is created.
    pub shape: Option<Shape>,
    /// Who is asking, unless it is the operator.
    pub user: Option<User>,
    /// Every balancer that is at work, or `None` if the cluster is one process.
    pub balancers: Option<Vec<Place>>,
    /// What it claims to run on.
    pub protection: Protection,
    /// The name of its kernel.
    pub kernel: String,
}

/// Why a call failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    /// Nothing was changed.
    NotBegun(Error),
    /// Any part of it may have taken effect, or may yet.
    InDoubt(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::NotBegun(error)
    }
}

impl From<Failure> for Error {
    fn from((Failure::NotBegun(error) | Failure::InDoubt(error)): Failure) -> Self {
        error
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("our types encode")
}

fn frame<'a>(head: &impl Serialize, rows: &[&'a Rows]) -> Frame<'a> {
    let mut frame = Frame::default();
    frame.push(&encode(head));
    for rows in rows {
        // Public only to TLS, which is about to encrypt them.
        declassify(rows.chunks());
        frame.attach(rows.bytes());
    }
    frame
}

pub fn malformed() -> Error {
    error!(Unsupported, "a message makes no sense; run the same release on every node and client")
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(message).map_err(|_| malformed())
}

/// The rows of a message, which are secret from here on.
pub fn read_rows(bytes: &[u8], width: usize) -> Result<Rows> {
    Rows::from_bytes(bytes, width).inspect(|rows| classify(rows.chunks())).ok_or_else(malformed)
}

/// The same, if there are from one to `most`.
pub fn take_rows(bytes: &[u8], width: usize, most: usize) -> Result<Rows> {
    if (1..=most * width * CHUNK_LEN).contains(&bytes.len()) {
        read_rows(bytes, width)
    } else {
        Err(malformed())
    }
}

pub fn respond<T: Serialize>(
    responder: &mut Responder<'_>,
    head: Result<T, Failure>,
    rows: &[&Rows],
) -> io::Result<()> {
    responder.send(&frame(&head, rows))
}

/// Makes one call, and hands the bytes of the reply's rows to `take`.
pub fn call<T: DeserializeOwned, R>(
    client: &caligo_wire::Client,
    (head, rows): (&impl Serialize, &[&Rows]),
    wait: Duration,
    take: impl FnOnce(&[u8]) -> Result<R>,
) -> Result<(T, R), Failure> {
    let reply = client.call(&frame(head, rows), wait, |it| it.rest_of_frame(MAX_MESSAGE_LEN));
    let reply = reply.map_err(|cause| match cause.kind() {
        io::ErrorKind::ConnectionAborted | io::ErrorKind::InvalidData => {
            Failure::InDoubt(cause.into())
        }
        _ => Failure::NotBegun(cause.into()),
    })?;
    let quoted = |error: Error| Error::new(error.kind(), escape(error.to_string().as_bytes()));
    match decode::<Result<T, Failure>>(&reply).map_err(Failure::InDoubt)? {
        (Ok(value), rows) => Ok((value, take(rows).map_err(Failure::InDoubt)?)),
        (Err(Failure::NotBegun(error)), _) => Err(Failure::NotBegun(quoted(error))),
        (Err(Failure::InDoubt(error)), _) => Err(Failure::InDoubt(quoted(error))),
    }
}

/// Makes a call that has no rows.
pub fn ask<T: DeserializeOwned>(
    client: &caligo_wire::Client,
    head: &impl Serialize,
    wait: Duration,
) -> Result<T, Failure> {
    call(client, (head, &[]), wait, |_| Ok(())).map(|(value, ())| value)
}

/// A fresh report that is bound to this connection, if the node's machine can give one.
pub type Attestation = Option<Evidence>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_keep_their_released_layout() {
        caligo_testkit::Layout::of::<Call>()
            .and::<NodeCall>()
            .and::<ShardCall>()
            .and::<Upkeep>()
            .and::<About>()
            .and::<ShardReport>()
            .and::<Failure>()
            .and::<Attestation>()
            .and::<Protection>()
            .and::<caligo_report::ErrorKind>()
            .assert_is(include_str!("protocol.layout"));
    }
}
