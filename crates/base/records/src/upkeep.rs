//! Looking after an engine's storage, as opposed to using it.

use caligo_report::{Error, Result};
use serde::{Deserialize, Serialize};

/// Something wrong with the storage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong, and with which blob.
    pub problem: Error,
    /// Another blob that holds what is missing.
    pub good_copy: Option<String>,
}

/// What a takeover may give up if the last writer's work has not wholly arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Takeover {
    /// Nothing: fail, and say what would be lost.
    #[default]
    Lossless,
    /// Every change since the newest state that is whole.
    DropUnfinished,
    /// Only the records that are missing from the newest state.
    KeepNewest,
}

/// The rare operations of an engine.
pub trait Upkeep {
    /// Verifies every stored byte, and changes nothing.
    fn check(&self) -> Result<Vec<Finding>>;

    /// Mends what can be mended from other copies, and says what it did. It loses nothing.
    fn restore_copies(&self) -> Result<Vec<String>>;

    /// Gives up whatever still does not verify, so that writing can go on, and says what it did.
    fn write_off_damage(&self) -> Result<Vec<String>>;

    /// Takes the older state that the storage shows as the true one, and says what that gave up.
    fn accept_rollback(&self) -> Result<Vec<String>>;

    /// Raises the capacity to at least `capacity` bytes.
    fn grow(&self, capacity: u64) -> Result<()>;

    /// Makes this device the writer, and says what that gave up.
    fn takeover(&self, how: Takeover) -> Result<Vec<String>>;
}
