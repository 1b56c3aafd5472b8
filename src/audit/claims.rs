//! What each mode promises, and what it does not. `docs/threat-model.md` is the source.

use super::workload::Workload::{self, *};
use super::{Audit, Mode};

/// What the other side might like to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    Activity,
    SameFile,
    FileSize,
    ExactLength,
    ReadOrWrite,
    /// In a synced folder, where reading is local.
    Reading,
    VaultCommand,
    ShareCommand,
    Favourites,
}

impl Secret {
    fn id(self) -> &'static str {
        match self {
            Self::Activity => "activity",
            Self::SameFile => "same_data",
            Self::FileSize => "file_size",
            Self::ExactLength => "exact_length",
            Self::ReadOrWrite => "read_or_write",
            Self::Reading => "reading",
            Self::VaultCommand | Self::ShareCommand => "command",
            Self::Favourites => "favourites",
        }
    }

    pub fn question(self) -> &'static str {
        match self {
            Self::Activity => "Whether you are working at all",
            Self::SameFile => "Whether you edit the same data again",
            Self::FileSize => "Whether you store one large file or many small ones",
            Self::ExactLength => "How many bytes a small write has",
            Self::ReadOrWrite => "Whether an access reads or writes",
            Self::Reading => "Whether you are reading",
            Self::VaultCommand | Self::ShareCommand => "Which command you run",
            Self::Favourites => "Whether some places are used more than others",
        }
    }

    /// `None` if it is judged by the places that all workloads use.
    pub fn contrast(self) -> Option<[Workload; 2]> {
        Some(match self {
            Self::Activity => [Idle, Scan],
            Self::SameFile => [Hot, Scan],
            Self::FileSize => [Large, Scan],
            Self::ExactLength => [Tiny, Scan],
            Self::ReadOrWrite => [Reads, Scan],
            Self::Reading => [Reads, Idle],
            Self::VaultCommand => [Put, Get],
            Self::ShareCommand => [Send, Inbox],
            Self::Favourites => return None,
        })
    }
}

pub struct Claims {
    pub title: String,
    pub observer: &'static str,
    pub promised: Vec<Secret>,
    pub hides: Vec<&'static str>,
    pub shows: Vec<&'static str>,
    /// How the mode was set up.
    pub method: &'static str,
    pub cannot_show: Vec<&'static str>,
}

const ALWAYS_UNSHOWN: [&str; 3] = [
    "That nothing leaks. These are a few workloads and a few measures.",
    "That the encryption is sound, or what a side that cheats could learn. This one only watches.",
    "How your own vault, disk and network behave. The scratch vaults are small, and on this machine.",
];
const CONTENTS: &str = "What your files say, and their names.";
const BUSY_DEVICE: &str =
    "A device that is too busy to keep its ticks, which your own work can cause.";

