//! A vault in a synced folder, after "ObliviSync: Practical Oblivious File Backup and
//! Synchronization" by Aviv, Choi, Mayberry and Roche.
//!
//! The folder holds equal *slots*. Each *epoch* rewrites a few of them, chosen by a keyed schedule
//! that knows nothing of the data. A rewrite keeps the slot's live *pieces*, fills the rest from
//! this device's *journal*, and seals everything afresh. Every change has a *position*, and a
//! *mark* says that by some epoch all changes up to some position were in the folder.
//!
//! - Which slots an epoch writes, and their size, depend only on the key and its number. Only a
//!   repair or a takeover adds others.
//! - A piece never moves to another slot, and is dropped only when an earlier batch has published
//!   its replacement.
//! - A batch is staged and committed on this device before the folder sees any of it.
//! - A slot that does not verify is overwritten only by a repair that the user asked for.

mod backlog;
mod cache;
mod check;
mod device;
mod drip;
mod engine;
mod fault;
mod folder;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod index;
mod journal;
mod knowledge;
mod lineage;
mod plan;
mod publish;
mod read;
mod repair;
mod rescue;
mod schedule;
mod settings;
mod slot;
mod stage;
mod state;
mod status;
mod table;
mod takeover;
mod view;
mod write;

pub use device::Device;
pub use drip::DripLimit;
pub use engine::{Access, Pace, Reading, SyncEngine};
pub use folder::{LANE, find_settings, holds_slots, slot_number};
pub use settings::{Settings, Wishes};
pub use status::Status;
pub use write::BURST_BYTES;

/// Counts rewrites of the folder, from 1.
type Epoch = u64;
/// Orders changes: the writer's term in the high bits, then a counter. A record's version.
type Position = u64;
/// A slot's place in the folder, from 0.
type SlotNumber = u32;
