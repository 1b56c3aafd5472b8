//! What can be wrong with a slot. "Late" is not among them: that is only waiting.

use caligo_report::{Error, error};

use crate::folder::slot_name;
use crate::{Epoch, SlotNumber};

pub const ROLLBACK_ADVICE: &str = "If an old copy of the whole folder was restored on purpose, read it with \
    `--allow-old`, or keep it with `caligo check --accept-rollback`";
const REPAIR_ADVICE: &str = "run `caligo check`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A placeholder, or a file that is too short.
    NotDownloaded,
    /// Gone, though this device has seen it.
    Missing,
    Damaged,
    /// The file is a good copy of that other slot.
    Misplaced(SlotNumber),
    /// Older than this device has seen it.
    RolledBack {
        found: Epoch,
        due: Epoch,
    },
    /// Written by a device that was no longer the writer.
    Forked,
    TooNew,
}

impl Fault {
    pub fn at(self, slot: SlotNumber) -> Error {
        let name = slot_name(slot);
        match self {
            Self::NotDownloaded => error!(
                NotNow,
                "slot {name} is not downloaded, or was cut short; have the sync client fetch the whole folder"
            ),
            Self::Missing => {
                error!(Damaged, "slot {name} is missing; restore it, or {REPAIR_ADVICE}")
            }
            Self::Damaged => {
                error!(Damaged, "slot {name} is damaged; restore it, or {REPAIR_ADVICE}")
            }
            Self::Misplaced(other) => {
                error!(
                    Damaged,
                    "slot {name} is damaged: it is a copy of {}; {REPAIR_ADVICE}",
                    slot_name(other)
                )
            }
            Self::RolledBack { found, due } => error!(
                RolledBack,
                "slot {name} was rolled back: it is from epoch {found}, and epoch {due} rewrote it; \
                 {REPAIR_ADVICE}. {ROLLBACK_ADVICE}"
            ),
            Self::Forked => error!(
                RolledBack,
                "slot {name} is from a fork: two devices wrote the vault at once; {REPAIR_ADVICE}"
            ),
            Self::TooNew => {
                error!(Unsupported, "slot {name} was written by a newer Caligo; upgrade")
            }
        }
    }
}
