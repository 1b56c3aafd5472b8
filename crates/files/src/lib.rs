//! The file tree: one copy-on-write B-tree on any engine's [`Records`](caligo_records::Records).
//!
//! - A record is written once, under a fresh id. A parent holds its children's hashes, so every
//!   read is verified from the root.
//! - A commit is one swap of the root, so it is atomic, and a snapshot is a kept tree.
//! - An id is a PRF of a counter, and the root accounts for every counter that was ever handed
//!   out: it is reachable, reserved by a writer, noted as garbage, or deleted.

mod block;
mod btree;
mod census;
mod check;
mod draft;
mod export;
mod files;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod import;
mod item;
mod key;
mod ledger;
mod path;
mod pin;
mod repair;
mod root;
mod shelf;
mod view;
mod walk;

pub use block::Block;
pub use check::{Damage, TreeReport};
pub use draft::{
    Conflict, Draft, Merged, Presence, Room, Writers, check_file_size, check_snapshot_name,
    same_content,
};
pub use export::{Export, Exported};
pub use files::{Files, Host, SnapshotInfo, Space};
pub use import::{Change, Import, Imported, ListChange, LocalFiles, Unreadable};
pub use item::{Attributes, ContentVersion, Entry, Ino, Inode, Kind, MAX_FILE_SIZE, ROOT, Time};
pub use path::{MAX_DEPTH, MAX_NAME_LEN, VaultPath, check_depth, check_name};
pub use root::WriterId;
pub use shelf::Bytes;
pub use view::{View, Xattrs};
pub use walk::{Visit, Walk};
