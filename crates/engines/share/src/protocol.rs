//! What a user and a server say to each other. A connection carries one question.

use std::fmt;
use std::io;
use std::str::FromStr;

use blake3::Hasher;
use caligo_crypto::{checksum, from_typed_base32, random, to_typed_base32};
use caligo_report::{Error, Result, error};
use caligo_wire::{Address, ServiceName, Stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::location::ServiceId;
use crate::order::CAPABILITY_LEN;
use crate::{Plan, ServiceLocation};

pub const FOR_USERS: ServiceName = *b"share\0\0\x01";
/// The length of every entry in the inbox.
pub const ENTRY_LEN: usize = 608;
/// An account's public record: its tag, and its masked capability.
pub const RECORD_LEN: usize = 16 + CAPABILITY_LEN;
/// A request with more steps after its first is long.
pub const SHORT_CLASS: u32 = 16;
const MAX_MESSAGE_LEN: usize = 16 << 10;

pub type AccountTag = [u8; 16];
pub type RequestId = [u8; 32];

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub service: ServiceId,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    Accounts,
    Inbox,
    Join {
        ticket: Ticket,
        tag: AccountTag,
        invitation: Option<Invitation>,
        pad_share: [u8; CAPABILITY_LEN],
    },
    /// Shares of a post, and of an order and a block for each of `1 + class` steps, follow.
    Run {
        ticket: Ticket,
        class: u32,
    },
}

/// Pairs the two halves of a request, and no others: it holds a hash of all of the other half, and
/// of whom that is for. So one who is shown a server's half cannot hand in an altered one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    /// Keys the hash of this half, so that the other server cannot test guesses against it.
    secret: [u8; 32],
    hash_of_other: [u8; 32],
}

impl Ticket {
    /// `feed` gives a hasher the shares for one of the service's servers.
    pub fn pair(location: &ServiceLocation, feed: impl Fn(usize, &mut Hasher)) -> [Self; 2] {
        let mut tickets = [(); 2].map(|()| Self { secret: random(), hash_of_other: [0; 32] });
        for (at, server) in location.servers().iter().enumerate() {
            let mut hasher = tickets[at].hasher(server);
            feed(at, &mut hasher);
            tickets[1 - at].hash_of_other = hasher.finalize().into();
        }
        tickets
    }

    /// For the shares that come to `server` with this ticket.
    pub fn hasher(&self, server: &Address) -> Hasher {
        let mut hasher = Hasher::new_keyed(&self.secret);
        hasher.update(&server.pin());
        hasher
    }

    /// Halves that disagree on what is public get different ids, and so are never paired.
    pub fn id(&self, shares: &Hasher, public: &impl Serialize) -> RequestId {
        let mut hashes = [shares.finalize().into(), self.hash_of_other];
        hashes.sort_unstable();
        checksum(&[hashes.as_flattened(), &encode(public)].concat())
    }
}

#[derive(Serialize, Deserialize)]
pub enum Tell {
    StillWorking,
    TurnedAway(Reason),
    /// So many records follow.
    Accounts {
        plan: Plan,
        count: u32,
    },
    /// So many entries follow.
    Batch {
        number: u64,
        entries: u32,
    },
    EndOfInbox,
    Joined {
        plan: Plan,
        masked: [u8; CAPABILITY_LEN],
    },
    /// Both servers have journaled the request, and will finish it whatever happens.
    Admitted {
        seconds: u32,
        has_room_to_post: bool,
    },
    /// A share of whether the step was applied. A share of its block follows.
    Step {
        is_applied: bool,
    },
}

/// Why a question gets no answer. None of these depends on a secret.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Reason {
    OtherService,
    NoPeer,
    Busy,
    NoOtherHalf,
    NoSuchClass,
    NotInvited,
    NoRoomForAccounts,
    Interrupted,
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::OtherService => error!(
                Invalid,
                "the two servers are not a pair; ask their operators for the service's location"
            ),
            Reason::NoPeer => error!(
                NotNow,
                "the service's two servers are not in touch with each other; try again later"
            ),
            Reason::Busy => error!(NotNow, "the service is too busy; try again later"),
            Reason::NoOtherHalf => {
                error!(NotNow, "the request did not reach both servers in time; try again")
            }
            Reason::NoSuchClass => error!(TooLarge, "the service takes no request of that size"),
            Reason::NotInvited => error!(
                NotAllowed,
                "the service needs an invitation that is not used up or withdrawn; ask an operator for one, and give it with --invite"
            ),
            Reason::NoRoomForAccounts => {
                error!(Full, "the service has no room for another account")
            }
            Reason::Interrupted => error!(
                NotNow,
                "the service was interrupted, and will apply the request wholly or not at all; try again"
            ),
        }
    }
}

/// An operator's leave to open an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation(pub(crate) [u8; 15]);

impl fmt::Display for Invitation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&to_typed_base32(&self.0))
    }
}

impl FromStr for Invitation {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let bytes = from_typed_base32(typed).and_then(|it| it[..].try_into().ok());
        bytes.map(Self).ok_or_else(|| {
            error!(
                NotAllowed,
                "that is not an invitation, which is six groups of four letters and digits"
            )
        })
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("our types encode")
}

pub fn send(stream: &mut Stream, message: &impl Serialize) -> io::Result<()> {
    let bytes = encode(message);
    stream.send(&(bytes.len() as u32).to_be_bytes())?;
    stream.send(&bytes)
}

pub fn receive<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    let mut len = [0; 4];
    stream.receive(&mut len)?;
    let len = u32::from_be_bytes(len) as usize;
    if len > MAX_MESSAGE_LEN {
        return Err(io::Error::other(malformed()));
    }
    let mut bytes = vec![0; len];
    stream.receive(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::Error::other(malformed()))
}

pub fn malformed() -> Error {
    error!(
        Damaged,
        "a server sent what the protocol does not allow; it is faulty or dishonest, so tell its operator"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_keep_their_released_layout() {
        caligo_testkit::Layout::of::<Question>()
            .and::<Ask>()
            .and::<Tell>()
            .and::<Reason>()
            .and::<crate::Wishes>()
            .assert_is(include_str!("protocol.layout"));
    }
}