impl Audit {
    /// In the order of an outcome's comparisons.
    pub fn question_ids(&self) -> Vec<&'static str> {
        self.secrets().into_iter().map(Secret::id).collect()
    }

    /// What is asked of the mode, and of the control beside it.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        use Secret::*;
        let own: &[_] = match self.mode {
            Mode::Sync => &[Reading, Favourites],
            Mode::Remote | Mode::Split | Mode::Plain => &[VaultCommand, Favourites],
            Mode::Cluster => &[VaultCommand],
            Mode::Share => &[ShareCommand, Favourites],
        };
        [&[Activity, SameFile, FileSize, ExactLength, ReadOrWrite], own].concat()
    }

    /// What one step of a workload touches. The control's files are then of one block each.
    pub(super) fn unit(&self) -> &'static str {
        if matches!(self.mode, Mode::Remote | Mode::Split | Mode::Cluster) {
            "block"
        } else {
            "file"
        }
    }

    /// The control promises nothing of the kind, and is judged as if it promised everything.
    pub(super) fn control_claims(&self) -> Claims {
        let in_folder = self.mode == Mode::Sync;
        Claims {
            title: "Ordinary encryption".into(),
            observer: if in_folder { "the sync provider" } else { "the storage provider" },
            promised: self.secrets(),
            hides: vec![CONTENTS],
            shows: vec![
                "When you work, and on how many files.",
                "Each file's size, to the byte.",
                "That the same file is edited again.",
                if in_folder {
                    "Every write, though no read, since the folder is a full copy."
                } else {
                    "Whether you read or write."
                },
            ],
            method: match in_folder {
                true => {
                    "Each file was encrypted by itself, and written under an encrypted name to a folder whose changes were recorded."
                }
                false => {
                    "Each file was encrypted by itself, and stored under an encrypted name on a real server, whose storage and network were recorded."
                }
            },
            cannot_show: vec![
                "What any one product leaks. `caligo audit watch FOLDER` draws that for the tool that you use.",
            ],
        }
    }

    pub(super) fn claims(&self) -> Claims {
        let mut claims = match self.mode {
            Mode::Plain => return self.control_claims(),
            Mode::Sync => self.sync_claims(),
            Mode::Remote | Mode::Split | Mode::Cluster => self.served_claims(),
            Mode::Share => self.share_claims(),
        };
        claims.cannot_show.splice(0..0, ALWAYS_UNSHOWN);
        claims
    }

    fn title(&self) -> String {
        let manner = match (self.mode, self.is_steady()) {
            (Mode::Sync, true) => "under a drip",
            (Mode::Sync, false) => "in bursts",
            (_, true) => "paced",
            (_, false) => "not paced",
        };
        format!("Caligo, {} mode, {manner}", self.mode.name())
    }

    fn sync_claims(&self) -> Claims {
        let steady = Claims {
            title: self.title(),
            observer: "the sync provider",
            promised: self.secrets(),
            hides: vec![
                CONTENTS,
                "Whether and when you write, how much, and to which file.",
                "Whether and what you read.",
            ],
            shows: vec![
                "That you use Caligo, and the vault's capacity.",
                "When the drip runs, and its rate.",
                BUSY_DEVICE,
            ],
            method: "Each trial had a new vault in a folder whose changes were recorded, and each step was a whole command.",
            cannot_show: vec![
                "What your sync client adds, such as requests for files that it keeps online only.",
            ],
        };
        if self.is_steady() {
            return steady;
        }
        Claims {
            promised: vec![Secret::Reading, Secret::Favourites],
            hides: vec![
                CONTENTS,
                "Whether and what you read.",
                "Where a file lies: the slots that are rewritten do not depend on it.",
            ],
            shows: vec![
                "When you write, and roughly how much. Idle and busy can be told apart; `caligo drip` and `caligo mount` hide that.",
                "Hints of which file changed, since a burst's length depends on how full its slots were.",
                "That you use Caligo, and the vault's capacity.",
            ],
            ..steady
        }
    }

    fn served_claims(&self) -> Claims {
        let (observer, method, unshown) = match self.mode {
            Mode::Split => (
                "each of the two servers",
                "Each trial had a new vault on two real servers, whose storage and network were recorded, and judged one by one. A block went straight to the engine, so that the amounts were equal; `put` and `get` were whole commands.",
                "That your two providers do not share what they see. Together they learn which blocks you use.",
            ),
            Mode::Cluster => (
                "the cluster's network and storage",
                "Each trial had a new cluster of two shards in one process, whose storage and network were recorded. A block went straight to the engine, so that the amounts were equal; `put` and `get` were whole commands.",
                "What passes between the nodes of a larger cluster, or which addresses a node uses in its memory.",
            ),
            _ => (
                "the storage provider",
                "Each trial had a new vault on a real server, whose storage and network were recorded. A block went straight to the engine, so that the amounts were equal; `put` and `get` were whole commands.",
                "What several devices show together, or a vault so large that its indexes are read page by page.",
            ),
        };
        let mut hides = vec![
            CONTENTS,
            "Which blocks you ask for, and whether you have asked for them before.",
            "Whether a block is read or written, and how full it is.",
        ];
        let mut shows =
            vec!["That you use Caligo, the vault's capacity, and your network address."];
        if self.mode == Mode::Cluster {
            shows.push("To a node's host, and to whoever has the node key, which by default lies beside the data: operations, users, and which requests touch the same record.");
        }
        if self.is_steady() {
            hides.push(
                "Whether and when you work, how much, and with which command, while the pace runs.",
            );
            shows.extend(["When the pace runs, its interval and its batch.", BUSY_DEVICE]);
        } else {
            shows.splice(0..0, [
                "When you work, and how many blocks you move, and so a large file's rough size. Idle and busy can be told apart; `--pace` hides that.",
                "The kind of command, and what your device has cached, since each changes the number of blocks. So reading something again can show.",
            ]);
        }
        Claims {
            title: self.title(),
            observer,
            promised: self.promised_by_servers(),
            hides,
            shows,
            method,
            cannot_show: vec![unshown],
        }
    }

    fn share_claims(&self) -> Claims {
        let mut hides = vec![
            CONTENTS,
            "Which file a request is for, and whether it reads or writes.",
            "A file's size within its class.",
        ];
        let mut shows = vec!["Your network address, unless you use Tor."];
        if self.is_steady() {
            hides.push("Whether and when you work, on what size of file up to the batch, and with which command, while the pace runs.");
            shows.extend([
                "That all the pace's requests come from one device, even over Tor.",
                "When the pace runs, its interval and its batch.",
                BUSY_DEVICE,
            ]);
        } else {
            shows.splice(0..0, [
                "When you work, and the kind of command. Idle and busy can be told apart; `--pace` hides that.",
                "A file's size class: its blocks, rounded up to a power of two. One of a rare class is recognised each time.",
                "How many files are sent in each interval, and each revocation with its number of recipients.",
            ]);
        }
        Claims {
            title: self.title(),
            observer: "each of the two servers",
            promised: self.promised_by_servers(),
            hides,
            shows,
            method: "The trials took turns on a few small services of two real servers. What each server is told and its network were recorded, and judged one by one. Each step was a whole command.",
            cannot_show: vec![
                "That the two operators follow the protocol and do not collude, on which every guarantee rests.",
                "That users cannot be told from each other, or who shares with whom. One user did all the work.",
            ],
        }
    }

    fn promised_by_servers(&self) -> Vec<Secret> {
        match self.is_steady() {
            true => self.secrets(),
            false => {
                vec![Secret::SameFile, Secret::ExactLength, Secret::ReadOrWrite, Secret::Favourites]
            }
        }
    }
}
