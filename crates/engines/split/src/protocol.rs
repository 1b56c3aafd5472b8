//! What a client says to a server, and a server to its peer.
//!
//! Every hop is a *parcel*: some slots, in a new order and under a new pad. The receiver pulls it.

use std::ops::Range;
use std::time::Duration;

use caligo_crypto::{Digest, MasterKey, PadKey, checksum, hex, shorten};
use caligo_report::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The blob that says who has the vault open, and which checkpoint is the newest.
pub const HEAD: &str = "head";
/// The blob that says which server of the vault this is.
pub const SEAT: &str = "seat";
/// The blob with the number of the newest round.
pub const MARK: &str = "round";
/// The folder of levels.
pub const LEVELS: &str = "level";
/// The folder of checkpoints.
pub const CHECKPOINTS: &str = "checkpoint";
/// What a slot's two checksums take.
pub const SEALED_SUMS_LEN: usize = 44;
/// The most of a level that is stored, or pulled, in one piece.
pub const CHUNK_LEN: usize = 4 << 20;
/// The longest that a server waits for its peer's order to arrive.
pub const MAX_PATIENCE: Duration = Duration::from_secs(600);

/// What a server's errors call its peer. The client knows it by name.
pub(crate) const PEER: &str = "the other server";

/// Names all that was built since the vault was last rebuilt.
pub type Generation = [u8; 16];
/// Stands for a head. A server refuses what is asked under any but its own.
pub type Fence = [u8; 16];

/// A way to a server.
pub trait Link: Send + Sync {
    /// Fails for a reply that is over `longest`. The server may be silent for `wait`.
    fn call(&self, request: &[u8], longest: usize, wait: Duration) -> Result<Vec<u8>>;
}

/// From a client. The answer is a `Result<Reply>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Parts of blobs.
    Read(Vec<(String, Range<u64>)>),
    /// Tries the way to a peer.
    Greet(String),
    /// Replaces the head, if it is the given one.
    Advance(Fence, ByteBuf),
    /// Stores a blob.
    Put(Fence, String, ByteBuf),
    /// Deletes what no checkpoint needs.
    Sweep(Fence, Needed),
    /// The first half of a round.
    Order(Box<Order>),
    /// The second half, once the client has verified the first.
    Finish(Finish),
}

/// To a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Nothing more to say.
    Done,
    /// For a read, or the slots of a download.
    Blobs(Vec<Option<ByteBuf>>),
    /// For an order.
    Report {
        /// The sealed checksums of every pick of every parcel.
        sums: ByteBuf,
        /// For each arrival, the hash of its slots' checksums.
        digests: Vec<Digest>,
    },
}

/// What a sweep leaves, besides everything later of the same generation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Needed {
    /// Any other goes.
    pub generation: Generation,
    /// Those that the checkpoint names, in order.
    pub levels: Vec<u64>,
    /// The oldest that is needed.
    pub checkpoint: u64,
}

/// One try at an order. A later one voids it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// The head that it is made under.
    pub fence: Fence,
    /// It grows.
    pub number: u64,
}

/// One server's part in a round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// The peer's order has the same.
    pub attempt: Attempt,
    /// Whose levels are meant.
    pub generation: Generation,
    /// To be noted before any slot is read. `None` for a check or a rebuild.
    pub round: Option<u64>,
    /// The length of every slot.
    pub slot_len: u32,
    /// Where the peer is, with a credential that can only pull.
    pub peer: String,
    /// How many seconds the peer's order may take to arrive.
    pub patience: u32,
    /// This side's checksum key.
    pub sum_secret: [u8; 16],
    /// Levels to delete, each with its count of slots.
    pub dead: Vec<(u64, u16)>,
    /// For the peer to pull.
    pub parcels: Vec<Parcel>,
    /// To pull from the peer.
    pub arrivals: Vec<Arrival>,
}

/// Its inputs are the picks, then the extra slots, and then zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    /// Slots of levels on this side.
    pub picks: Vec<Pick>,
    /// Slots from elsewhere.
    pub extra: Extra,
    /// How many slots it has.
    pub slots: u32,
    /// For this parcel alone.
    pub key: ParcelKey,
}

/// Slots that do not come from a level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Extra {
    /// Evicted blocks, if any.
    Blocks(ByteBuf),
    /// The arrival that is held.
    Held,
}

/// Some slots of one level, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pick {
    /// By their numbers.
    Few(u64, Vec<u16>),
    /// By one bit for each of the level's.
    Many(u64, ByteBuf),
}

/// A parcel as its receiver is told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// Its place in the peer's order.
    pub parcel: u32,
    /// How many slots it has.
    pub slots: u32,
    /// What to do with it.
    pub fate: Fate,
}

