//! What a server draws when it first runs, and learns when it is paired.

use std::io;
use std::path::Path;

use caligo_crypto::{MasterKey, file_body, frame_file, is_other_version, random};
use caligo_report::{Context, Result, fail, show_path};
use caligo_wire::Address;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::folder::{Folder, damaged};
use super::{Settings, Side};
use crate::protocol::encode;
use crate::{Plan, ServiceLocation};

pub const FOUNDING: &str = "founding";
const MAGIC: &[u8] = b"caligo share server 1\n";
const MAX_LEN: usize = 4096;
/// All that a folder may hold before it is founded.
const HARMLESS: [&str; 5] = ["identity", "identity.new", "founding.new", "lock", "lost+found"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Founding {
    is_first: bool,
    folder_key: [u8; 32],
    /// This server's share. The key itself exists only inside circuits.
    pub capability_key: [u8; 16],
    pub plan: Option<Plan>,
    /// The second server draws it, and the first takes no other once it has seen one.
    pub pair_secret: Option<[u8; 32]>,
    /// The other server's line, with no credential that opens anything.
    pub peer: Option<String>,
}

impl Founding {
    pub fn open(settings: &Settings) -> Result<(Self, Folder)> {
        let (disk, path) = (settings.host.disk.clone(), settings.folder.clone());
        let file = path.join(FOUNDING);
        let founding = match disk.read(&file, MAX_LEN).context(|| show_path(&file))? {
            Some(saved) if is_other_version(MAGIC, &saved) => {
                fail!(Unsupported, "a newer Caligo wrote {}; upgrade", show_path(&path))
            }
            Some(saved) => Self::decode(&Zeroizing::new(saved)).ok_or_else(|| damaged(&file))?,
            None => Self::found(settings)?,
        };
        if founding.is_first != matches!(settings.side, Side::First) {
            let (which, flag) =
                if founding.is_first { ("first", "--first") } else { ("second", "--peer") };
            fail!(
                Invalid,
                "{} belongs to a {which} server; start it with {flag}",
                show_path(&path)
            );
        }
        if let Some(plan) = &founding.plan {
            settings.wishes.check_against(plan)?;
        }
        if let (Side::Second(named), Some(peer)) = (&settings.side, founding.peer_address())
            && !named.has_pin_of(&peer)
        {
            fail!(
                Invalid,
                "this server is paired with another than {named}; give --peer the line of its own first server"
            );
        }
        let key = MasterKey::from_bytes(founding.folder_key).seal_key("share server");
        Ok((founding, Folder { disk, path, key }))
    }

    fn found(settings: &Settings) -> Result<Self> {
        let is_first = matches!(settings.side, Side::First);
        let founding = Self {
            is_first,
            folder_key: random(),
            capability_key: random(),
            plan: is_first.then(|| settings.wishes.plan()).transpose()?,
            pair_secret: (!is_first).then(random),
            peer: None,
        };
        let (disk, folder) = (&settings.host.disk, &settings.folder);
        disk.create_dirs(folder).context(|| show_path(folder))?;
        // A run that was killed may have made the folder without syncing its name.
        if let Some(parent) = folder.parent() {
            let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
            match disk.sync_dir(parent) {
                // One that this server may not read holds a folder that somebody else has made.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                outcome => outcome.context(|| show_path(parent))?,
            }
        }
        let names = disk.list(folder).context(|| show_path(folder))?;
        if names.iter().any(|(name, _)| name == super::ledger::STATE) {
            return Err(damaged(&folder.join(FOUNDING)));
        }
        if names.iter().any(|(name, _)| !HARMLESS.contains(&name.as_str())) {
            fail!(Exists, "{} holds other files; name a new or empty folder", show_path(folder));
        }
        founding.save(settings).map(|()| founding)
    }

    fn decode(saved: &[u8]) -> Option<Self> {
        postcard::from_bytes(file_body(MAGIC, saved)?).ok()
    }

    pub fn save(&self, settings: &Settings) -> Result<()> {
        let (file, saved) =
            (settings.folder.join(FOUNDING), frame_file(MAGIC, &Zeroizing::new(encode(self))));
        settings.host.disk.replace(&file, &saved).context(|| show_path(&file))
    }

    pub fn is_paired(&self) -> bool {
        self.peer.is_some()
    }

    pub fn peer_address(&self) -> Option<Address> {
        self.peer.as_ref()?.parse().ok()
    }

    pub fn location(&self, own: &Address) -> Option<ServiceLocation> {
        let mut servers = [own.clone(), self.peer_address()?];
        servers.rotate_left(usize::from(!self.is_first));
        ServiceLocation::new(servers).ok()
    }
}