/// What becomes of a parcel once its checksums are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// It is this level.
    Stored(u64),
    /// It stays in memory, to be passed on or downloaded from. An order has at most one.
    Held,
    /// Nothing.
    Dropped,
}

/// See [`Request::Finish`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finish {
    /// The one that was verified.
    pub attempt: Attempt,
    /// Slots of the arrival that is held.
    pub downloads: Vec<u32>,
    /// The sealed checksums of each level that has arrived.
    pub sums: Vec<(u64, ByteBuf)>,
}

/// From a peer, inside an `Option` that is `None` for a greeting. The answer is the slots and a
/// 0, or an `Error` and a 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pull {
    /// Whose parcel.
    pub attempt: Attempt,
    /// Its place in the order.
    pub parcel: u32,
    /// Which part of it.
    pub chunk: u32,
    /// As in the order.
    pub patience: u32,
}

/// Fixes a parcel's order and its pads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParcelKey(pub [u8; 32]);

impl ParcelKey {
    /// For each slot, the input that it holds.
    pub fn order(&self, slots: usize) -> Vec<u32> {
        MasterKey::from_bytes(self.0).prf_key("split order").permutation_vartime(b"", slots as u32)
    }

    /// Each slot has the pad of its number.
    pub fn pads(&self) -> PadKey {
        MasterKey::from_bytes(self.0).pad_key("split pad")
    }
}

impl Pick {
    /// The shorter way to name `picked`, which is in order, among `slots`.
    pub fn new(level: u64, picked: &[u16], slots: usize) -> Self {
        if picked.len() * 16 <= slots {
            return Self::Few(level, picked.into());
        }
        let mut bits = vec![0; slots.div_ceil(8)];
        picked.iter().for_each(|slot| bits[usize::from(slot / 8)] |= 1 << (slot % 8));
        Self::Many(level, bits.into())
    }

    /// Whose slots they are.
    pub fn level(&self) -> u64 {
        let (Self::Few(level, _) | Self::Many(level, _)) = self;
        *level
    }

    /// Their numbers.
    pub fn slots(&self) -> Vec<u16> {
        match self {
            Self::Few(_, slots) => slots.clone(),
            Self::Many(_, bits) => {
                let all = (0..=u16::MAX).take(bits.len() * 8);
                all.filter(|slot| bits[usize::from(slot / 8)] >> (slot % 8) & 1 == 1).collect()
            }
        }
    }
}

/// The fence of a head as it is stored. A server without one has that of no bytes.
pub fn fence_of(head: &[u8]) -> Fence {
    shorten(&checksum(head))
}

/// What a receiver reports.
pub fn digest_of(sums: impl Iterator<Item = u128>) -> Digest {
    checksum(&sums.flat_map(u128::to_le_bytes).collect::<Vec<_>>())
}

/// How many slots a chunk has.
pub fn chunk_slots(slot_len: usize) -> usize {
    (CHUNK_LEN / slot_len).max(1)
}

/// The blob with one chunk of a level, or for `None` with its sealed checksums.
pub fn level_blob(generation: &Generation, level: u64, chunk: Option<usize>) -> String {
    let part = chunk.map_or("sums".into(), |chunk| chunk.to_string());
    format!("{LEVELS}/{}/{level}-{part}", hex(generation))
}

/// The blob with one part of a checkpoint.
pub fn checkpoint_blob(generation: &Generation, number: u64, part: u64) -> String {
    format!("{CHECKPOINTS}/{}/{number}-{part}", hex(generation))
}

/// A message as it is sent.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("a message encodes")
}

/// `None` unless `bytes` are exactly one message.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(it, _)| it)
}

/// An error that `server` has sent, with nothing in it that could control a terminal.
pub(crate) fn relayed(server: &str, error: &Error) -> Error {
    // Not `Full`: a writer answers that with more accesses, and a reader does not.
    use caligo_report::ErrorKind::{Damaged, Full, Io, NotAllowed, NotNow};
    let words: String = error.to_string().chars().filter(|it| !it.is_control()).take(400).collect();
    let kind = Some(error.kind()).filter(|it| matches!(it, Damaged | NotAllowed | NotNow));
    let verb = if error.kind() == Full { "is full" } else { "says" };
    Error::new(kind.unwrap_or(Io), format!("{server} {verb}: {words}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_keep_their_released_layout() {
        caligo_testkit::Layout::of::<Request>()
            .and::<Reply>()
            .and::<Pull>()
            .and::<Extra>()
            .and::<Pick>()
            .and::<Fate>()
            .and::<caligo_report::ErrorKind>()
            .and::<Error>()
            .assert_is(include_str!("protocol.layout"));
    }
}
